import { type GapError, quote, UnavailableError, VerificationError, VstreamError } from "../errors.js";
import { Backoff, ignore, Scope } from "../scope.js";
import { Endpoint, grace } from "./endpoint.js";
import { Lie, Missing, NotYet, type Source } from "./source.js";

/** How often all sources must deny something if a denial has no way to be confirmed. */
const denialRounds = 3;
/** A silent source is asked once more before a gap, unless it was this recently, in milliseconds. */
const lastCallInterval = 5000;

/** Work on one source. A VstreamError from it is no fault of the source, and ends the attempt. */
export type Op<T> = (endpoint: Endpoint, scope: Scope) => Promise<T>;

/** Says why each source did not answer. */
export class NoAnswer extends UnavailableError {
  readonly #denials: Map<Endpoint, Missing>;

  constructor(
    readonly reasons: string,
    denials: Map<Endpoint, Missing>,
  ) {
    super(`no source is available: ${reasons}`);
    this.#denials = denials;
  }

  /** Of the sources that work, and lack what was asked for. It is no field, so that printing the error prints no source. */
  get denials(): Map<Endpoint, Missing> {
    return this.#denials;
  }
}

/** Hears why an attempt failed, and how long all have taken. */
export type OnFailure = (error: NoAnswer, waited: number) => void | Promise<void>;

export interface Search {
  /** How long to retry while it is neither found nor surely missing. */
  patience: number;
  preferred: () => Endpoint | undefined;
  gap: (reasons: string) => GapError;
  onFailure?: OnFailure;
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
   * Tries op on each usable source in turn, starting with `preferred` while that works. One that
   * takes longer than the grace is joined by the next, unless that is behind, so op must be safe to
   * run side by side. If none succeeds it throws NoAnswer, or a lie if only liars are left.
   */
  async any<T>(parent: Scope, op: Op<T>, preferred?: Endpoint, among = this.sources): Promise<T> {
    const line = [...new Set([...(preferred?.healthy ? [preferred] : []), ...usable(among)])];
    const running = new Set<Endpoint>();
    const outcomes = new Map<Endpoint, unknown>();
    const scope = parent.child();
    const settled = new Promise<T>((resolve, reject) => {
      const start = (endpoint: Endpoint) => {
        const asked = Date.now();
        running.add(endpoint);
        scope.after(grace, () => {
          if (!running.has(endpoint)) return;
          endpoint.took(grace);
          startNext();
        });
        this.try(scope, endpoint, op).then(resolve, (error: unknown) => {
          if (scope.ended || error instanceof VstreamError) return reject(error);
          if (!(error instanceof Missing)) endpoint.took(Date.now() - asked);
          running.delete(endpoint);
          outcomes.set(endpoint, error);
          startNext();
        });
      };
      const startNext = (): void => {
        const [next] = line;
        if (running.size > 0 && (!next?.healthy || [...running].some((other) => next.height < other.height - 1n))) return;
        if (!next) return reject(exhausted(among, outcomes));
        line.shift();
        // A source that works but is behind is worth waiting for. One that may hang is not.
        if (outcomes.size === 0 || next.healthy || !among.some((other) => other.healthy)) return start(next);
        this.try(this.scope, next, ping).catch(ignore);
        startNext();
      };
      startNext();
    });
    return scope.race(settled).finally(() => scope.end());
  }

  /** Repeats `any` until a source has what op wants. This is the only place that decides on a gap. */
  seek<T>(scope: Scope, op: Op<T>, { patience, preferred, gap, onFailure }: Search): Promise<T> {
    let rounds = 0;
    return this.retry(scope, patience, () => this.any(scope, op, preferred()), async (error, waited) => {
      const impatient = waited >= patience / 2;
      rounds = this.allDeny(error, impatient) ? rounds + 1 : 0;
      const confirmable = [...error.denials.values()].every((denial) => denial.confirm);
      if (rounds >= (confirmable ? 1 : denialRounds)) {
        if ((await this.confirm(scope, error)) && this.allDeny(error, impatient)) throw gap(error.reasons);
        rounds = 0;
      }
      await onFailure?.(error, waited);
    });
  }

