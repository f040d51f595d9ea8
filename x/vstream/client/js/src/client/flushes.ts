import type { Entry } from "../entry.js";
import { GapError } from "../errors.js";
import { journalId } from "../id.js";
import { verifyFlush } from "../journal/flush.js";
import type { Names } from "../journal/tree.js";
import type { Scope } from "../scope.js";
import type { Endpoint } from "../source/endpoint.js";
import { ServerSource } from "../source/server.js";
import { type Feed, judge } from "../source/source.js";
import type { Reporter } from "./follow.js";
import type { Reader } from "./reader.js";

/** Whether the journal entries before this one are an earlier chain's. */
export function marksImport(entry: Entry): boolean {
  return entry.value.length === 0;
}

/** Fetches and verifies what stands behind journal entries, over one feed at a time. */
export class Flushes {
  /** Between reads, only that of the source which answered last. */
  private readonly feeds = new Map<Endpoint, { scope: Scope; feed: Feed }>();
  /** The run of missing entries that is yet to be reported. */
  private gap: { first: bigint; last: bigint; reasons: string } | undefined;

  constructor(
    private readonly reader: Reader,
    private readonly scope: Scope,
    private readonly names: Names,
    private readonly reporter: Reporter,
    private readonly onGap: ((gap: GapError) => void) | undefined,
  ) {}

  /** Whether a working server pushes this feed, or could. Only then does it carry nothing but the named streams. */
  get pushed(): boolean {
    return this.reader.pool.sources.some(({ source, healthy }) => healthy && source instanceof ServerSource && source.pushes(this.names));
  }

  /** Returns the named streams' entries in order, or nothing if no source has them and gaps are allowed. */
  async read(entry: Entry): Promise<Entry[] | undefined> {
    const { pool } = this.reader;
    const { sequence } = entry;
    const fetch = async (endpoint: Endpoint) => {
      const flush = await this.feedOf(endpoint)(entry);
      return { from: endpoint, entries: judge("its block is false", () => verifyFlush(entry, flush, this.names)) };
    };
    const gap = (reasons: string) => {
      this.gap = { first: this.gap?.first ?? sequence, last: sequence, reasons };
      return new GapError(journalId, sequence, sequence, reasons);
    };
    const [last] = this.feeds.keys();
    let found;
    try {
      found = await pool.seek(this.scope, fetch, { patience: Infinity, gap, onFailure: this.reporter.onFailure, preferred: () => last });
    } catch (error) {
      if (error instanceof GapError && this.onGap) return undefined;
      throw error;
    }
    for (const [endpoint, { scope }] of this.feeds) if (endpoint !== found.from && this.feeds.delete(endpoint)) scope.end();
    this.reportGap();
    return found.entries;
  }

  reportGap(): void {
    const { gap } = this;
    this.gap = undefined;
    if (gap) this.onGap?.(new GapError(journalId, gap.first, gap.last, gap.reasons));
  }

  private feedOf(endpoint: Endpoint): Feed {
    let open = this.feeds.get(endpoint);
    if (!open) {
      const scope = this.scope.child();
      this.feeds.set(endpoint, (open = { scope, feed: endpoint.source.feed(scope, this.names) }));
    }
    return open.feed;
  }
}
