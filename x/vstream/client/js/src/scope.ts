/**
 * The lifetime of some work. It ends when told to or when its parent does. It stands in for
 * AbortSignal inside the package, because Node warns past ten listeners and leaks AbortSignal.any.
 */
export class Scope {
  ended = false;
  reason: unknown;
  private readonly listeners = new Set<() => void>();

  /** Returns a scope that also ends with the signal. End it when the work is done. */
  child(signal?: AbortSignal): Scope {
    const child = new Scope();
    child.onEnd(this.onEnd(() => child.end(this.reason)));
    if (signal) {
      const abort = () => child.end(signal.reason);
      signal.addEventListener("abort", abort);
      child.onEnd(() => signal.removeEventListener("abort", abort));
      if (signal.aborted) abort();
    }
    return child;
  }

  end(reason: unknown = done): void {
    if (this.ended) return;
    this.ended = true;
    this.reason = reason;
    for (const listener of this.listeners) listener();
    this.listeners.clear();
  }

  /** Calls the listener when the scope ends, or now if it has. The result withdraws it. */
  onEnd(listener: () => void): () => void {
    if (this.ended) listener();
    else this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  check(): void {
    if (this.ended) throw this.reason;
  }

  /** Settles as the promise does, unless the scope ends first. */
  async race<T>(promise: Promise<T>): Promise<T> {
    let withdraw: (() => void) | undefined;
    try {
      return await new Promise<T>((resolve, reject) => {
        withdraw = this.onEnd(() => reject(this.reason));
        promise.then(resolve, reject);
      });
    } finally {
      withdraw?.();
    }
  }

  /** Waits for a delay, which the end of `interrupt` cuts short. */
  async sleep(millis: number, interrupt?: Scope): Promise<void> {
    let timer: ReturnType<typeof setTimeout> | undefined;
    let withdraw: (() => void) | undefined;
    try {
      await this.race(
        new Promise<void>((resolve) => {
          timer = setTimeout(resolve, timerDelay(millis));
          withdraw = interrupt?.onEnd(resolve);
        }),
      );
    } finally {
      clearTimeout(timer);
      withdraw?.();
    }
  }

  /** Calls the listener after a delay, unless the scope ends first. */
  after(millis: number, listener: () => void): void {
    const timer = setTimeout(listener, timerDelay(millis));
    this.onEnd(() => clearTimeout(timer));
  }

  /** Ends the scope after a delay. The result starts the delay again, with that length if it is given one. */
  watchdog(millis: number): (millis?: number) => void {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const restart = (delay = millis) => {
      clearTimeout(timer);
      if (!this.ended) timer = setTimeout(() => this.end(new Error(`no answer within ${delay} ms`)), timerDelay(delay));
    };
    restart();
    this.onEnd(() => clearTimeout(timer));
    return restart;
  }
}

const done = new Error("the work has ended");

/** A longer delay would overflow, and fire at once. */
const timerDelay = (millis: number) => Math.min(millis, 2 ** 31 - 1);

/** Jittered delays that double from the first to the longest. */
export class Backoff {
  private attempts = 0;

  constructor(
    private readonly first: number,
    private readonly longest: number,
  ) {}

  next(): number {
    return Math.min(this.first * 2 ** this.attempts++, this.longest) * (0.5 + Math.random());
  }

  reset(): void {
    this.attempts = 0;
  }
}

/** For a promise whose failure is recorded elsewhere, or does not matter. */
export function ignore(): undefined {
  return undefined;
}
