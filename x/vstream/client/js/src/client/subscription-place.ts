import { checkCursor, type Cursor } from "../cursor.js";
import type { Entry } from "../entry.js";
import { BadCursorError, quote } from "../errors.js";
import { journalId } from "../id.js";

/** How far a subscription has come: through a journal entry, and perhaps part of the way through the next. */
export class SubscriptionPlace {
  constructor(
    private readonly fingerprint: string,
    /** At the last journal entry that was delivered in full. */
    public journal: Cursor,
    /** Blocks below this are left out. It is 0 once it is reached. */
    public fromHeight: bigint,
    /** The last match that was delivered of the next entry. */
    private last = { stream: "", sequence: 0n },
  ) {}

  static resume(saved: Cursor, fingerprint: string, chainId: string): SubscriptionPlace {
    const refuse = (reason: string) => new BadCursorError(`unusable cursor: ${reason}`);
    const { subscription = "", ...journal } = checkCursor(journalId, saved);
    const [, filters, fromHeight = "", stream = "", sequence = ""] = /^([0-9a-f]{16}):(\d{1,19}):([\w./-]*):(\d{1,19})$/.exec(subscription) ?? [];
    if (filters === undefined) throw refuse("it is not a subscription's");
    if (filters !== fingerprint) throw refuse("it is from a subscription with other filters; use those, or another store");
    // At sequence 0 it has no digest to link.
    if (journal.sequence === 0n && journal.chainId !== chainId) throw refuse(`it is from the chain ${quote(journal.chainId)}, and this is ${quote(chainId)}`);
    return new SubscriptionPlace(fingerprint, journal, BigInt(fromHeight), { stream, sequence: BigInt(sequence) });
  }

  get cursor(): Cursor {
    return { ...this.journal, subscription: [this.fingerprint, this.fromHeight, this.last.stream, this.last.sequence].join(":") };
  }

  /** Whether this entry of the next flush was delivered already. */
  isPast({ stream, sequence }: Entry): boolean {
    return stream < this.last.stream || (stream === this.last.stream && sequence <= this.last.sequence);
  }

  pass({ stream, sequence }: Entry): void {
    this.last = { stream, sequence };
  }

  moveTo(journal: Cursor): void {
    [this.journal, this.last] = [journal, { stream: "", sequence: 0n }];
  }
}
