// Reads a backlog oldest first, in the quickest way that the sources allow: in pages that paths
// prove, in stretches that end in a proof at an old height, or by walking back from the head.
import type { Cell } from "../cell.js";
import type { GapError } from "../errors.js";
import { max, min } from "../integers.js";
import { ignore } from "../scope.js";
import { type Link, linkBefore } from "../source/source.js";
import type { Share } from "../walk/budget.js";
import { holderOf, lineageOf } from "../walk/lineage.js";
import { pages } from "../walk/pages.js";
import { Paths, serversOf } from "../walk/paths.js";
import { forward, placeAt } from "../walk/walk.js";
import type { StreamSnapshot } from "./prover.js";
import type { Read } from "./reader.js";
import { walkOptions } from "./steps.js";

/** A backlog of up to so many cells costs less to walk than to prove in pages. */
const shortBacklog = 4n;
/** Without paths, one of more cells than this is taken in stretches, of which the first has `firstStretch`. */
const longBacklog = 512n;
const firstStretch = 32n;
const stretchGrowth = 8n;
/** A head with more values says little of the cells before it. */
const typicalValues = 64;

/** Returns the way to servers' paths in a snapshot's log, if there is one. */
export async function pathsAt({ reader: { pool, prover, settings }, scope, onFailure }: Read, snapshot: StreamSnapshot): Promise<Paths | undefined> {
  const { log } = (await prover.log(scope, snapshot).catch(ignore)) ?? {}; // whatever is wrong, the walk meets it too
  const servers = serversOf(pool);
  const hasNode = pool.sources.some((endpoint) => endpoint.healthy && !servers.includes(endpoint));
  // Without a node, walking would wait for the same servers.
  return log?.size ? new Paths(pool, scope, log, hasNode ? 0 : settings.timeout, onFailure) : undefined;
}

/** Cells in order, of which the first may also hold earlier sequences, or the gap that is in their place. */
type Run = AsyncGenerator<Cell[] | GapError, void>;

/** The entries between a sequence and a proved head. Reading them retries for ever. */
export class Backlog {
  constructor(
    private readonly read: Read,
    private readonly share: Share,
    private readonly head: Cell,
    /** The last sequence that was yielded, or is in a gap. */
    private after: bigint,
    /** Hears that as many entries are verified as there are up to this sequence. */
    private readonly onVerified: (sequence: bigint) => void,
  ) {}

  async *cells(snapshot: StreamSnapshot): Run {
    if (this.length > shortBacklog && serversOf(this.read.reader.pool).some(({ healthy }) => healthy)) {
      const paths = await pathsAt(this.read, snapshot);
      if (paths) yield* this.byPaths(paths);
    }
    if (this.length > longBacklog) yield* this.byOldProofs(snapshot.height);
    yield* this.walkFromCell(this.head);
  }

  /** Estimates how many cells are left before the head. */
  private get length(): bigint {
    return (this.head.first - 1n - this.after) / BigInt(Math.min(this.head.values.length, typicalValues));
  }

  /** Where there is no path it walks back from the nearest entry that has one. */
  private async *byPaths(paths: Paths): Run {
    const last = linkBefore(this.head);
    const lineage = await lineageOf(paths, last, this.after + 1n);
    for (let stretch = 1n; this.after < last.sequence; stretch *= stretchGrowth) {
      const end = holderOf(lineage, this.after + 1n);
      for await (const cells of pages(paths, end, this.after, this.head, this.share)) {
        this.onVerified((this.after = (cells.at(-1) as Cell).sequence));
        stretch = 1n;
        yield cells;
      }
      if (this.after === end.sequence) continue;
      const nearest = await paths.nearest(end.stream, min(this.after + stretch, end.sequence));
      if (!nearest && end === last) return;
      yield* this.walk(nearest && nearest.sequence < end.sequence ? paths.linkTo(nearest) : end);
    }
  }

  /** Yields the backlog's start, for as long as sources can prove it at old heights. */
  private async *byOldProofs(newest: bigint): Run {
    const { reader, scope, id } = this.read;
    const lowest = max((reader.light?.root.height ?? 0n) - 1n, 2n);
    for (let stretch = firstStretch * BigInt(this.head.values.length); this.after + 2n * stretch < this.head.sequence; stretch *= stretchGrowth) {
      const height = await reader.pool.any(scope, ({ source }) => source.locate(scope, id, this.after + stretch)).catch(ignore);
      const cell = height && (await reader.prover.past(scope, id, min(max(height, lowest), newest)))?.cell;
      if (!cell || cell.sequence <= this.after) return;
      yield* this.walkFromCell(cell);
    }
  }

  private async *walkFromCell(proved: Cell): Run {
    if (proved.sequence <= this.after) return;
    yield* this.walk(linkBefore(proved));
    this.onVerified((this.after = proved.sequence));
    yield [proved];
  }

  /** Yields all through a trusted entry. */
  private async *walk(link: Link): Run {
    const { after } = this;
    yield* forward(walkOptions(this.read, this.share, Infinity), placeAt(link), after, (oldest) => this.onVerified(after + link.sequence - max(oldest - 1n, after)));
    this.after = max(after, link.sequence);
  }
}
