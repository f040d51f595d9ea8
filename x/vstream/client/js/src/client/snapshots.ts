// Many streams at one height, and then each later state of them. Every state is that after one
// whole block: it is proved afresh, or it is the one before with all that the journal proves to have changed.
import { newestEntry } from "../cell.js";
import { type Cursor, cursorOf } from "../cursor.js";
import type { Entry } from "../entry.js";
import { BadRequestError, GapError } from "../errors.js";
import { checkId, checkPrefix, journalId, whyNoMatch } from "../id.js";
import type { Names } from "../journal/tree.js";
import type { Selection } from "../options.js";
import type { Scope } from "../scope.js";
import type { Snapshot } from "../status.js";
import { formatTime } from "../time.js";
import { Flushes, marksImport } from "./flushes.js";
import type { Reporter } from "./follow.js";
import type { Patience, Proved } from "./prover.js";
import type { Reader } from "./reader.js";
import { Since } from "./since.js";

/** The most that one subscription can name. */
const maxIds = 16 * 256;
/** So many IDs cost less to prove again than to follow through the journal. */
const fewIds = 4;
/** Further behind the journal than this, it is quicker to start again. */
const longestReplay = 64n;

/** A checked {@link Selection}. With a prefix it has no IDs. */
export class Selected implements Names {
  readonly ids: string[] = [];
  readonly prefix: string | undefined;
  readonly filters: Names["filters"] = [];
  private readonly members: Set<string>;

  constructor(selection: Selection) {
    if (Array.isArray(selection)) {
      selection.forEach(checkId);
      this.ids = [...new Set<string>(selection)].sort();
      if (this.ids.length > maxIds) throw new BadRequestError(`there are ${this.ids.length} IDs, and the limit is ${maxIds}; use a prefix`);
      for (let i = 0; i < this.ids.length; i += 256) this.filters.push({ streams: this.ids.slice(i, i + 256), prefixes: [] });
    } else {
      const { prefix } = Object(selection) as { prefix?: string };
      if (prefix === undefined) throw new BadRequestError('give an array of IDs, or { prefix: "dex/" }');
      checkPrefix(prefix);
      const reason = whyNoMatch(prefix);
      if (reason !== undefined) throw new BadRequestError(`the prefix ${reason}`);
      this.filters.push({ streams: [], prefixes: [(this.prefix = prefix)] });
    }
    this.members = new Set(this.ids);
  }

  include(id: string): boolean {
    return this.prefix === undefined ? this.members.has(id) : id.startsWith(this.prefix);
  }

  /** The streams of which one changes whenever the selection does. */
  get signs(): string[] {
    return this.prefix === undefined ? this.ids : [journalId];
  }
}

/** The newest entries of a selection, as they stood at a proved place in the journal. */
export class Table {
  private entries = new Map<string, Entry>();
  private changed = new Map<string, Entry>();
  private journal: Cursor = { stream: journalId, sequence: 0n };
  private proved: Proved | undefined;
  /** Where the journal was last seen. That is beyond `proved` while only a listing says that nothing has changed. */
  private seen = { height: 0n, sequence: 0n };

  constructor(
    private readonly reader: Reader,
    private readonly scope: Scope,
    private readonly selected: Selected,
  ) {}

  /** Proves everything at the newest height. */
  async read(patience: Patience): Promise<Proved> {
    const { ids, prefix, signs } = this.selected;
    const { cells, ...proved } = await this.reader.prover.all(this.scope, { ...patience, ids: signs }, [journalId, ...ids], prefix);
    const entries = [...cells].filter(([id]) => id !== journalId || ids.includes(id)).map(([id, cell]) => newestEntry(id, cell));
    const journal = cells.get(journalId);
    this.apply(proved, entries, journal && newestEntry(journalId, journal));
    return proved;
  }

