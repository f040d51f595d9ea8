import { toHex } from "../bytes.js";
import { kinds, newestEntry } from "../cell.js";
import { checkCursor, type Cursor, cursorOf } from "../cursor.js";
import type { Entry, Kind } from "../entry.js";
import { BadCursorError, BadRequestError, ClosedError, report, StaleError } from "../errors.js";
import { type Filters, Matcher } from "../filter/matcher.js";
import { checkId, checkPrefix, idFault } from "../id.js";
import { type FollowOptions, type Fork, type HistoryOptions, type Match, type ReadOptions, type Selection, type SinceOptions, type SubscribeOptions, toInteger } from "../options.js";
import { periodOf } from "../period.js";
import type { Scope } from "../scope.js";
import type { SelectionState, Snapshot, State, Store, Watched } from "../status.js";
import { formatTime, fromTimestamp, toMillis } from "../time.js";
import { follow, Reporter, updates } from "./follow.js";
import { existing, forks, history } from "./history.js";
import type { Proved } from "./prover.js";
import type { Reader } from "./reader.js";
import { Since } from "./since.js";
import { Selected, Table } from "./snapshots.js";
import { subscribe } from "./subscribe.js";

/** A block that the client has verified. It can serve as a trust root. */
export interface VerifiedHeader {
  chainId: string;
  height: bigint;
  /** In hex. */
  hash: string;
  time: string;
}

/** A source's word on where a stream stands. */
export interface Listed {
  stream: string;
  sequence: bigint;
  height: bigint;
  time: string;
  /** Of the newest entry. */
  kind: Kind;
}

/**
 * Reads any number of streams, sharing its connections and its verified headers among them.
 * Its iterators do nothing until a loop starts, and release everything when it ends.
 *
 * While it follows anything it holds one waiting connection to each source: a long poll to a server, or a WebSocket
 * to a node. The first two subscriptions or live snapshots on a server each hold one more, and get only their own part
 * of a block. Further subscriptions fetch whole blocks, and further snapshots read as from a node.
 *
 * A header may be up to 10 seconds ahead of this machine's clock. Under a slower clock values come late.
 */
export class Client {
  readonly #reader: Reader;

  /** @internal Use {@link connect}. */
  constructor(reader: Reader) {
    this.#reader = reader;
  }

  /** @internal For the package's other entry points. */
  static readerOf(client: Client): Reader {
    return client.#reader;
  }

  get chainId(): string {
    return this.#reader.pool.chainId;
  }

  /** The newest header that is verified so far. */
  get verified(): VerifiedHeader | undefined {
    const block = this.#reader.light?.newest;
    return block && { chainId: this.chainId, height: block.height, hash: toHex(block.hash), time: formatTime(block.time) };
  }

  /** Returns a stream's newest entry, or throws a NotFoundError if it is proved not to exist. */
  async latest(id: string, options: ReadOptions = {}): Promise<Entry> {
    checkId(id);
    const { pool, prover, settings } = this.#reader;
    const scope = pool.scope.child(options.signal);
    const snapshot = await prover.head(scope, { id, committed: true, patience: settings.timeout }).finally(() => scope.end());
    this.#checkAge(snapshot);
    return newestEntry(id, existing(id, snapshot));
  }

  /** Returns the newest entries of several streams, all at one height. With a prefix it proves that there is no other stream. */
  async snapshot(selection: Selection, options: ReadOptions = {}): Promise<Snapshot> {
    const selected = new Selected(selection);
    const { pool, settings } = this.#reader;
    const scope = pool.scope.child(options.signal);
    const table = new Table(this.#reader, scope, selected);
    this.#checkAge(await table.read({ committed: true, patience: settings.timeout }).finally(() => scope.end()));
    return table.take();
  }

  /** Yields a snapshot, and another whenever any of its streams has changed or appeared. Like `updates`, it skips what is outdated. It never ends by itself. */
  snapshots(selection: Selection, options: FollowOptions = {}): AsyncIterableIterator<Snapshot> {
    return this.#iterate(options, (scope, reporter) => new Table(this.#reader, scope, new Selected(selection)).follow(reporter));
  }

  /**
   * Yields a stream's newest entry, and again whenever there is a newer one. It skips what is
   * outdated by the time the loop is ready, so it suits streams whose every value is a whole
   * state. It waits for a stream that does not exist yet, and ends after the terminal entry.
   */
  updates(id: string, options: FollowOptions = {}): AsyncIterableIterator<Entry> {
    return this.#iterate(options, (scope, reporter) => {
      checkId(id);
      return updates(this.#reader, scope, id, true, reporter);
    });
  }

