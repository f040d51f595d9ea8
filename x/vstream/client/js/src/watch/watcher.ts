// Tells followers when to read again. Nothing that it hears is trusted: a false report costs
// a wasted read, and a withheld one is made up for by an audit.
import { max, min } from "../integers.js";
import { Backoff, ignore, type Scope } from "../scope.js";
import type { Endpoint } from "../source/endpoint.js";
import { type Pool, usable } from "../source/pool.js";
import { Shared } from "../source/shared.js";
import type { Report } from "../source/source.js";

export interface WatchOptions {
  pollInterval: number;
  /** The time between reads that nothing announced. They catch a source that hides a change, and keep trust fresh. */
  auditInterval: number;
  /** How far readable state is behind the newest header. */
  lag: bigint;
}

/** One follower's place in a Watcher. */
export class Waiter {
  // What the follower has read.
  private height = 0n;
  private sequenceOf: (id: string) => bigint = () => 0n;
  // What sources have said since: the highest readable height, and those of the earliest and the latest unread change.
  private readable = 0n;
  private first = 0n;
  private last = 0n;
  /** What was readable when the last read began. */
  private spent = 0n;
  private audit = false;
  private anyBlock = false;
  private wake: (() => void) | undefined;

  constructor(readonly ids: readonly string[]) {}

  private get due(): boolean {
    return this.audit || (this.first > 0n && this.readable >= this.first) || (this.anyBlock && this.readable > this.height);
  }

  /** `readable` is the highest height whose state the report's source can prove. */
  hear(report: Report, readable: bigint): void {
    this.readable = max(this.readable, readable);
    for (const id of this.ids) {
      const change = report.changes.get(id);
      if (!change || change.sequence <= this.sequenceOf(id)) continue;
      const height = max(min(change.height, report.height), this.height + 1n); // an imported cell's is an earlier chain's
      this.first = this.first === 0n ? height : min(this.first, height);
      this.last = max(this.last, height);
    }
    if (this.due) this.wake?.();
  }

  askForAudit(): void {
    this.audit = true;
    this.wake?.();
  }

  /** The height of the earliest change that is said to be unread, or 0. */
  get unread(): bigint {
    return this.first;
  }

  /** Records where the streams stood at a height, and returns when another read is worthwhile: true if a report says so. */
  async wait(scope: Scope, height: bigint, sequenceOf: (id: string) => bigint, anyBlock: boolean): Promise<boolean> {
    [this.height, this.sequenceOf, this.anyBlock] = [height, sequenceOf, anyBlock];
    if (height === this.first) this.readable = max(this.readable, this.spent); // the read may have stopped short of the report
    if (this.last <= height) this.first = this.last = 0n;
    else this.first = max(this.first, height + 1n);
    if (!this.due) await scope.race(new Promise<void>((resolve) => (this.wake = resolve)));
    const announced = !this.audit;
    if (this.audit) this.first = this.last = 0n; // a change at a false height would never count as read; a true one is reported again
    this.audit = false;
    [this.spent, this.readable] = [this.readable, 0n]; // each report causes at most one read
    return announced;
  }
}

/** Serves all of a client's followers with one connection for each source, and one poll since events get lost. It is idle while there are none. */
export class Watcher {
  private readonly waiters = new Set<Waiter>();
  private readonly polls: Shared<Endpoint, Report>;
  private readonly surveys: Shared<Endpoint, Report>;
  private running: Scope | undefined;

  constructor(
    private readonly pool: Pool,
    private readonly options: WatchOptions,
  ) {
    const reports = (fresh: boolean) =>
      new Shared(pool.scope, async (endpoint: Endpoint, ids) => {
        const report = await endpoint.source.heads(pool.scope, ids, fresh);
        this.hear(endpoint, report);
        return report;
      });
    this.polls = reports(false);
    this.surveys = reports(true);
  }

  get followers(): number {
    return this.waiters.size;
  }

  private readonly wanted = (): string[] => [...new Set([...this.waiters].flatMap((waiter) => waiter.ids))];

  /** Listens for streams until the scope ends. Call it before the first read. */
  watch(scope: Scope, ids: readonly string[]): Waiter {
    const waiter = new Waiter(ids);
    if (this.waiters.add(waiter).size === 1) this.running = this.start();
    scope.onEnd(() => {
      this.waiters.delete(waiter);
      if (this.waiters.size === 0) this.running?.end();
    });
    return waiter;
  }

  /** Fetches a source's report on some streams, and passes it on to the waiters. */
  ask(scope: Scope, endpoint: Endpoint, ids: string[]): Promise<Report> {
    return this.surveys.ask(scope, endpoint, ids);
  }

  private start(): Scope {
    const scope = this.pool.scope.child();
    this.poll(scope).catch(ignore);
    for (const endpoint of this.pool.sources) this.listen(scope, endpoint).catch(ignore);

    // A page learns of these long before a timeout or a throttled timer would tell it.
    const refresh = () => {
      this.pool.revive();
      this.auditAll();
    };
    const page: Partial<EventTarget> = globalThis;
    for (const event of ["online", "offline", "pageshow", "visibilitychange"]) {
      page.addEventListener?.(event, refresh);
      scope.onEnd(() => page.removeEventListener?.(event, refresh));
    }
    return scope;
  }

  private hear(endpoint: Endpoint, report: Report): void {
    endpoint.height = report.height;
    const readable = report.height - this.options.lag;
    for (const waiter of this.waiters) waiter.hear(report, readable);
  }

  private auditAll(): void {
    for (const waiter of this.waiters) waiter.askForAudit();
  }

  /** Asks the sources in turn, so that one which is stale cannot hide news for long. */
  private async poll(scope: Scope): Promise<void> {
    const { pool, options } = this;
    const busy = new Set<Endpoint>(); // one that hangs delays no other
    for (let turn = 0, audited = Date.now(); ; turn++) {
      await scope.sleep(options.pollInterval);
      // By the wall clock, so that one is due at once after sleep. With no working source, the reads will say why.
      if (Math.abs(Date.now() - audited) >= options.auditInterval || !pool.sources.some((endpoint) => endpoint.healthy)) {
        audited = Date.now();
        this.auditAll();
      }
      const worthAsking = usable(pool.sources);
      const idle = pool.sources.filter((endpoint) => worthAsking.includes(endpoint) && !busy.has(endpoint));
      const endpoint = idle[turn % idle.length];
      if (!endpoint) continue;
      busy.add(endpoint);
      void pool
        .try(scope, endpoint, () => this.polls.ask(scope, endpoint, this.wanted()))
        .catch(ignore)
        .finally(() => busy.delete(endpoint));
    }
  }

  /** Keeps a connection open. Its failures are not held against the source, since many nodes serve no WebSocket. */
  private async listen(scope: Scope, endpoint: Endpoint): Promise<void> {
    const delays = new Backoff(250, 30_000);
    while (!endpoint.lie) {
      if (endpoint.healthy) {
        const began = Date.now();
        const connection = scope.child();
        await endpoint.source.watch(connection, this.wanted, (report) => (endpoint.lie ? connection.end() : this.hear(endpoint, report))).catch(ignore);
        connection.end();
        if (Date.now() - began > 10_000) delays.reset();
      }
      await scope.sleep(endpoint.healthy ? delays.next() : this.options.pollInterval, this.pool.revival);
    }
  }
}
