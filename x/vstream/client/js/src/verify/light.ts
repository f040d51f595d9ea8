import { equal, toHex } from "../bytes.js";
import { BadRequestError, TrustExpiredError, VerificationError } from "../errors.js";
import { LightBlock } from "../gen/tendermint/types/types.js";
import { min } from "../integers.js";
import type { Root } from "../options.js";
import { ignore, type Scope } from "../scope.js";
import type { Endpoint } from "../source/endpoint.js";
import { NoAnswer, type Op, type Pool } from "../source/pool.js";
import { judge, Lie, Missing, NotYet, unlessMissing } from "../source/source.js";
import { type Block, checkBlock, type Validators } from "./block.js";
import type { Renewal } from "./renewal.js";
import type { SavedTrust, Start } from "./saved-trust.js";
import { checkCommit, checkUnexpired, type Clock, clockAt, FromTheFuture, step } from "./step.js";

const keptHeaders = 16;
/** Bounds the headers that one verification may fetch. An honest chain needs a few for each time that its validators were mostly replaced. */
const maxSkipFetches = 2000;
/** How long a header waits to be compared with the other sources. A slower answer is still compared when it comes. */
const otherSourcesWait = 1000;
/** How long the other sources have to supply a header that one has pruned, before a newer root is asked for. */
const prunedPatience = 10_000;

export interface LightOptions {
  /** The user's. */
  root: Root;
  saved: SavedTrust | undefined;
  renewal: Renewal | undefined;
  trustingPeriod: number;
  /** How long to wait for a witness to reach a height. */
  witnessTimeout: number;
  warn: (message: string) => void;
}

/** Verifies headers forward from a trust root, and remembers them. Its errors are those of an Op. */
export class Light {
  /** Where verification starts: the saved header if there is one, or else the user's root. */
  readonly root: Start;
  /** By height; the root first, once it is known. */
  readonly trusted: Block[] = [];
  /** Two valid headers for one height. Nothing is verified after that. */
  private conflict: VerificationError | undefined;
  private readonly flights = new Map<string, Promise<Block>>();
  /** A saved header may be from a run that compared it with nobody, so it proves nothing until this run has. */
  private rootChecked: boolean;
  private clockWarned = false;
  /** The sources that have pruned the way on from the newest trusted header. */
  private readonly pruned = new Set<Endpoint>();
  private prunedSince = 0;
  /** The height of the last root that the user's function has supplied. */
  private renewed = 0n;

  constructor(
    private readonly pool: Pool,
    readonly options: LightOptions,
  ) {
    this.root = options.saved?.load() ?? options.root;
    this.rootChecked = this.root === options.root;
    this.conflict = options.saved?.loadConflict();
  }

  get newest(): Block | undefined {
    return this.rootChecked || this.height > this.root.height ? this.trusted.at(-1) : undefined;
  }

  /** Throws if two valid headers have conflicted, in this run or an earlier one. */
  checkNoConflict(): void {
    if (this.conflict) throw this.conflict;
  }

  get height(): bigint {
    return this.trusted.at(-1)?.height ?? this.root.height;
  }

  private get clock(): Clock {
    return clockAt(Date.now(), this.options.trustingPeriod);
  }

  /** Returns the verified header at a height, asking the endpoint for what it needs. Callers share one verification. */
  header(scope: Scope, endpoint: Endpoint, height: bigint): Promise<Block> {
    const key = `${this.pool.sources.indexOf(endpoint)} ${height}`;
    const flight = this.flights.get(key) ?? this.verifyOrRenew(endpoint, height).finally(() => this.flights.delete(key));
    this.flights.set(key, flight);
    return scope.race(flight);
  }

  private async verifyOrRenew(endpoint: Endpoint, height: bigint): Promise<Block> {
    const { renewal } = this.options;
    const newest = this.height;
    try {
      return await this.verify(endpoint, height);
    } catch (error) {
      const expired = error instanceof TrustExpiredError;
      if (!renewal || !(expired || error instanceof Pruned)) throw error;
      if (height < this.renewed) throw new NotYet(`trust was renewed at height ${this.renewed}, and nothing vouches for height ${height}`);
      if (height < newest) throw error;
      if (!expired && this.othersMayLeadOn(endpoint)) throw error;
      // Another read may have got further meanwhile.
      const root = this.height === newest ? await renewal.above(newest) : undefined;
      if (root) {
        this.renewed = this.trust(endpoint, await this.fetchRoot(endpoint, root)).height;
        renewal.forget();
      }
      if (this.height === newest) throw error;
      return this.verifyOrRenew(endpoint, height);
    }
  }

