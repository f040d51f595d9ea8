import { toBase64, utf8 } from "../bytes.js";
import { BadRequestError, describe } from "../errors.js";
import { isList, toNumber, warnerOf } from "../options.js";
import type { Scope } from "../scope.js";
import { Address, checkHeaderKeys } from "../source/address.js";
import { errorAnswer } from "../source/json.js";
import { Declined, meaningOf, means } from "../source/meaning.js";
import { Transport, type TransportOptions } from "../source/transport.js";
import { object, parseExactly, type Reader, resultOf } from "./answers.js";
import { kindOf, ListenerError } from "./errors.js";
import { encodeRequest } from "./requests.js";

const path = "/v1/rpc";
/** A page ends at about 1 MB, and a definition has at most 2 MiB. */
const replyLimit = 8 << 20;
const parallelism = 6;

/** What the client needs of a WebSocket. */
export interface Socket {
  send(text: string): void;
  close(): void;
  /** The package ws has this, to end a connection whose other side does not answer. */
  terminate?(): void;
  addEventListener(type: "open" | "message" | "error" | "close", listener: (event: object) => void): void;
}

export interface ListenersOptions {
  /** The HTTP addresses of stream servers that share one archive. They are tried in order. */
  servers: readonly string[];
  /** The content of the servers' token file, or a named token. It never goes into a URL. */
  token: string;
  /** In place of the global one, which Node 20 lacks: that of the package ws. Only `consume` needs one. */
  WebSocket?: new (url: string, protocols: string[], options?: { headers: Record<string, string> }) => Socket;
  /** Headers to send, such as a provider's key, under each address as it is written in `servers`. A page's WebSocket can send none. */
  headers?: Readonly<Record<string, Readonly<Record<string, string>>>>;
  /** Makes every request but the WebSocket's in place of the global `fetch`. */
  fetch?: typeof fetch;
  /** How long a server has to answer, in milliseconds. The default is 30 seconds. */
  requestTimeout?: number;
  /** Hears of each lost connection, and of each answer to a batch that is not confirmed. By default that goes to `console.warn`. */
  onWarning?: (message: string) => void;
}

export function openServers(options: ListenersOptions): Server[] {
  const { servers, headers = {}, requestTimeout = 30_000 } = options;
  const token = typeof options.token === "string" ? options.token.trim() : "";
  if (!isList(servers)) throw new BadRequestError("servers must be an array of at least one URL");
  if (!/^[!-~]+$/.test(token)) throw new BadRequestError("the token must be one word of printable ASCII, as in the server's config/server-token");
  checkHeaderKeys(headers, servers);
  const settings = { timeout: toNumber("requestTimeout", requestTimeout, 1), fetch: options.fetch, warn: warnerOf(options), WebSocket: options.WebSocket };
  const names = new Set<string>();
  return servers.map((server) => new Server(String(server).replace(/\/v1\/rpc\/?(?=\?|\s*$)/, ""), headers[server], token, names, settings));
}

type Settings = Required<Pick<TransportOptions, "timeout" | "warn">> & Pick<ListenersOptions, "fetch" | "WebSocket">;

/** One server's listener methods. It throws ListenerErrors, and none has a secret in it. */
export class Server {
  readonly #transport: Transport;
  readonly #provider: Address;
  readonly #protocols: string[];

  constructor(
    url: string,
    headers: Record<string, string> | undefined,
    token: string,
    names: Set<string>,
    readonly settings: Settings,
  ) {
    this.#provider = new Address(url, headers);
    // Authorization is left to a provider that needs it.
    const own: Record<string, string> = this.#provider.headers.authorization ? { "vstream-token": token } : { authorization: `Bearer ${token}` };
    this.#transport = new Transport(new Address(url, { ...headers, ...own }, names), { timeout: settings.timeout, fetch: settings.fetch }, parallelism);
    // A subprotocol is the one header that a page can give a WebSocket.
    this.#protocols = ["vstream", `vstream-token.${toBase64(utf8(token)).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`];
  }

  /** Calls a method by POST. It is repeated only if a provider has turned it away as busy. */
  async call<T>(scope: Scope, method: string, params: unknown[], read: Reader<T>): Promise<T> {
    const body = utf8(encodeRequest(1, method, params));
    const readReply = (bytes: Uint8Array, status: number) => {
      const reply = parseExactly(bytes);
      const answer = errorAnswer(typeof reply === "object" ? reply : undefined, status, new TextDecoder().decode(bytes.subarray(0, 1000)));
      // A provider's errors may have the same codes as a server's.
      const providers = status !== 200 || (answer.code === -32005 && meaningOf({ ...answer, code: 0 }) === "busy");
      if (providers) throw this.#transport.errorFor(method, answer, "a stream server's");
      return this.result(method, reply, read);
    };
    try {
      return await this.#transport.post(scope, { path, type: "application/json", body: () => body, limit: replyLimit, read: readReply });
    } catch (error) {
      scope.check();
      if (error instanceof ListenerError) throw error;
      const tooLarge = error instanceof Declined && error.message.includes("HTTP 413");
      throw this.error(means(error, "refused") ? "unauthorized" : means(error, "busy") ? "limit" : tooLarge ? "bad-request" : "unavailable", describe(error));
    }
  }

  /** Returns the result of a response or a notification, or throws its error. */
  result<T>(method: string, reply: unknown, read: Reader<T>): T {
    let refusal;
    try {
      const { result, error } = object(reply);
      if (error === undefined || error === null) return resultOf(read, result);
      refusal = object(error);
    } catch (error) {
      throw this.error("malformed", `its answer to ${method} is malformed: ${describe(error).replace(/^is /, "it is ")}`);
    }
    throw this.error(kindOf(refusal.code), describe(refusal.message));
  }

  error(kind: ListenerError["kind"], reason: string): ListenerError {
    const { address } = this.#transport;
    return new ListenerError(kind, `${address.name}: ${address.hide(reason).replace(/\p{Cc}+/gu, " ")}`);
  }

  socket(): Socket {
    const { headers } = this.#provider;
    const url = this.#provider.url(path).replace(/^http/, "ws");
    const protocols = this.#protocols;
    const own = this.settings.WebSocket;
    if (!own && typeof WebSocket === "undefined") throw new BadRequestError('there is no global WebSocket; give that of the package "ws" in the option WebSocket');
    try {
      if (own && own !== globalThis.WebSocket) return new own(url, protocols, { headers });
      // Node takes headers beside the protocols, and a browser throws at that.
      return new WebSocket(url, Object.keys(headers).length > 0 ? ({ protocols, headers } as unknown as string[]) : protocols);
    } catch {
      // The platform's own message repeats the URL or the protocols.
      throw new BadRequestError(`no WebSocket to ${this.#provider.name} can be made here; a page can give one no headers, and a secure page needs a secure server`);
    }
  }
}
