import { BadRequestError } from "../errors.js";
import { type Integer, isList, type ReadOptions, toInteger } from "../options.js";
import { Backoff, Scope } from "../scope.js";
import { confirmation, info, list, newToken, parked, type Reader, token } from "./answers.js";
import { ListenerError, passing } from "./errors.js";
import { definitionOf, updateOf } from "./requests.js";
import { type ListenersOptions, openServers, type Server } from "./server.js";
import { Session } from "./session.js";
import type { Batch, Definition, Info, Parked, Token, TokenScope, Update } from "./types.js";

/** The listeners of a stream server, or of several that share an archive. It holds a connection only inside `consume`. */
export class Listeners {
  private readonly servers: Server[];
  /** The server that answered last. */
  private turn = 0;

  constructor(options: ListenersOptions) {
    this.servers = openServers(options);
  }

  /** Makes a listener and starts it. The same definition again changes nothing, and another is a `conflict`. */
  async create(definition: Definition): Promise<Info> {
    return this.call("createListener", [definitionOf(definition)], info);
  }

  /** Changes filters or options. The batches on their way come again. */
  async update(name: string, update: Update): Promise<Info> {
    return this.call("updateListener", [name, updateOf(update)], info);
  }

  get(name: string): Promise<Info> {
    return this.call("getListener", [name], info);
  }

  /** Yields the listeners that the token may see, by name. */
  list(): AsyncGenerator<Info, void> {
    return this.pages("listListeners", [], info, ({ name }) => name);
  }

  start(name: string): Promise<Info> {
    return this.call("startListener", [name], info);
  }

  /** Pauses delivery. Consumers stay attached, and may answer the batches that they have. */
  stop(name: string): Promise<Info> {
    return this.call("stopListener", [name], info);
  }

  /** Delivers from a height, or with 0 from the start of the archive. Gaps and parked entries are forgotten. */
  async reset(name: string, height: Integer): Promise<Info> {
    return this.call("resetListener", [name, toInteger("height", height, 0n)], info);
  }

  /** Removes a listener, and ends its consumers' loops with `not-found`. */
  delete(name: string): Promise<Info> {
    return this.call("deleteListener", [name], info);
  }

  /** Parks an entry that blocks a listener. */
  async skip(name: string, stream: string, sequence: Integer): Promise<Info> {
    return this.call("skipEntry", [name, stream, toInteger("sequence", sequence, 1n)], info);
  }

  /** Yields a listener's parked entries, oldest first. */
  parked(name: string): AsyncGenerator<Parked, void> {
    return this.pages("listParked", [name], parked, ({ id }) => id);
  }

  /** Delivers parked entries again: those with the IDs, or else all. */
  async replay(name: string, ids?: readonly Integer[]): Promise<Info> {
    return this.call("replayParked", [name, ids === undefined ? undefined : idsOf(ids)], info);
  }

  /** Removes parked entries for good. */
  async discard(name: string, ids: readonly Integer[]): Promise<Info> {
    return this.call("discardParked", [name, idsOf(ids)], info);
  }

  /** Makes a named token, which needs the operator's own. This answer is the only one that has it. */
  createToken(scope: TokenScope): Promise<Token & { token: string }> {
    return this.call("createToken", [scope], newToken);
  }

  tokens(): Promise<Token[]> {
    return this.call("listTokens", [], list(token));
  }

  revokeToken(name: string): Promise<Token> {
    return this.call("revokeToken", [name], token);
  }

  /**
   * Yields a listener's batches. It outlasts outages, going round the servers, and throws only the
   * signal's reason or what trying again cannot cure. A batch that is left unanswered comes again.
   */
  async *consume(name: string, { signal }: ReadOptions = {}): AsyncGenerator<Batch, void> {
    const scope = new Scope().child(signal);
    const pauses = new Backoff(100, 5000);
    try {
      for (let turn = this.turn; ; turn++) {
        scope.check();
        const server = this.servers[turn % this.servers.length] as Server;
        const session = new Session(server);
        try {
          if (!(await session.open(scope))) {
            // A page cannot see why a handshake was refused, and the answer to a POST tells.
            await server.call(scope, "getListener", [name], info).catch((error: unknown) => {
              if (!(error instanceof ListenerError && error.kind === "malformed")) throw error; // as a proxy's page is, during an outage
            });
            throw session.loss;
          }
          await session.subscribe(scope, name);
          pauses.reset();
          for (;;) yield await session.next(scope);
        } catch (error) {
          if (scope.ended || !passing(error)) throw error;
          server.settings.warn(`${error.message}; connecting again`);
        } finally {
          await session.leave(scope.ended);
        }
        await scope.sleep(pauses.next());
      }
    } finally {
      scope.end();
    }
  }

  /** Of several servers it first finds one that answers. The call itself is made once, since a second reset or delete is not the same as one. */
  private async call<T>(method: string, params: unknown[], read: Reader<T>): Promise<T> {
    const { servers, turn: first } = this;
    const scope = new Scope();
    for (let i = 0; ; i++) {
      const turn = (first + i) % servers.length;
      const server = servers[turn] as Server;
      try {
        if (i < servers.length - 1) await server.call(scope, "ping", [], confirmation);
      } catch (error) {
        if (passing(error)) continue;
        throw error;
      }
      this.turn = turn;
      return server.call(scope, method, params, read);
    }
  }

  private async *pages<T>(method: string, params: unknown[], read: Reader<T>, keyOf: (item: T) => string | bigint): AsyncGenerator<T, void> {
    for (let after: string | bigint | undefined; ; ) {
      const page = await this.call(method, [...params, { after }], list(read));
      const last = page.at(-1);
      if (last === undefined) return;
      if (keyOf(last) === after) throw (this.servers[this.turn] as Server).error("malformed", `it answers ${method} with the same page again`);
      after = keyOf(last);
      yield* page;
    }
  }
}

function idsOf(ids: readonly Integer[]): bigint[] {
  if (!isList(ids)) throw new BadRequestError("ids must be an array of at least one");
  return ids.map((id) => toInteger("an ID", id, 1n));
}
