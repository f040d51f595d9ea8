/** Keeps a walk moving however many others there are. */
const leastShare = 16 << 10;

/** One reader's part of a {@link Budget}. */
export interface Share {
  /** Returns how many bytes it may hold now. */
  limit(): number;
  /** Records how many it holds. */
  hold(bytes: number): void;
}

/** Divides memory among the backlogs that are being read. Nobody waits for it, since a loop that holds some may itself be waiting for another. */
export class Budget {
  /** What each share holds. One counts from when it first asks for its limit, since most reads need none. */
  private readonly shares = new Map<Share, number>();
  private held = 0;

  constructor(private readonly total: number) {}

  /** Runs a read with an equal share, or with what the others have left if that is less. */
  async *spend<T>(read: (share: Share) => AsyncGenerator<T, void>): AsyncGenerator<T, void> {
    const { shares, total } = this;
    const share: Share = {
      limit: () => {
        const own = shares.get(share) ?? 0;
        return Math.max(Math.min(total / shares.set(share, own).size, total - this.held + own), Math.min(leastShare, total));
      },
      hold: (bytes) => {
        this.held += bytes - (shares.get(share) ?? 0);
        shares.set(share, bytes);
      },
    };
    try {
      yield* read(share);
    } finally {
      share.hold(0);
      shares.delete(share);
    }
  }
}
