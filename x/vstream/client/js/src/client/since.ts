import { toHex } from "../bytes.js";
import { type Cell, entriesOf } from "../cell.js";
import { type Cursor, cursorOf } from "../cursor.js";
import type { Entry } from "../entry.js";
import { BadCursorError, GapError, quote } from "../errors.js";
import { max } from "../integers.js";
import type { SinceOptions } from "../options.js";
import type { Period } from "../period.js";
import { parseTime } from "../time.js";
import { Backlog } from "./forward.js";
import type { StreamSnapshot } from "./prover.js";
import type { Read } from "./reader.js";
import { seek } from "./seek.js";

/** Moves a cursor through a stream, delivering each entry once. */
export class Since {
  /** Whether an entry at or after the period's end has come. */
  ended = false;
  /** Whether the period's start is still to come. It is not known until that has been looked for. */
  private early: boolean | undefined;

  constructor(
    private readonly read: Read,
    private readonly options: Pick<SinceOptions, "cursors" | "onGap" | "onProgress"> & {
      /** Hears of each move over entries from before the period. */
      onPassed?: (cursor: Cursor) => void;
    },
    private readonly period: Period,
    private cursor: Cursor,
  ) {}

  private get chainId(): string {
    return this.read.reader.pool.chainId;
  }

  /** Yields everything of the period between the cursor and the snapshot. */
  async *catchUp(snapshot: StreamSnapshot): AsyncGenerator<Entry, void> {
    this.early ??= await this.seek(snapshot);
    const { cell: head } = snapshot;
    const { stream: id, sequence: after } = this.cursor;
    if ((head?.sequence ?? 0n) < after) this.checkAhead(snapshot);
    if (head?.sequence === after) this.checkDigest(head);
    if (!head || head.sequence <= after) return;

    const { cursors, onProgress } = this.options;
    const { since = 0n, until } = this.period;
    let verified = after;
    const onVerified = (sequence: bigint) => {
      if (sequence > verified) onProgress?.((verified = sequence) - after, head.sequence - after);
    };
    // A follower that keeps up has no backlog, and thousands may follow at once.
    const keepsUp = head.holds(after + 1n);
    if (keepsUp) onVerified(head.sequence);
    for await (const cells of keepsUp ? [[head]] : this.read.reader.budget.spend((share) => new Backlog(this.read, share, head, after, onVerified).cells(snapshot))) {
      if (cells instanceof GapError) {
        this.skip(cells);
        continue;
      }
      for (const cell of cells) {
        const next = this.cursor.sequence + 1n;
        if (!cell.holds(next)) throw new Error(`internal error: a cell of ${id} does not hold sequence ${next}`);
        this.checkDigest(cell);
        if ((this.early &&= cell.time < since)) {
          this.pass(cell.sequence, cell.digest);
          continue;
        }
        if ((this.ended = until !== undefined && cell.time >= until)) return;
        for (const entry of entriesOf(id, cell, Number(next - cell.first))) {
          this.cursor = cursorOf(entry, this.chainId);
          yield entry;
          if (cursors) await cursors.save({ ...this.cursor });
        }
      }
    }
  }

  /** Moves the cursor to the period's start, as far as the snapshot goes, and reports whether the start is still to come. */
  private async seek(snapshot: StreamSnapshot): Promise<boolean> {
    const { since } = this.period;
    const { stream, sequence: after, time } = this.cursor;
    if (since === undefined || (time !== undefined && parseTime(time) >= since)) return false;
    const { sequence, digest, first, doubt } = await seek(this.read, snapshot, since, Infinity);
    if (doubt && doubt.last > after) this.skip(new GapError(stream, max(doubt.first, after + 1n), doubt.last, doubt.reasons));
    if (digest && sequence > after) this.pass(sequence, digest);
    return !first;
  }

  private pass(sequence: bigint, digest: Uint8Array): void {
    this.cursor = { stream: this.read.id, sequence, digest: toHex(digest), chainId: this.chainId };
    this.options.onPassed?.({ ...this.cursor });
  }

  private skip(gap: GapError): void {
    if (this.foreign || !this.options.onGap) throw gap; // another chain's cursor cannot be checked across a gap
    this.options.onGap(gap);
    this.cursor = { stream: gap.stream, sequence: gap.last };
  }

  /** Whether the cursor is from another chain and is yet to be linked to this one. */
  private get foreign(): boolean {
    const { sequence, chainId } = this.cursor;
    return sequence > 0n && chainId !== undefined && chainId !== this.chainId;
  }

  /** Compares the cursor with a verified cell that holds it, or starts just after it. */
  private checkDigest(cell: Cell): void {
    const { sequence, digest } = this.cursor;
    const proved = toHex(cell.digestAt(sequence));
    if (digest === proved) this.cursor.chainId = this.chainId;
    else if (digest !== undefined || this.foreign) throw this.refusal(`the proved history has the digest ${proved} there, not ${quote(digest)}`);
  }

  /** Decides whether a cursor beyond the stream's head is worth waiting for. */
  private checkAhead({ cell, header, height }: StreamSnapshot): void {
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
      ? `the cursor is from the chain ${quote(chainId)}, and this is ${quote(this.chainId)}`
      : "the chain was reset, or the cursor is not from this stream";
    return new BadCursorError(`unusable cursor at sequence ${sequence} of ${stream}: ${reason}; ${cause}`);
  }
}
