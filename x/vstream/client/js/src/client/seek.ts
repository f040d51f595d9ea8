// Finds a time in a stream by verified entries alone. Time rises only between imports, since a
// chain's first block is stamped with its genesis time. So each stretch between the log's imports
// is bisected by paths, and walked wherever there are none.
import type { Cell } from "../cell.js";
import { GapError } from "../errors.js";
import { maxInt64 } from "../integers.js";
import type { Published } from "../journal/path.js";
import { type Link, linkTo } from "../source/source.js";
import { holderOf, type Lineage, lineageOf } from "../walk/lineage.js";
import type { Paths } from "../walk/paths.js";
import { pathsAt } from "./forward.js";
import type { StreamSnapshot } from "./prover.js";
import type { Read } from "./reader.js";
import { stepsFrom } from "./steps.js";

/** The place before a stream's first entry at or after some time. */
export interface Boundary {
  /** Of the entry before it: the head, if there is none yet. */
  sequence: bigint;
  digest?: Uint8Array;
  /** That entry, if there is one yet. */
  first?: Link;
  /** History before the boundary that no source has, and that may have such an entry. */
  doubt?: GapError;
}

export async function seek(read: Read, snapshot: StreamSnapshot, at: bigint, patience: number): Promise<Boundary> {
  const head = snapshot.cell;
  if (!head) return { sequence: 0n };
  const paths = await pathsAt(read, snapshot);
  const search = paths && new Bisection(paths, await lineageOf(paths, linkTo(read.id, head), 1n));
  // The journal sequence at which each stretch but the last ends. Without a log, one may end anywhere.
  const ends = paths ? [paths.log.first, ...paths.log.imports].filter((end, i) => i > 0 || end > 1n) : [0n];
  const scan = new Scan(read, at, patience);
  const found = (boundary: Boundary) => ({ ...boundary, doubt: scan.doubt });

  let low: Published | undefined; // it and all before it are early
  for (const end of [...ends, maxInt64]) {
    if (low && end <= low.journalSequence) continue;
    let high;
    [low, high] = (await search?.around(low, (entry) => entry.journalSequence < end && scan.isEarly(entry.time))) ?? [];
    const first = high && paths?.linkTo(high);
    const after = low?.sequence ?? 0n;
    if (high?.sequence !== after + 1n) {
      const boundary = await scan.back(first ?? head, after, end === maxInt64 || (high !== undefined && high.journalSequence < end));
      if (boundary) return found(boundary);
    }
    if (!high) break;
    if (!scan.isEarly(high.time)) return found({ sequence: high.sequence - 1n, digest: high.prior, first });
    low = high;
  }
  return found({ sequence: head.sequence, digest: head.digest });
}

/** Searches a history's entries that have paths. */
export class Bisection {
  constructor(
    private readonly paths: Paths,
    private readonly lineage: Lineage,
  ) {}

  /** Returns the last entry from `low` on that is early, and the next one. No early entry may follow one that is not. */
  async around(low: Published | undefined, isEarly: (entry: Published) => boolean): Promise<[Published | undefined, Published | undefined]> {
    let high;
    let [after, limit] = [low?.sequence ?? 0n, this.newest + 1n];
    // The first question is for the very next entry, since many stretches are empty.
    for (let middle = after + 1n; after + 1n < limit; middle = (after + limit) / 2n) {
      const entry = await this.probe(middle);
      if (!entry || entry.sequence >= limit) limit = middle;
      else if (isEarly(entry)) [low, after] = [entry, entry.sequence];
      else [high, limit] = [entry, middle];
    }
    return [low, high];
  }

  private get newest(): bigint {
    return this.lineage[0]?.sequence ?? 0n;
  }

  /** Proves the first entry from a sequence on that has a path. */
  async probe(sequence: bigint): Promise<Published | undefined> {
    while (sequence <= this.newest) {
      const holder = holderOf(this.lineage, sequence);
      const entry = await this.paths.nearest(holder.stream, sequence);
      if (entry && entry.sequence <= holder.sequence) return entry;
      sequence = holder.sequence + 1n;
    }
    return undefined;
  }
}

/** Walks the parts that have no paths, and keeps track of what a gap in them may hide. */
class Scan {
  private gap: GapError | undefined;
  /** Up to two different times of the early entries that were seen after the gap. */
  private times = new Set<bigint>();

  constructor(
    private readonly read: Read,
    private readonly at: bigint,
    private readonly patience: number,
  ) {}

  /** Only a first block's time is out of order, and first blocks share the genesis time. So two early times after a gap show that all in it is early too. */
  get doubt(): GapError | undefined {
    return this.times.size < 2 ? this.gap : undefined;
  }

  isEarly(time: bigint): boolean {
    if (time < this.at && this.times.size < 2) this.times.add(time);
    return time < this.at;
  }

  /** Walks back to a sequence, and returns the boundary if it lies on the way. Within one stretch it stops at the first early cell. */
  async back(from: Cell | Link, after: bigint, oneStretch: boolean): Promise<Boundary | undefined> {
    const before = this.times; // they come before any gap on this way
    this.times = new Set();
    let boundary;
    try {
      for await (const { id, cell } of stepsFrom(this.read, from, after, this.patience)) {
        if (!this.isEarly(cell.time)) boundary = { sequence: cell.first - 1n, digest: cell.digestAt(cell.first - 1n), first: linkTo(id, cell.cut(cell.first)) };
        else if (oneStretch) break;
      }
      for (const time of before) this.isEarly(time);
    } catch (error) {
      if (!(error instanceof GapError)) throw error;
      const inDoubt = before.size < 2 ? this.gap : undefined;
      this.gap = inDoubt ? new GapError(error.stream, inDoubt.first, error.last, error.reasons) : error;
    }
    return boundary;
  }
}
