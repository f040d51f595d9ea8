import { describe, quote, UnavailableError, VerificationError, VstreamError } from "../errors.js";
import { Backoff, ignore, Scope } from "../scope.js";
import { Lie, Missing, NotYet, type Source } from "./source.js";

/** How long `each` waits for the other sources once one has answered. */
const grace = 1000;
// A source that takes longer than the grace counts as slow for so many times as long, up to a limit.
const slowFactor = 30;
const longestSlow = 300_000;
// A source that has never answered may be a dead address. One that has may be restarting, and the only one with old history.
const hopeForStranger = 5000;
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
  private slowEnds = 0;
  readonly rests = new Backoff(500, 30_000);

  constructor(readonly source: Source) {}

  get healthy(): boolean {
    return this.admitted && this.failure === undefined && !this.lie;
  }

  get resting(): boolean {
    return this.failure !== undefined && Date.now() < this.restEnds;
  }

  /** The higher, the sooner it is asked. A slow one must be two blocks ahead to come first, since any may be one ahead for a moment. */
  get rank(): number {
    return this.healthy ? Math.max(Number(this.height), 0) - (Date.now() < this.slowEnds ? 1.5 : 0) : -2;
  }

  /** Records how long the source kept a read waiting. The next answer does not forgive that: a node may report its height at once and hang on state. */
  took(wait: number): void {
    if (wait >= grace) this.slowEnds = Date.now() + Math.min(slowFactor * wait, longestSlow);
  }
}

/** Work on one source. A VstreamError from it is no fault of the source, and ends the attempt. */
export type Op<T> = (endpoint: Endpoint, scope: Scope) => Promise<T>;

/** Says why each source did not answer. */
export class NoAnswer extends UnavailableError {
  constructor(
    readonly reasons: string,
    /** Sources that work, and lack what was asked for. */
    readonly missing: number,
    /** How long to wait for the sources that do not work before taking the others' word for a gap. */
    readonly hope: number,
    /** Whether one that lacks it is still catching up. */
    readonly pending: boolean,
  ) {
    super(`no source is available: ${reasons}`);
  }
}

/** Chooses among sources. It rests those that fail, and never again uses one that lied. */
export class Pool {
  readonly sources: Endpoint[];
  readonly witnesses: Endpoint[];
  /** Ends, and is replaced, when the network may have come back. */
  revival = new Scope();

  /** With no chain ID, the first source to answer names the chain. */
  constructor(
    readonly scope: Scope,
    public chainId: string,
    sources: Source[],
    witnesses: Source[],
    private readonly onLiar: (error: VerificationError) => void,
  ) {
    this.sources = sources.map((source) => new Endpoint(source));
    this.witnesses = witnesses.map((source) => new Endpoint(source));
  }

  /** Ends every rest and every pause between attempts. */
  revive(): void {
    for (const endpoint of [...this.sources, ...this.witnesses]) endpoint.restEnds = 0;
    const ended = this.revival;
    this.revival = new Scope();
    ended.end();
  }

  /**
   * Tries op on each usable source in turn, starting with `preferred` while that works. If none
   * succeeds it throws NoAnswer, or a lie if only liars are left.
   */
  async any<T>(scope: Scope, op: Op<T>, preferred?: Endpoint): Promise<T> {
    const outcomes = new Map<Endpoint, unknown>();
    for (const endpoint of new Set([...(preferred?.healthy ? [preferred] : []), ...usable(this.sources)])) {
      // A source that works but is behind is worth waiting for. One that may hang is not.
      if (outcomes.size > 0 && !endpoint.healthy && this.sources.some((other) => other.healthy)) {
        this.try(this.scope, endpoint, ping).catch(ignore);
        continue;
      }
      const asked = Date.now();
      try {
        return await this.try(scope, endpoint, op);
      } catch (error) {
        if (scope.ended || error instanceof VstreamError) throw error;
        if (!(error instanceof Missing)) endpoint.took(Date.now() - asked);
        outcomes.set(endpoint, error);
      }
    }
    throw exhausted(this.sources, outcomes);
  }