  /** Records that a source has pruned the way on, and reports whether another is still worth waiting for. */
  private othersMayLeadOn(endpoint: Endpoint): boolean {
    if (this.pruned.size === 0) this.prunedSince = Date.now();
    this.pruned.add(endpoint);
    const hopeful = (other: Endpoint) => other.healthy && other.height > this.height && !this.pruned.has(other);
    return Date.now() - this.prunedSince < prunedPatience && this.pool.sources.some(hopeful);
  }

  private async verify(endpoint: Endpoint, height: bigint): Promise<Block> {
    this.checkNoConflict();
    if (height < this.root.height) throw new BadRequestError(`height ${height} is below the trust root at height ${this.root.height}`);
    const trusted = this.trusted.findLast((block) => block.height <= height) ?? (await this.checkRoot(endpoint).catch(asPruned));
    checkUnexpired(trusted, this.clock);
    if (trusted.height === height) {
      if (height !== this.root.height || this.rootChecked) return trusted;
      await this.crossCheck(endpoint, trusted, trusted);
      this.checkNoConflict();
      this.rootChecked = true;
      return trusted;
    }
    const block = await this.fetch(endpoint, height, trusted.validators);
    await this.skip(endpoint, trusted, block).catch(asPruned);
    await this.crossCheck(endpoint, trusted, block);
    return this.trust(endpoint, block);
  }

  /**
   * Returns the newest height below a header from the future whose own time is acceptable, going
   * by the endpoint's word. The search starts at the trusted header, which is usually close.
   */
  async newestAcceptable(endpoint: Endpoint, future: FromTheFuture): Promise<bigint> {
    if (!this.clockWarned) this.options.warn(`${future.message}. Until it is right, values come late.`);
    this.clockWarned = true;
    let low = this.height;
    for (let high = future.height, stride = 1n; low + 1n < high; stride *= 2n) {
      const block = await this.fetch(endpoint, min(low + stride, (low + high) / 2n), this.trusted.at(-1)?.validators);
      const { now, drift } = this.clock;
      if (block.time < now + drift) low = block.height;
      else high = block.height;
    }
    return low;
  }

  /**
   * Tells a source whose tip is below the trusted height because it lags from one on a reset
   * chain. The root alone cannot: a chain that starts again from its genesis has the same first header.
   */
  async checkBehind(endpoint: Endpoint, tip: bigint): Promise<void> {
    if (tip >= this.root.height) await this.checkRoot(endpoint).catch(unlessMissing);
    const { height, time } = this.trusted.at(-1) ?? this.root;
    if (time === undefined || tip < 1n) return;
    const block = await this.fetch(endpoint, tip, this.trusted.at(-1)?.validators).catch(unlessMissing);
    if (!block || block.time <= time) return;
    throw new Lie(
      `its header at height ${tip} is later than the trusted one at height ${height}: it is on another chain, or the chain was reset and needs a newer trust root`,
      evidence(block.message),
    );
  }

  /** It asks the endpoint even if the root's header was saved, since that is how a reset chain is noticed. */
  private async checkRoot(endpoint: Endpoint): Promise<Block> {
    const saved = (error: unknown) => (error instanceof Missing && this.root.block) || Promise.reject(error);
    return this.trust(endpoint, await this.fetchRoot(endpoint, this.root).catch(saved));
  }

  /** Fetches a root's header from an endpoint, and compares it with the trusted hash. */
  private async fetchRoot(endpoint: Endpoint, { height, hash }: Root): Promise<Block> {
    const root = await this.fetch(endpoint, height);
    const check = () => {
      if (!equal(root.hash, hash)) {
        throw new Error(`it has the hash ${toHex(root.hash)}, not ${toHex(hash)}: it is on another chain, or the chain was reset, or the root is wrong`);
      }
      checkCommit(root);
    };
    judge(`its header at height ${height} is not the trust root`, check, () => evidence(root.message));
    return root;
  }

  private async fetch(endpoint: Endpoint, height: bigint, known?: Validators): Promise<Block> {
    const message = await endpoint.source.lightBlock(this.pool.scope, height, known);
    const check = () => {
      const block = checkBlock(message, this.pool.chainId, known);
      if (block.height !== height) throw new Error(`it is for height ${block.height}`);
      return block;
    };
    return judge(`its header for height ${height} is malformed`, check, () => evidence(message));
  }

  /**
   * Verifies target from a trusted header below it, fetching headers in between where the
   * validators changed too much. Only the copies that were checked are ever used, so a source
   * gains nothing by answering one height in two ways. It returns the headers that vouched for another.
   */
  private async skip(endpoint: Endpoint, trusted: Block, target: Block): Promise<Block[]> {
    const [pending, vouching] = [[target], [] as Block[]];
    for (let fetches = 0, next; (next = pending.at(-1)); ) {
      if (this.follows(trusted, next)) {
        vouching.push(trusted);
        trusted = next;
        pending.pop();
      } else if (fetches++ === maxSkipFetches) {
        throw new Error(`height ${target.height} is not verified after ${maxSkipFetches} headers; set a newer trust root`);
      } else {
        pending.push(await this.fetch(endpoint, (trusted.height + next.height) / 2n, trusted.validators));
      }
    }
    return vouching;
  }