  /**
   * Yields every entry after a cursor, in order and once each, and then new ones as they come.
   * It waits for a stream that does not exist yet, and ends after the terminal entry or at `until`.
   */
  since(id: string, options: SinceOptions = {}): AsyncIterableIterator<Entry> {
    const reader = this.#reader;
    return this.#iterate(options, async function* (scope, reporter) {
      checkId(id);
      const after = (await options.cursors?.load(id)) ?? options.after ?? 0n;
      const cursor = typeof after === "object" ? checkCursor(id, after) : { stream: id, sequence: toInteger("after", after, 0n) };
      if (cursor.subscription !== undefined) throw new BadCursorError("unusable cursor: it is a subscription's");
      const period = periodOf(options);
      const since = new Since({ reader, scope, id, onFailure: reporter.onFailure }, options, period, cursor);
      for await (const snapshot of follow(reader, scope, id, reporter, { lossless: true, until: period.until })) {
        yield* since.catchUp(snapshot);
        if (since.ended) return;
      }
    });
  }

  /**
   * Yields a stream's entries newest first, down to sequence 1, through those that a fork
   * inherited. It throws a GapError if no source has the rest, and a NotFoundError if there is
   * no entry to start from.
   */
  history(id: string, options: HistoryOptions = {}): AsyncIterableIterator<Entry> {
    const { fromHeight, fromSequence, onFork, signal } = options;
    return this.#iterate({ signal }, (scope) => {
      checkId(id);
      const from = { height: optional("fromHeight", fromHeight), sequence: optional("fromSequence", fromSequence) };
      return history({ reader: this.#reader, scope, id }, from, periodOf(options), onFork);
    });
  }

  /**
   * Returns the branch points in a stream's history, newest first, without reading it. It has only
   * those that a server has paths for: `history` also meets the ones from before the log.
   */
  async forks(id: string, options: ReadOptions = {}): Promise<Fork[]> {
    checkId(id);
    const scope = this.#reader.pool.scope.child(options.signal);
    return forks({ reader: this.#reader, scope, id }).finally(() => scope.end());
  }

  /**
   * Yields every entry that any of 1 to 16 filters matches, block by block, and proves through
   * the journal that none is left out. It yields what a fork publishes, not what it inherited.
   *
   * From a node it needs each block's state, and its results or else a listing of all streams. A listing cannot
   * tell apart several flushes in one block, so without its results such a block is a gap.
   */
  subscribe(filters: Filters, options: SubscribeOptions = {}): AsyncIterableIterator<Match> {
    return this.#iterate(options, (scope, reporter) =>
      subscribe(this.#reader, scope, new Matcher(filters), optional("fromHeight", options.fromHeight), options, reporter),
    );
  }

  /** Returns a stream's newest entry and its status as a store, for a page to render. */
  watch(id: string): Watched {
    checkId(id);
    const read = (scope: Scope, reporter: Reporter, last?: Entry) => updates(this.#reader, scope, id, false, reporter, last?.sequence);
    return this.#store(read, (entry) => ({ entry }));
  }

  /** Returns several streams and their status as a store. It changes by whole blocks, so its entries always agree. */
  watchAll(selection: Selection): Store<SelectionState> {
    const selected = new Selected(selection);
    const read = (scope: Scope, reporter: Reporter) => new Table(this.#reader, scope, selected).follow(reporter);
    return this.#store(read, ({ entries }) => ({ entries }));
  }

  /** Lists the streams whose IDs start with a prefix, in order. No proof covers a listing: read a stream to verify it. */
  unverifiedStreams(prefix = "", options: ReadOptions = {}): AsyncIterableIterator<Listed> {
    const { pool, settings } = this.#reader;
    return this.#iterate({ signal: options.signal }, async function* (scope) {
      checkPrefix(prefix);
      let [page, last] = ["", ""];
      do {
        const { listed, next } = await pool.retry(scope, settings.timeout, () =>
          pool.any(scope, async (endpoint) => {
            const { heads, next } = await endpoint.source.list(scope, prefix, page, 200);
            const listed = heads.map(({ id, sequence, height, time, endState }, i): Listed => {
              const kind = kinds[endState];
              if (!kind || idFault(id) !== undefined || !id.startsWith(prefix) || id <= (heads[i - 1]?.id ?? last)) throw new Error("its listing is malformed");
              return { stream: id, sequence, height, time: formatTime(fromTimestamp(time)), kind };
            });
            return { listed, next };
          }),
        );
        [page, last] = [listed.length > 0 ? next : "", listed.at(-1)?.stream ?? last];
        yield* listed;
      } while (page);
    });
  }

  /** Returns the cursor from which `since` goes on with the next entry. */
  cursor(entry: Entry): Cursor {
    if (typeof entry.sequence !== "bigint") throw new BadRequestError("cursor takes an entry");
    return cursorOf(entry, this.chainId);
  }

  /** Ends all reads with a ClosedError, and releases the connections. */
  close(): void {
    this.#reader.pool.scope.end(new ClosedError("the client is closed"));
  }

  #checkAge({ header }: Proved): void {
    if (header && Date.now() - toMillis(header.time) > this.#reader.settings.maxAge) {
      throw new StaleError(`no source has recent state: the newest header is from ${formatTime(header.time)}`);
    }
  }

  /** Makes a store of a follower's state, with the fields that its last item gives. */
  #store<T, Fields>(read: (scope: Scope, reporter: Reporter, last?: T) => AsyncIterable<T>, fieldsOf: (item: T) => Fields): Store<State & Partial<Fields>> {
    type Own = State & Partial<Fields>;
    const listeners = new Set<(state: Own) => void>();
    let state = { status: "loading" } as Own;
    let shown: T | undefined;
    let running: AbortController | undefined;

    const run = async (signal: AbortSignal) => {
      let item = shown;
      const onState = (next: State) => {
        if (signal.aborted || next.status === "loading") return;
        state = { ...next, ...((shown = item) && fieldsOf(item)) } as Own;
        for (const listener of [...listeners]) report(() => listener(state));
      };
      try {
        for await (item of this.#iterate({ signal, onState }, (scope, reporter) => read(scope, reporter, item)));
      } catch (error) {
        // The state tells of a failure to verify, and of a list that is too long. Anything else but the end of the watch is a defect.
        if (!signal.aborted && !(error instanceof ClosedError) && state.error !== error) console.error(error);
      }
    };
    return {
      get state() {
        return state;
      },
      subscribe(listener) {
        const own = (next: Own) => listeners.has(own) && listener(next);
        listener(state);
        if (listeners.add(own).size === 1) void run((running = new AbortController()).signal);
        return () => {
          if (listeners.delete(own) && listeners.size === 0) running?.abort();
        };
      },
    };
  }

  #iterate<T>({ signal, onState }: FollowOptions, read: (scope: Scope, reporter: Reporter) => AsyncIterable<T>): AsyncIterableIterator<T> {
    const { pool, settings } = this.#reader;
    const left = new Error("the loop has ended");
    let scope: Scope | undefined;
    const items = (async function* () {
      scope = pool.scope.child(signal);
      let reporter: Reporter | undefined;
      try {
        scope.check();
        reporter = new Reporter(settings.staleAfter, onState);
        for await (const item of read(scope, reporter)) {
          scope.check();
          yield item;
        }
      } catch (error) {
        reporter?.stopped(error);
        if (error !== left) throw error;
      } finally {
        scope.end();
      }
    })();
    return {
      next: () => items.next(),
      // A generator's own return would wait for the next entry, which may never come.
      return: () => {
        scope?.end(left);
        return items.return();
      },
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }
}

function optional(name: string, value: unknown): bigint | undefined {
  return value === undefined ? undefined : toInteger(name, value, 1n);
}