  /** Yields the selection now, and whenever it has changed. */
  async *follow(reporter: Reporter): AsyncGenerator<Snapshot, void> {
    const { reader, scope, selected } = this;
    const { onFailure } = reporter;
    const waiter = reader.watcher.watch(scope, selected.signs);
    const flushes = new Flushes(reader, scope, selected, reporter, undefined);
    const sequenceOf = (id: string) => (id === journalId ? this.seen : this.entries.get(id))?.sequence ?? 0n;
    await this.read({ patience: Infinity, onFailure });
    for (yield this.take(); ; ) {
      const proved = this.proved as Proved;
      reporter.proved(proved, "live");
      const stale = reporter.isStale(proved);
      const announced = await waiter.wait(scope, this.seen.height, sequenceOf, stale);
      const patience = { patience: Infinity, announced, onFailure };
      if (!(await this.advance(flushes, patience, !announced || stale))) await this.read(patience);
      if (this.changed.size > 0) yield this.take();
    }
  }

  /** Moves on without proving everything again, and reports whether it could. An audit takes no source's word. */
  private async advance(flushes: Flushes, patience: Patience, audit: boolean): Promise<boolean> {
    const { reader, scope, selected } = this;
    const { ids, prefix } = selected;
    const served = flushes.pushed;
    if (prefix === undefined && (ids.length <= fewIds || !served || ids.some(whyNoMatch))) return false;

    const head = await reader.prover.head(scope, { ...patience, id: journalId });
    this.seen = { height: head.height, sequence: head.cell?.sequence ?? 0n };
    const behind = this.seen.sequence - this.journal.sequence;
    // Any other feed would send every stream's events or cells, so a listing is asked for.
    if (behind !== 0n && !served) return !audit && this.isListed().catch(() => false);
    if (behind < 0n || behind > longestReplay) return false;

    const newest = new Map<string, Entry>();
    const since = new Since({ reader, scope, id: journalId, onFailure: patience.onFailure }, {}, {}, { ...this.journal });
    try {
      for await (const flush of since.catchUp(head)) {
        if (marksImport(flush)) return false;
        for (const entry of (await flushes.read(flush)) ?? []) newest.set(entry.stream, entry);
      }
    } catch (error) {
      if (error instanceof GapError) return false;
      throw error;
    }
    this.apply(head, [...newest.values()], head.cell && newestEntry(journalId, head.cell));
    return true;
  }

  /** Reports whether a source's unproved listing agrees with the entries. */
  private isListed(): Promise<boolean> {
    return this.reader.pool.any(this.scope, async ({ source }, scope) => {
      for (let page = "", count = 0; count <= this.entries.size; ) {
        const { heads, next } = await source.list(scope, this.selected.prefix ?? "", page, 1000);
        const others = heads.filter(({ id }) => id !== journalId);
        if (others.some(({ id, sequence }) => this.entries.get(id)?.sequence !== sequence)) break;
        if (!next) return true;
        [page, count] = [next, count + Math.max(others.length, 1)];
      }
      return false;
    });
  }

  private apply(proved: Proved, entries: Entry[], journal: Entry | undefined): void {
    this.proved = proved;
    if (journal) this.journal = cursorOf(journal, this.reader.pool.chainId);
    this.seen = { height: proved.height, sequence: this.journal.sequence };
    for (const entry of entries) if (this.entries.get(entry.stream)?.digest !== entry.digest) this.changed.set(entry.stream, entry);
  }

  /** Returns the state, with what has changed since the last call. Its map is never changed afterwards. */
  take(): Snapshot {
    const { height, header } = this.proved as Proved;
    const inOrder = (entries: Map<string, Entry>) => new Map([...entries].sort(([a], [b]) => (a < b ? -1 : 1)));
    const changed = inOrder(this.changed);
    const entries = new Map([...this.entries, ...changed]);
    [this.entries, this.changed] = [entries.size > this.entries.size ? inOrder(entries) : entries, new Map<string, Entry>()];
    return { height, ...(header && { time: formatTime(header.time) }), entries: this.entries, changed: [...changed.values()] };
  }
}