  /** Returns the headers that lead from the user's root to a verified one. There are none if nobody could start at that root any more. */
  async bridge(endpoint: Endpoint, target: Block): Promise<Block[]> {
    if (this.options.root.height >= target.height) return [];
    const root = await this.fetchRoot(endpoint, this.options.root);
    const { now, trustingPeriod } = this.clock;
    return root.time + trustingPeriod > now ? this.skip(endpoint, root, target) : [];
  }

  private follows(trusted: Block, next: Block): boolean {
    const accusation = `its header at height ${next.height} does not follow from the trusted one at height ${trusted.height}`;
    try {
      return judge(accusation, () => step(trusted, next, this.clock), () => evidence(next.message)) === "verified";
    } catch (error) {
      if (error instanceof FromTheFuture && !error.vouchedFor) return false;
      throw error;
    }
  }

  /**
   * Compares a verified header with what others have at its height, to notice validators who
   * signed two chains. The other sources are asked in passing. If there are witnesses, one must confirm it.
   */
  private async crossCheck(from: Endpoint, trusted: Block, block: Block): Promise<void> {
    const { pool } = this;
    const compare: Op<void> = async (endpoint) => {
      const other = await this.fetch(endpoint, block.height, block.validators);
      if (equal(other.hash, block.hash)) return;
      await this.checkRival(endpoint, trusted, block, other);
      throw this.recordConflict(endpoint, other, from.name, block);
    };

    const others = pool.sources.filter((endpoint) => endpoint !== from && endpoint.healthy);
    const wait = pool.scope.child();
    wait.watchdog(otherSourcesWait);
    await pool.each(wait, others, compare).catch(ignore); // a conflict is recorded, and nothing else matters here
    wait.end();

    if (pool.witnesses.length === 0) return;
    try {
      await pool.retry(pool.scope, this.options.witnessTimeout, () => pool.each(pool.scope, pool.witnesses, compare));
    } catch (error) {
      throw error instanceof NoAnswer ? new Missing(`no witness confirms its header at height ${block.height} (${error.reasons})`) : error;
    }
  }

  /** Throws unless another header for a verified one's height is validly signed too. */
  private async checkRival(endpoint: Endpoint, trusted: Block, block: Block, rival: Block): Promise<void> {
    if (equal(rival.validators.hash, block.validators.hash)) {
      return judge(`its header at height ${rival.height} is not signed`, () => checkCommit(rival), () => evidence(rival.message));
    }
    if (this.root === this.options.root || this.renewed > 0n) return void (await this.skip(endpoint, trusted, rival));
    // The saved header may itself be on the false branch, so only the user's root can judge.
    try {
      await this.skip(endpoint, await this.fetchRoot(endpoint, this.options.root), rival);
    } catch (error) {
      if (!(error instanceof TrustExpiredError || error instanceof Missing)) throw error;
      throw new Error(`it has another header at height ${rival.height}, which the trust root is too old to judge; set a newer one`, { cause: error });
    }
  }

  private recordConflict(endpoint: Endpoint, block: Block, otherName: string, other: Block): VerificationError {
    if (this.conflict) return this.conflict;
    const reason =
      `its header ${toHex(block.hash)} at height ${block.height} conflicts with ${toHex(other.hash)} from ${otherName}, and both are validly signed: ` +
      "the chain has forked or its validators attack, so trust neither until you know which, and then set a new trust root";
    this.conflict = new VerificationError(endpoint.name, reason, evidence(block.message), evidence(other.message));
    this.options.saved?.saveConflict(this.conflict);
    return this.conflict;
  }

  private trust(endpoint: Endpoint, block: Block): Block {
    const known = this.trusted.find((other) => other.height === block.height);
    if (known && !equal(known.hash, block.hash)) this.recordConflict(endpoint, block, "another source", known);
    this.checkNoConflict();
    if (known) return known;
    this.trusted.splice(this.trusted.findLastIndex((other) => other.height < block.height) + 1, 0, block);
    if (this.trusted.length > keptHeaders) this.trusted.splice(1, 1);
    if (block.height === this.height) {
      this.pruned.clear();
      this.options.saved?.offer(block);
    }
    return block;
  }
}

/** A source lacks a header below the one that is being verified. */
class Pruned extends Missing {}

function asPruned(error: unknown): never {
  throw error instanceof Missing && !(error instanceof NotYet) ? new Pruned(`it lacks a header that trust depends on, so a newer trust root may be needed; ${error.message}`) : error;
}

function evidence(message: LightBlock): Uint8Array | undefined {
  try {
    return LightBlock.encode(message).finish();
  } catch {
    return undefined; // a malformed block may have no encoding
  }
}
