import { toHex } from "../bytes.js";
import { type Cursor, cursorOf } from "../cursor.js";
import { type Cell, entriesOf } from "../cell.js";
import type { Entry } from "../entry.js";
import { BadCursorError, GapError, quote } from "../errors.js";
import { min } from "../integers.js";
import type { SinceOptions } from "../options.js";
import type { Scope } from "../scope.js";
import { parseTime } from "../time.js";
import type { Reader, Reporter } from "./follow.js";
import type { Snapshot } from "./prover.js";
import { forward } from "../walk/walk.js";

/** Moves a cursor through a stream, delivering each entry once. */
export class Since {
  constructor(
    private readonly reader: Reader,
    private readonly scope: Scope,
    private readonly reporter: Reporter,
    private readonly options: Pick<SinceOptions, "cursors" | "onGap" | "onProgress">,
    private cursor: Cursor,
  ) {}

  /** Yields everything between the cursor and the snapshot. */
  async *catchUp(snapshot: Snapshot): AsyncGenerator<Entry, void> {
    const { cell: head } = snapshot;
    const { stream: id, sequence: after } = this.cursor;
    if ((head?.sequence ?? 0n) < after) this.checkAhead(snapshot);
    if (head?.sequence === after) this.checkDigest(head);
    if (!head || head.sequence <= after) return;

    const { pool, settings } = this.reader;
    const { cursors, onProgress } = this.options;
    const total = head.sequence - after;
    let verified = 0n;
    const onLinked = (oldest: bigint) => {
      const count = min(head.sequence - oldest + 1n, total);
      if (count > verified) onProgress?.((verified = count), total);
    };
    const walk = { pool, scope: this.scope, id, budget: settings.memoryBudget, patience: Infinity, onFailure: this.reporter.onFailure };
    for await (const cells of forward(walk, head, after, onLinked)) {
      if (cells instanceof GapError) {
        this.skip(cells);
        continue;
      }
      for (const cell of cells) {
        const next = this.cursor.sequence + 1n;
        if (!cell.holds(next)) throw new Error(`internal error: a cell of ${id} does not hold sequence ${next}`);
        this.checkDigest(cell);
        for (const entry of entriesOf(id, cell, Number(next - cell.first))) {
          this.cursor = cursorOf(entry, pool.chainId);
          yield entry;
          if (cursors) await cursors.save({ ...this.cursor });
        }
      }
    }
  }

  private skip(gap: GapError): void {
    if (this.foreign || !this.options.onGap) throw gap; // another chain's cursor cannot be checked across a gap
    this.options.onGap(gap);
    this.cursor = { stream: gap.stream, sequence: gap.last };
  }

  /** Whether the cursor is from another chain and is yet to be linked to this one. */
  private get foreign(): boolean {
    const { sequence, chainId } = this.cursor;
    return sequence > 0n && chainId !== undefined && chainId !== this.reader.pool.chainId;
  }

  /** Compares the cursor with a verified cell that holds it, or starts just after it. */
  private checkDigest(cell: Cell): void {
    const { sequence, digest } = this.cursor;
    const proved = toHex(cell.digestAt(sequence));
    if (digest === proved) this.cursor.chainId = this.reader.pool.chainId;
    else if (digest !== undefined || this.foreign) throw this.refusal(`the proved history has the digest ${proved} there, not ${quote(digest)}`);
  }

  /** Decides whether a cursor beyond the stream's head is worth waiting for. */
  private checkAhead({ cell, header, height }: Snapshot): void {
    const { time } = this.cursor;
    if (cell && cell.end !== "update") throw this.refusal(`the stream ended at sequence ${cell.sequence}`);
    // State that is later than the cursor's entry would hold it. Earlier state is just a lagging source.
    if (this.foreign || (time !== undefined && header && header.time > parseTime(time))) {
      throw this.refusal(`at height ${height} the stream has only ${cell?.sequence ?? 0n} entries`);
    }
  }

  private refusal(reason: string): BadCursorError {
    const { stream, sequence, chainId } = this.cursor;
    const cause = this.foreign
      ? `the cursor is from the chain ${quote(chainId)}, and this is ${quote(this.reader.pool.chainId)}`
      : "the chain was reset, or the cursor is not from this stream";
    return new BadCursorError(`unusable cursor at sequence ${sequence} of ${stream}: ${reason}; ${cause}`);
  }
}
