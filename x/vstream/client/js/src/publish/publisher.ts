import { BadRequestError, describe, type VerificationError } from "../errors.js";
import { checkId } from "../id.js";
import { isList, toInteger, warnerOf } from "../options.js";
import { ignore, Scope } from "../scope.js";
import { Address, checkHeaderKeys } from "../source/address.js";
import { NoAnswer, Pool } from "../source/pool.js";
import { Chain } from "./chain.js";
import { aborted, Commit, type Context, type Moved } from "./commit.js";
import { PublishError } from "./errors.js";
import { TxNode } from "./node.js";
import { type PublisherOptions, settingsOf } from "./options.js";
import type { Success } from "./outcome.js";
import { Load, maxTransactionBytes } from "./parcel.js";
import { Signing } from "./signing.js";
import { skipStored, Tail } from "./stored.js";
import { type ForkWrite, type Group, type Item, itemOf, type Published, Stream, type Write } from "./writes.js";

/** How long to wait for a first node, in milliseconds. It is short, as one that has never answered is likely a wrong address. */
const connectTimeout = 3000;
/** For so long the nodes must lack a resumed stream's history before that is an error, in milliseconds. */
const historyPatience = 3000;

/** Returns a publisher once any node has answered for the right chain, which may take 3 seconds. Close it when done. */
export async function connectPublisher(options: PublisherOptions): Promise<Publisher> {
  const { nodes, headers = {}, chainId = "" } = options;
  const settings = settingsOf(options);
  if (!isList(nodes)) throw new BadRequestError("nodes must be an array of at least one URL");
  checkHeaderKeys(headers, nodes);
  const warn = warnerOf(options);
  const transport = { timeout: settings.requestTimeout, fetch: options.fetch, warn };
  const names = new Set<string>();
  const sources = nodes.map((node) => new TxNode(new Address(node, headers[node], names), transport));
  const signing = await Signing.of(options);

  // A node of another chain is an error if it answers now, and is passed over if it does so later.
  let stranger: VerificationError | undefined;
  let connected = false;
  const scope = new Scope().child(options.signal);
  const pool = new Pool(scope, chainId, sources, [], (error) => (connected ? warn(`${error.source} is not used, since ${error.reason}`) : (stranger = error)));
  const chain = new Chain(pool);
  try {
    const params = await pool.retry(scope, connectTimeout, async () => {
      const height = await chain.advance(scope);
      return chain.ask(scope, (node, scope) => node.params(scope, height));
    });
    if (stranger) throw stranger;
    connected = true;
    return new Publisher(scope, { chain, signing, settings, warn, params, maxBytes: maxTransactionBytes, committed: 0n });
  } catch (error) {
    const failure = stranger ? new BadRequestError(`${stranger.source}: ${stranger.reason}; correct the chain ID or the node`) : asPublishError(scope, error);
    scope.end();
    throw failure;
  }
}

/**
 * Writes the streams of one account, of each of which it must be the only writer. Writes are
 * committed in the order of the calls. One transaction is under way at a time, and the writes that
 * wait for it share the next. Nothing bounds how many wait, so await some of them.
 *
 * A write that is malformed or above a limit makes its call throw a BadRequestError at once, and
 * changes nothing. Any other failure stops the publisher: all the writes before it are committed,
 * and that one and all later ones reject with the same error.
 */
export class Publisher {
  /** It has the signer and the providers' keys, which printing a publisher must not show. */
  readonly #context: Context;
  private readonly streams = new Map<string, Stream>();
  private queue: Group[] = [];
  private working: Promise<void> | undefined;
  private failure: Error | undefined;
  private closed = false;

  /** @internal */
  constructor(
    private readonly scope: Scope,
    context: Context,
  ) {
    this.#context = context;
  }

  /** The owner's, which is the namespace of its streams. */
  get address(): string {
    return this.#context.signing.owner;
  }

  /** Resolves when the value is committed. The stream need not exist. */
  publish(write: Write): Promise<Published> {
    return this.publishAtomic([write]).then(([result]) => result as Published);
  }

  /** Commits the writes in one transaction, or none of them. Together they may have 450 KiB, within the chain's limits for each stream. */
  publishAtomic(writes: readonly Write[]): Promise<Published[]> {
    if (!isList(writes)) throw new BadRequestError("an atomic group must be an array of at least one write");
    return this.enqueue(writes.map((write) => itemOf(this.stream(write?.name), write)));
  }

  /** Creates a stream with the history of another, and its own first value. */
  fork({ name, value, parent, parentSequence = 0 }: ForkWrite): Promise<Published> {
    checkId(parent);
    const item = { ...itemOf(this.stream(name), { name, value }), fork: { parent, parentSequence: toInteger("parentSequence", parentSequence, 0n) } };
    if (item.stream.written) throw new BadRequestError(`${name} has been written to, and a fork needs a new name`);
    return this.enqueue([item]).then(([result]) => result as Published);
  }

