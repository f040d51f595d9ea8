// Follows a stream's history back from a proved cell. Older cells come without proofs, from
// any source, and count only once they hash to the digest that is already trusted.
import { equal, toHex } from "../bytes.js";
import type { Cell } from "../cell.js";
import { GapError } from "../errors.js";
import type { Scope } from "../scope.js";
import type { Endpoint } from "../source/endpoint.js";
import { type OnFailure, ping, type Pool } from "../source/pool.js";
import { Lie, type Link, linkBefore, Missing, NotYet } from "../source/source.js";
import type { Share } from "./budget.js";

/** How many of the forks behind it a walk remembers. */
const trailLength = 8;

export interface WalkOptions {
  pool: Pool;
  scope: Scope;
  /** The stream that was asked for. */
  id: string;
  /** Bounds the cells that it holds. */
  share: Share;
  /** How long to retry while no source works. */
  patience: number;
  onFailure?: OnFailure;
}

/**
 * A place in history, from which a walk can go back. Which key holds an entry is only a hint
 * in a cell without a proof, and a false one must neither hide history nor make an honest
 * source look like a liar.
 */
export interface Place {
  /** The next entry wanted. */
  link: Link;
  /** The entry that the previous cell was fetched for, and who sent that cell. There is none after a proved cell. */
  hint?: { last: Link; from: Endpoint };
  /** The keys that were read, the newest last. */
  trail: readonly string[];
}

/** A verified cell, the ID whose key held it, and the place before it. A fork's parent is cut at the branch point. */
export interface Step {
  id: string;
  cell: Cell;
  rest: Place;
}

/** Returns the place of a trusted entry. */
export function placeAt(link: Link): Place {
  return { link, trail: [link.stream] };
}

/** Yields steps in batches, newest first, down to the cell that holds after+1. Missing history is a GapError. */
export async function* back(options: WalkOptions, place: Place, after: bigint): AsyncGenerator<Step[], void> {
  const { pool, scope, id, patience, onFailure } = options;
  const walk = new Walk(options, after);
  while (place.link.sequence > after) {
    const from = place;
    const gap = (reasons: string) => new GapError(id, after + 1n, from.link.sequence, reasons);
    const read = (endpoint: Endpoint) =>
      walk.read(endpoint, from).catch(async (error: unknown) => {
        throw error instanceof Missing && (await lags(options, endpoint, from.link)) ? new NotYet(`it is at height ${endpoint.height}`) : error;
      });
    const steps = await pool.seek(scope, read, { patience, gap, onFailure, preferred: () => from.hint?.from });
    place = (steps.at(-1) as Step).rest;
    yield steps;
  }
}

/** Whether a source has yet to pass an entry's block, which another has. It is then no witness to a gap, whatever an unproved imported flag says. */
async function lags({ pool, scope }: WalkOptions, endpoint: Endpoint, { height }: Link): Promise<boolean> {
  return endpoint.height <= height && pool.sources.some((other) => other.healthy && other.height > height) && (await ping(endpoint, scope)) <= height;
}

class Walk {
  /** A source's reading ahead, for as long as the walk is where that left off. */
  private open: { endpoint: Endpoint; link: Link; batches: AsyncGenerator<Cell[], void> } | undefined;

  constructor(
    private readonly options: WalkOptions,
    private readonly after: bigint,
  ) {}

  /** Takes at least one cell from a source. A hint that leads nowhere is fetched again, even from the source that gave it. */
  async read(endpoint: Endpoint, { link, hint, trail }: Place): Promise<Step[]> {
    try {
      return await this.readAt(endpoint, link, trail, !hint || hint.from === endpoint || trail.length === 1);
    } catch (error) {
      const better = error instanceof Missing && hint && (await this.askForHint(endpoint, link, trail, hint.last));
      if (!better || (better.stream === link.stream && better.height === link.height)) throw error;
      return this.readAt(endpoint, better, trail, true);
    }
  }

  /** Unless the link surely names the right key, a cell with another digest is merely the wrong stream's. */
  private async readAt(endpoint: Endpoint, link: Link, trail: Place["trail"], sure: boolean): Promise<Step[]> {
    const id = link.stream;
    const { open, options } = this;
    this.open = undefined;
    let batches = open?.endpoint === endpoint && open.link === link ? open.batches : undefined;
    let cells = (await batches?.next())?.value;
    if (!batches || !cells) {
      batches = endpoint.source.older(options.scope, link, this.after, options.share.limit() / 4);
      cells = (await batches.next()).value;
    }

    const steps: Step[] = [];
    for (const whole of cells ?? []) {
      if (!whole.holds(link.sequence)) break;
      const cell = whole.cut(link.sequence);
      if (!equal(cell.digest, link.digest)) {
        if (steps.length > 0 || !sure) break; // what linked still counts, and the next read meets the lie first
        throw new Lie(
          `its cell of ${id} gives sequence ${link.sequence} the digest ${toHex(cell.digest)}, but the proved history has ${toHex(link.digest)}`,
          whole.encode(),
        );
      }
      const hint = { last: { ...link, height: cell.height }, from: endpoint };
      link = linkBefore(cell);
      if (link.sequence > 0n && link.stream !== trail.at(-1)) trail = [...trail, link.stream].slice(-trailLength);
      steps.push({ id, cell, rest: { link, hint, trail } });
      if (link.sequence <= this.after || link.stream !== id) break;
    }
    if (steps.length === 0) throw new Missing(`it does not have sequence ${link.sequence} of ${id}`);
    if (steps.length === cells?.length && link.stream === id) this.open = { endpoint, link, batches };
    return steps;
  }

  /** Fetches the previous cell again from this source, to learn where the source itself says the wanted entry is. */
  private async askForHint(endpoint: Endpoint, link: Link, trail: Place["trail"], last: Link): Promise<Link | undefined> {
    for (const stream of [...trail].reverse()) {
      try {
        const cell = (await endpoint.source.older(this.options.scope, { ...last, stream }, last.sequence - 1n, 0).next()).value?.[0];
        if (!cell?.holds(last.sequence) || !equal(cell.digestAt(last.sequence), last.digest)) continue;
        const holder = cell.holds(link.sequence) ? { stream, height: cell.height } : linkBefore(cell);
        return { ...link, stream: holder.stream, height: holder.height };
      } catch (error) {
        if (!(error instanceof Missing)) throw error;
      }
    }
    return undefined;
  }
}

/**
 * Yields the cells from `after` through the entry of a place, oldest first, and any gap in its place.
 * The first may also hold earlier sequences. Trust flows backward, so it goes all the way back
 * before it yields. Past the memory budget it keeps only places on the way, and fetches their
 * cells again on the way forward. `onLinked` hears of the oldest sequence reached.
 */
export async function* forward(options: WalkOptions, from: Place, after: bigint, onLinked: (sequence: bigint) => void): AsyncGenerator<Cell[] | GapError, void> {
  const anchors = [from];
  for (let top; (top = anchors.pop()); ) {
    let cells: Cell[] = [];
    let size = 0;
    let before = top;
    try {
      for await (const steps of back(options, top, after)) {
        for (const { cell, rest } of steps) {
          if (size > options.share.limit()) {
            anchors.push(top);
            [top, cells, size] = [before, [], 0];
          }
          cells.push(cell);
          options.share.hold((size += cell.footprint));
          before = rest;
        }
        onLinked(before.link.sequence + 1n);
      }
    } catch (error) {
      if (!(error instanceof GapError)) throw error;
      yield error;
    }
    yield cells.reverse();
    after = top.link.sequence;
  }
}
