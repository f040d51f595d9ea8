import { describe, type VerificationError } from "../errors.js";
import { Backoff } from "../scope.js";
import { Declined, means } from "./meaning.js";
import type { Source } from "./source.js";

/** How long a source may keep a read waiting before the others are asked, or its answer is done without. In milliseconds, as are the rest. */
export const grace = 1000;
// A source that takes longer than the grace counts as slow for so many times as long, up to a limit.
const slowFactor = 30;
const longestSlow = 300_000;
/** How long a source that is down is waited for before a gap. It may be restarting, and the only one with old history. */
const hopeForRestart = 120_000;

/** A source, with what the pool has learned of it. */
export class Endpoint {
  /** What the source last claimed. It may fall, as behind a load balancer. */
  height = 0n;
  /** Whether it named the right chain. */
  admitted = false;
  lie: VerificationError | undefined;
  /** Why the last call failed, if it did. */
  failure: string | undefined;
  restEnds = 0;
  /** When it was last given a chance to prevent a gap. */
  lastCall = 0;
  /** The work that is under way on it, oldest first. */
  readonly work = new Set<{ began: number }>();
  private slowEnds = 0;
  private readonly rests = new Backoff(500, 30_000);
  private failingSince: number | undefined = Date.now();
  /** Whether it has never answered, so that its address may be dead. */
  private stranger = true;

  constructor(readonly source: Source) {}

  get name(): string {
    return this.source.address.name;
  }

  get healthy(): boolean {
    return this.admitted && this.failure === undefined && !this.lie;
  }

  get resting(): boolean {
    return this.failure !== undefined && Date.now() < this.restEnds;
  }

  /** Whether it has had some work for longer than the grace, and so may be hanging. */
  get overdue(): boolean {
    const [oldest] = this.work;
    return oldest !== undefined && Date.now() - oldest.began >= grace;
  }

  /** The higher, the sooner it is asked. A slow one must be two blocks ahead to come first, since any may be one ahead for a moment. */
  get rank(): number {
    return this.healthy ? Math.max(Number(this.height), 0) - (Date.now() < this.slowEnds || this.overdue ? 1.5 : 0) : -2;
  }

  /** Whether it has done nothing but fail for so long that the others' word is enough for a gap. A read that is `impatient` waits no longer for a stranger. */
  givenUp(impatient: boolean): boolean {
    return this.failingSince !== undefined && (Date.now() - this.failingSince >= hopeForRestart || (impatient && this.stranger));
  }

  /** Returns an error's message without the source's secrets. All that is said of a source passes through here. */
  explain(error: unknown): string {
    return this.source.address.hide(describe(error));
  }

  /** Records how long the source kept a read waiting. The next answer does not forgive that: a node may report its height at once and hang on state. */
  took(wait: number): void {
    if (wait >= grace) this.slowEnds = Date.now() + Math.min(slowFactor * wait, longestSlow);
  }

  answered(): void {
    this.failure = this.failingSince = undefined;
    this.stranger = false;
    this.rests.reset();
  }

  failed(error: unknown): void {
    const busy = means(error, "busy");
    if (busy) this.rests.reset(); // its transport sets the pace
    if (!this.resting) this.restEnds = Date.now() + this.rests.next(); // calls that fail together count once
    if (error instanceof Declined) this.stranger = false;
    this.failure = this.explain(error);
    this.failingSince = busy ? undefined : (this.failingSince ?? Date.now());
  }
}
