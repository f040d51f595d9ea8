import type { Cell } from "../cell.js";
import { max, min } from "../integers.js";

/**
 * Chooses the heights at which to ask a node for a stream's older cells. Any height answers
 * with the cell that was current then, so it need not wait for each cell to name the next: it
 * spreads probes over every hole between the cells that it holds, spaced by how densely the
 * stream seems to be written there. A wrong guess wastes a query, and each round finds the next cell.
 */
export class Prefetch {
  /** Older than `last`, newest first. */
  private held: Cell[] = [];
  /** No wanted cell was seen at or below this height. */
  private floor = 0n;
  /** It starts small, for readers that stop early. */
  private width = 1;
  private largest: number;

  constructor(
    /** The oldest cell handed out. */
    public last: Cell,
    private readonly after: bigint,
    private readonly readAhead: number,
  ) {
    this.largest = last.footprint;
  }

  /** Returns the next round's probes: at least one, and at most `limit`. */
  heights(limit: number): bigint[] {
    this.width = Math.max(1, Math.min(4 * this.width, limit, Math.floor(this.readAhead / 2 / this.largest)));
    const heights: bigint[] = [];
    for (const [i, upper] of [this.last, ...this.held].entries()) {
      const lower = this.held[i];
      const lowHeight = lower?.height ?? this.floor;
      const missing = upper.first - 1n - (lower?.sequence ?? this.after);
      if (missing < 1n || upper.height === 1n || heights.length >= this.width) continue;

      heights.push(upper.height - 1n);
      const top = min(upper.prior?.height ?? 0n, upper.height - 1n); // the first probe covers down to here
      let cells = missing / BigInt(upper.values.length);
      let step = (top - lowHeight) / max(cells, 1n);
      if (!lower) step = min(step, upper.height - top); // the stream may be far younger than the chain
      for (let height = top - 1n; height > lowHeight && cells-- > 1n && heights.length < this.width; height -= max(step, 1n)) {
        heights.push(height);
      }
    }
    return heights;
  }

  /** Takes a round's answers, and returns the cells that now follow on from the last, newest first. */
  add(heights: bigint[], cells: (Cell | undefined)[]): Cell[] {
    const found = new Map(this.held.map((cell) => [cell.sequence, cell]));
    for (const [i, cell] of cells.entries()) {
      if (cell && cell.sequence > this.after) found.set(cell.sequence, cell);
      else this.floor = max(this.floor, heights[i] ?? 0n);
    }
    if (this.floor >= this.last.height - 1n) this.floor = 0n; // an empty answer was a passing fault

    const run: Cell[] = [];
    let size = 0;
    this.held = [];
    for (const cell of [...found.values()].sort((a, b) => Number(b.sequence - a.sequence))) {
      const wanted = this.last.first - 1n;
      if (cell.holds(wanted)) {
        run.push((this.last = cell));
        this.largest = Math.max(this.largest * (63 / 64), cell.footprint);
      } else if (cell.sequence < wanted && (size += cell.footprint) <= this.readAhead) {
        this.held.push(cell);
      }
    }
    return run;
  }
}
