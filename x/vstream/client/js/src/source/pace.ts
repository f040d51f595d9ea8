import { Backoff, type Scope } from "../scope.js";
import { Declined } from "./meaning.js";

// In milliseconds.
const longestPause = 60_000;
/** A request waits out a pause up to this long. In a longer one it fails unsent, so that another source can be asked. */
const shortPause = 2000;
const firstSpacing = 25;
const widestSpacing = 500;

/**
 * Decides when a request to one source may start. When the source is busy it pauses, halves the
 * requests under way and doubles the time between their starts. Each answer undoes a little of that.
 */
export class Pace {
  private slots: number;
  private running = 0;
  private readonly queue = new Set<() => void>();
  private spacing = 0;
  private nextStart = 0;
  private pauseEnds = 0;
  private readonly pauses = new Backoff(250, 10_000);

  constructor(private readonly mostSlots: number) {
    this.slots = mostSlots;
  }

  /** How long the pause still lasts. It is negative once that is over. */
  get pause(): number {
    return this.pauseEnds - performance.now();
  }

  /** Records that the source is busy. `retryAfter` is that header, in seconds or as a date. */
  slowDown(retryAfter: string | null): void {
    const asked = /^\d+(\.\d+)?$/.test(retryAfter ?? "") ? Number(retryAfter) * 1000 : Date.parse(retryAfter ?? "") - Date.now();
    let pause = asked > 0 ? Math.min(asked, longestPause) : 0;
    // Requests that are turned away together count once.
    if (this.pause <= 0) {
      this.slots = Math.max(this.slots / 2, 1);
      this.spacing = Math.min(Math.max(2 * this.spacing, firstSpacing), widestSpacing);
      pause ||= this.pauses.next();
    }
    this.pauseEnds = Math.max(this.pauseEnds, performance.now() + pause);
  }

  /** Records an answer. */
  speedUp(): void {
    if (this.pause > 0) return;
    this.slots = Math.min(this.slots + 1 / (4 * this.slots), this.mostSlots);
    this.spacing = this.spacing < 2 ? 0 : 0.95 * this.spacing;
    this.pauses.reset();
  }

  /** Returns when a request may start. */
  async ready(scope: Scope): Promise<void> {
    for (let wait; (wait = Math.max(this.pauseEnds, this.nextStart) - performance.now()) > 0; await scope.sleep(wait)) {
      if (wait > shortPause) throw new Declined("busy", `it is busy, and is left alone for ${Math.ceil(wait / 1000)} s`);
    }
    this.nextStart = performance.now() + this.spacing;
  }

  /** Runs a request once a slot is free, in the order of arrival. */
  async inSlot<T>(scope: Scope, request: () => Promise<T>): Promise<T> {
    let start!: () => void;
    const turn = new Promise<void>((resolve) => this.queue.add((start = resolve)));
    this.fillSlots();
    try {
      await scope.race(turn);
      return await request();
    } finally {
      if (!this.queue.delete(start)) this.running--;
      this.fillSlots();
    }
  }

  private fillSlots(): void {
    for (const start of this.queue) {
      if (this.running + 1 > this.slots) return;
      this.running++;
      this.queue.delete(start);
      start();
    }
  }
}