  /** Returns the sequence that a stream has reached through the writes that have resolved, also once the publisher has stopped. Before any write it asks the chain. */
  async sequence(name: string): Promise<bigint> {
    const stream = this.stream(name);
    if (stream.sequence !== undefined) return stream.sequence;
    const scope = this.scope.ended ? new Scope() : this.scope;
    const { chain, settings } = this.#context;
    try {
      const [head] = await chain.pool.retry(scope, settings.timeout, async () => {
        const height = await chain.advance(scope, true);
        return chain.ask(scope, (node, scope) => node.headsAt(scope, [stream.id], height));
      });
      return (stream.sequence ??= head?.sequence ?? 0n);
    } catch (error) {
      throw asPublishError(scope, error);
    }
  }

  /** Takes no more writes, and waits for those that it has. It rejects if the publisher has stopped at a failure. */
  async close(): Promise<void> {
    this.closed = true;
    await this.working;
    this.scope.end(new Error("it is closed"));
    if (this.failure) throw this.failure;
  }

  private stream(name: string): Stream {
    const stream = this.streams.get(name) ?? new Stream(this.address, name);
    this.streams.set(name, stream);
    return stream;
  }

  private enqueue(items: Item[]): Promise<Published[]> {
    if (this.failure) return Promise.reject(this.failure);
    if (this.closed) throw new BadRequestError("the publisher is closed");
    const excess = new Load(this.#context.params).add(items);
    if (excess) throw new BadRequestError(excess);
    const ending = new Set<Stream>();
    for (const { stream, kind } of items) {
      if (stream.ended || ending.has(stream)) throw new BadRequestError(`an earlier write ends ${stream.name}`);
      if (kind !== "update") ending.add(stream);
    }

    for (const { stream, sequence } of items) {
      if (!stream.written && sequence !== undefined) [stream.sequence, stream.resuming] = [sequence - 1n, true];
      [stream.written, stream.ended] = [true, ending.has(stream)];
    }
    return new Promise((resolve, reject) => {
      this.queue.push({ items, resolve, reject });
      this.working ??= this.work();
    });
  }

  private async work(): Promise<void> {
    try {
      await Promise.resolve(); // lets `working` be set first
      while (this.queue.length > 0) {
        if ([...this.streams.values()].some(({ ahead }) => ahead.size > 0)) this.queue = skipStored(this.queue);
        if (this.queue.length === 0) break;
        const outcome = await new Commit(this.#context, this.queue).run(this.scope);
        if ("parcel" in outcome) this.resolve(outcome);
        else await this.readAhead(outcome);
      }
    } catch (error) {
      this.failure = asPublishError(this.scope, error);
      for (const group of this.queue.splice(0)) group.reject(this.failure);
    }
    this.working = undefined;
  }

  private resolve({ parcel, height, first, transaction }: Success): void {
    const context = this.#context;
    context.committed = height;
    // The refusal that lowered it may not last.
    context.maxBytes = Math.min(1.1 * context.maxBytes, maxTransactionBytes);
    for (const group of this.queue.splice(0, parcel.groups.length)) {
      const results = group.items.map(({ stream, fork }) => {
        stream.resuming = false;
        stream.sequence = fork ? first : (stream.sequence ?? 0n) + 1n;
        return { stream: stream.id, sequence: stream.sequence, height, skipped: false, transaction };
      });
      group.resolve(results);
    }
  }

  /** Notes what resumed streams have beyond the publisher's place in them. */
  private async readAhead({ streams, height }: Moved): Promise<void> {
    const { chain, settings } = this.#context;
    const scope = this.scope.child();
    const read = async (stream: Stream) => {
      const tail = new Tail(stream, (stream.sequence ?? 0n) + 1n, height);
      let reason = "it was inherited or imported";
      for (let had = -1; tail.entries.size > had; ) {
        had = tail.entries.size;
        await chain.pool.retry(scope, Math.min(historyPatience, settings.timeout), () => tail.read(scope, chain)).then(ignore, (error: unknown) => {
          if (!(error instanceof NoAnswer) || !tail.oldest) throw error;
          reason = error.reasons;
        });
      }
      const oldest = tail.oldest?.first ?? 0n;
      if (tail.entries.has(tail.first)) stream.ahead = tail.entries;
      else throw new PublishError("unavailable", `sequence ${oldest - 1n} of ${stream.id} cannot be compared (${reason}); leave out the writes before sequence ${oldest}`);
    };
    await Promise.all(streams.map(read)).finally(() => scope.end());
  }
}

function asPublishError(scope: Scope, error: unknown): Error {
  if (error instanceof PublishError || error instanceof BadRequestError) return error;
  return scope.ended ? aborted(scope) : new PublishError("unavailable", describe(error), { cause: error });
}