  /**
   * Runs op on all the usable endpoints side by side. It returns once one has succeeded and the
   * working ones have finished or had their grace; the rest go on. Otherwise it throws as `any` does.
   */
  async each(parent: Scope, endpoints: Endpoint[], op: Op<unknown>): Promise<void> {
    const asked = usable(endpoints);
    const firstContact = !this.sources.some((endpoint) => endpoint.healthy);
    const awaited = new Set(asked.filter((endpoint) => firstContact || endpoint.healthy));
    const outcomes = new Map<Endpoint, unknown>();
    const scope = parent.child();
    let succeeded = false;
    const settled = new Promise<void>((resolve, reject) => {
      const settle = (endpoint: Endpoint, error?: unknown) => {
        outcomes.set(endpoint, error);
        awaited.delete(endpoint);
        if (error instanceof VstreamError) reject(error);
        else if (succeeded && awaited.size === 0) resolve();
        else if (succeeded) scope.sleep(grace).then(resolve, ignore);
        else if (outcomes.size === asked.length) reject(exhausted(endpoints, outcomes));
      };
      if (asked.length === 0) reject(exhausted(endpoints, outcomes));
      for (const endpoint of asked) {
        this.try(this.scope, endpoint, op).then(
          () => {
            succeeded = true;
            settle(endpoint);
          },
          (error: unknown) => settle(endpoint, error),
        );
      }
    });
    await scope.race(settled).finally(() => scope.end());
  }

  /** Runs op on one endpoint, first checking its chain, and records how that went. */
  async try<T>(scope: Scope, endpoint: Endpoint, op: Op<T>): Promise<T> {
    const answered = () => {
      endpoint.failure = undefined;
      endpoint.rests.reset();
    };
    try {
      if (!endpoint.admitted) await this.admit(scope, endpoint);
      const result = await op(endpoint, scope);
      answered();
      return result;
    } catch (error) {
      if (error instanceof Lie && !endpoint.lie) {
        endpoint.lie = new VerificationError(endpoint.source.name, error.message, error.evidence);
        this.onLiar(endpoint.lie);
      }
      scope.check();
      if (error instanceof Missing) {
        answered();
      } else if (!(error instanceof VstreamError)) {
        if (!endpoint.resting) endpoint.restEnds = Date.now() + endpoint.rests.next(); // calls that fail together count once
        endpoint.failure = describe(error);
      }
      throw error;
    }
  }

  private async admit(scope: Scope, endpoint: Endpoint): Promise<void> {
    const chainId = await endpoint.source.chainId(scope);
    if (!chainId) throw new Error("it names no chain");
    this.chainId ||= chainId;
    if (chainId !== this.chainId) throw new Lie(`it serves the chain ${quote(chainId)}, not ${quote(this.chainId)}`);
    endpoint.admitted = true;
  }

  /** Repeats op while it throws NoAnswer, until patience runs out. It asks again soon while a source works, since the wait is then for a block. */
  async retry<T>(scope: Scope, patience: number, op: () => Promise<T>, onFailure?: (error: NoAnswer, waited: number) => void): Promise<T> {
    const start = Date.now();
    const waiting = new Backoff(20, 250);
    const failing = new Backoff(100, 3000);
    for (;;) {
      try {
        return await op();
      } catch (error) {
        const waited = Date.now() - start;
        if (!(error instanceof NoAnswer)) throw error;
        onFailure?.(error, waited);
        if (waited >= patience) throw error;
        const delays = error.missing > 0 && waited < 60_000 ? waiting : failing;
        await scope.sleep(Math.min(delays.next(), patience - waited), this.revival);
      }
    }
  }
}

/** Only learns a source's height. */
export const ping: Op<bigint> = async (endpoint, scope) => (endpoint.height = (await endpoint.source.heads(scope, [], true)).height);

/** Returns the endpoints worth asking: working ones first, then by the height that they claim. Resting ones are left out, unless all are. */
export function usable(endpoints: Endpoint[]): Endpoint[] {
  const honest = endpoints.filter((endpoint) => !endpoint.lie).sort((a, b) => b.rank - a.rank);
  const awake = honest.filter((endpoint) => !endpoint.resting);
  return awake.length > 0 ? awake : honest;
}

function exhausted(endpoints: Endpoint[], outcomes: Map<Endpoint, unknown>): VstreamError {
  const firstLie = endpoints[0]?.lie;
  if (firstLie && endpoints.every((endpoint) => endpoint.lie)) return firstLie;
  let [missing, hope] = [0, 0];
  const reasons = endpoints.map((endpoint) => {
    const outcome = outcomes.get(endpoint);
    if (endpoint.lie) return `${endpoint.source.name}: not used, since ${endpoint.lie.reason}`;
    if (outcome instanceof Missing) missing++;
    else hope = Math.max(hope, endpoint.admitted ? hopeForRestart : hopeForStranger);
    return `${endpoint.source.name}: ${describe(outcome ?? endpoint.failure ?? "it has not answered yet")}`;
  });
  return new NoAnswer(reasons.join("; "), missing, hope, [...outcomes.values()].some((outcome) => outcome instanceof NotYet));
}