  /** A source that is busy or behind, or that fails while it answers other requests, may have what the others lack. */
  private allDeny({ denials }: NoAnswer, impatient: boolean): boolean {
    const agrees = (endpoint: Endpoint) => endpoint.lie ?? (denials.has(endpoint) ? !(denials.get(endpoint) instanceof NotYet) : endpoint.givenUp(impatient));
    return denials.size > 0 && this.sources.every(agrees);
  }

  /** Has each denial repeated, and gives each silent source a last chance. */
  private async confirm(scope: Scope, error: NoAnswer): Promise<boolean> {
    const checks = this.sources.map(async (endpoint) => {
      const denial = error.denials.get(endpoint);
      if (denial) return this.try(scope, endpoint, async () => denial.confirm?.());
      if (endpoint.lie || Date.now() - endpoint.lastCall < lastCallInterval) return;
      endpoint.lastCall = Date.now();
      const wait = scope.child();
      await Promise.race([this.try(this.scope, endpoint, ping).catch(ignore), wait.sleep(grace)]).finally(() => wait.end());
    });
    const results = await Promise.allSettled(checks);
    scope.check();
    return results.every(({ status }) => status === "fulfilled");
  }

  /**
   * Runs op on all the usable endpoints side by side. It returns once one has succeeded and the
   * working ones have finished or had their grace, now or on earlier work; the rest go on.
   * Otherwise it throws as `any` does.
   */
  async each(parent: Scope, endpoints: Endpoint[], op: Op<unknown>): Promise<void> {
    const asked = usable(endpoints);
    const firstContact = !this.sources.some((endpoint) => endpoint.healthy);
    const awaited = new Set(asked.filter((endpoint) => firstContact || (endpoint.healthy && !endpoint.overdue)));
    const outcomes = new Map<Endpoint, unknown>();
    const scope = parent.child();
    let succeeded = false;
    const settled = new Promise<void>((resolve, reject) => {
      const settle = (endpoint: Endpoint, error?: unknown) => {
        outcomes.set(endpoint, error);
        awaited.delete(endpoint);
        if (error instanceof VstreamError) reject(error);
        else if (succeeded && awaited.size === 0) resolve();
        else if (succeeded) scope.after(grace, resolve);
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
    const work = { began: Date.now() };
    endpoint.work.add(work);
    try {
      if (!endpoint.admitted) await this.admit(scope, endpoint);
      const result = await op(endpoint, scope);
      endpoint.answered();
      return result;
    } catch (error) {
      if (error instanceof Lie && !endpoint.lie) {
        endpoint.lie = new VerificationError(endpoint.name, endpoint.explain(error), error.evidence);
        this.onLiar(endpoint.lie);
      }
      scope.check();
      if (error instanceof Missing) endpoint.answered();
      else if (!(error instanceof VstreamError)) endpoint.failed(error);
      throw error;
    } finally {
      endpoint.work.delete(work);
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
  async retry<T>(scope: Scope, patience: number, op: () => Promise<T>, onFailure?: OnFailure): Promise<T> {
    const start = Date.now();
    const waiting = new Backoff(20, 250);
    const failing = new Backoff(100, 3000);
    for (;;) {
      try {
        return await op();
      } catch (error) {
        const waited = Date.now() - start;
        if (!(error instanceof NoAnswer)) throw error;
        await onFailure?.(error, waited);
        if (waited >= patience) throw error;
        const delays = error.denials.size > 0 && waited < 60_000 ? waiting : failing;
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
  const denials = new Map<Endpoint, Missing>();
  const reasons = endpoints.map((endpoint) => {
    const outcome = outcomes.get(endpoint);
    if (endpoint.lie) return `${endpoint.name}: not used, since ${endpoint.lie.reason}`;
    if (outcome instanceof Missing) denials.set(endpoint, outcome);
    return `${endpoint.name}: ${outcome ? endpoint.explain(outcome) : (endpoint.failure ?? "it has not answered yet")}`;
  });
  return new NoAnswer(reasons.join("; "), denials);
}
