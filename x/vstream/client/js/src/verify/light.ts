import { equal, toHex } from "../bytes.js";
import { BadRequestError, VerificationError } from "../errors.js";
import { LightBlock } from "../gen/tendermint/types/types.js";
import type { Root } from "../options.js";
import type { Scope } from "../scope.js";
import { type Endpoint, NoAnswer, type Op, type Pool } from "../source/pool.js";
import { judge, Lie, Missing } from "../source/source.js";
import { fromMillis } from "../time.js";
import { type Block, checkBlock, type Validators } from "./block.js";
import { checkCommit, checkUnexpired, type Clock, step } from "./step.js";

const clockDrift = 10_000;
const keptHeaders = 16;
/** Bounds the headers that one verification may fetch. An honest chain needs a few for each time that its validators were mostly replaced. */
const maxSkipFetches = 2000;
/** How long a header waits to be compared with the other sources. A slower answer is still compared when it comes. */
const otherSourcesWait = 1000;

export interface LightOptions {
  root: Root;
  trustingPeriod: number;
  /** How long to wait for a witness to reach a height. */
  witnessTimeout: number;
  /** Hears of each header that is the newest so far. */
  onNewest(block: Block): void;
}

/** Verifies headers forward from a trust root, and remembers them. Its errors are those of an Op. */
export class Light {
  /** By height; the root first, once it is known. */
  readonly trusted: Block[] = [];
  /** Two valid headers for one height. Nothing is verified after that. */
  private conflict: VerificationError | undefined;
  private readonly flights = new Map<string, Promise<Block>>();

  constructor(
    private readonly pool: Pool,
    readonly options: LightOptions,
  ) {}

  get height(): bigint {
    return this.trusted.at(-1)?.height ?? this.options.root.height;
  }

  private get clock(): Clock {
    return { now: fromMillis(Date.now()), trustingPeriod: fromMillis(this.options.trustingPeriod), drift: fromMillis(clockDrift) };
  }

  /** Returns the verified header at a height, asking the endpoint for what it needs. Callers share one verification. */
  header(scope: Scope, endpoint: Endpoint, height: bigint): Promise<Block> {
    const key = `${this.pool.sources.indexOf(endpoint)} ${height}`;
    const flight = this.flights.get(key) ?? this.verify(endpoint, height).finally(() => this.flights.delete(key));
    this.flights.set(key, flight);
    return scope.race(flight);
  }

  private async verify(endpoint: Endpoint, height: bigint): Promise<Block> {
    if (this.conflict) throw this.conflict;
    if (height < this.options.root.height) throw new BadRequestError(`height ${height} is below the trust root at height ${this.options.root.height}`);
    const trusted = this.trusted.findLast((block) => block.height <= height) ?? (await this.checkRoot(endpoint));
    checkUnexpired(trusted, this.clock);
    if (trusted.height === height) return trusted;
    const block = await this.fetch(endpoint, height, trusted.validators);
    await this.skip(endpoint, trusted, block);
    await this.crossCheck(endpoint, trusted, block);
    return this.trust(endpoint, block);
  }

  /**
   * Tells a source whose tip is below the trusted height because it lags from one on a reset
   * chain. The root alone cannot: a chain that starts again from its genesis has the same first header.
   */
  async checkBehind(endpoint: Endpoint, tip: bigint): Promise<void> {
    if (tip >= this.options.root.height) await this.checkRoot(endpoint).catch(unlessMissing);
    const { height, time } = this.trusted.at(-1) ?? this.options.root;
    if (time === undefined || tip < 1n) return;
    const block = await this.fetch(endpoint, tip, this.trusted.at(-1)?.validators).catch(unlessMissing);
    if (!block || block.time <= time) return;
    throw new Lie(
      `its header at height ${tip} is later than the trusted one at height ${height}: it is on another chain, or the chain was reset and needs a newer trust root`,
      evidence(block.message),
    );
  }

  /** Fetches the root's header from an endpoint, and compares it with the trusted hash. */
  private async checkRoot(endpoint: Endpoint): Promise<Block> {
    const { height, hash } = this.options.root;
    const root = await this.fetch(endpoint, height);
    judge(`its header at height ${height} is not the trust root`, () => {
      if (!equal(root.hash, hash)) {
        throw new Error(`it has the hash ${toHex(root.hash)}, not ${toHex(hash)}: it is on another chain, or the chain was reset, or the root is wrong`);
      }
      checkCommit(root);
    }, () => evidence(root.message));
    return this.trust(endpoint, root);
  }

  private async fetch(endpoint: Endpoint, height: bigint, known?: Validators): Promise<Block> {
    const message = await endpoint.source.lightBlock(this.pool.scope, height, known);
    return judge(`its header for height ${height} is malformed`, () => {
      const block = checkBlock(message, this.pool.chainId, known);
      if (block.height !== height) throw new Error(`it is for height ${block.height}`);
      return block;
    }, () => evidence(message));
  }

  /**
   * Verifies target from a trusted header below it, fetching headers in between where the
   * validators changed too much. Only the copies that were checked are ever used, so a source
   * gains nothing by answering one height in two ways.
   */
  private async skip(endpoint: Endpoint, trusted: Block, target: Block): Promise<void> {
    const pending = [target];
    for (let fetches = 0, next; (next = pending.at(-1)); ) {
      if (this.follows(trusted, next)) {
        trusted = next;
        pending.pop();
      } else if (fetches++ === maxSkipFetches) {
        throw new Error(`height ${target.height} is not verified after ${maxSkipFetches} headers; set a newer trust root`);
      } else {
        pending.push(await this.fetch(endpoint, (trusted.height + next.height) / 2n, trusted.validators));
      }
    }
  }

  private follows(trusted: Block, next: Block): boolean {
    const accusation = `its header at height ${next.height} does not follow from the trusted one at height ${trusted.height}`;
    return judge(accusation, () => step(trusted, next, this.clock), () => evidence(next.message)) === "verified";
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
      await this.skip(endpoint, trusted, other);
      throw (this.conflict ??= conflict(endpoint, other, from.source.name, block));
    };

    const others = pool.sources.filter((endpoint) => endpoint !== from && endpoint.healthy);
    const wait = pool.scope.child();
    wait.watchdog(otherSourcesWait);
    await pool.each(wait, others, compare).then(
      () => wait.end(),
      () => wait.end(), // a conflict is recorded, and nothing else matters here
    );

    if (pool.witnesses.length === 0) return;
    try {
      await pool.retry(pool.scope, this.options.witnessTimeout, () => pool.each(pool.scope, pool.witnesses, compare));
    } catch (error) {
      throw error instanceof NoAnswer ? new Missing(`no witness confirms its header at height ${block.height} (${error.reasons})`) : error;
    }
  }

  private trust(endpoint: Endpoint, block: Block): Block {
    const known = this.trusted.find((other) => other.height === block.height);
    if (known && !equal(known.hash, block.hash)) this.conflict ??= conflict(endpoint, block, "another source", known);
    if (this.conflict) throw this.conflict;
    if (known) return known;
    this.trusted.splice(this.trusted.findLastIndex((other) => other.height < block.height) + 1, 0, block);
    if (this.trusted.length > keptHeaders) this.trusted.splice(1, 1);
    if (block.height === this.height) this.options.onNewest(block);
    return block;
  }
}

function unlessMissing(error: unknown): undefined {
  if (!(error instanceof Missing)) throw error;
}

function evidence(message: LightBlock): Uint8Array | undefined {
  try {
    return LightBlock.encode(message).finish();
  } catch {
    return undefined; // a malformed block may have no encoding
  }
}

function conflict(endpoint: Endpoint, block: Block, otherName: string, other: Block): VerificationError {
  const reason =
    `its header ${toHex(block.hash)} at height ${block.height} conflicts with ${toHex(other.hash)} from ${otherName}, and both are validly signed: ` +
    "the chain has forked or its validators attack, so trust neither until you know which";
  return new VerificationError(endpoint.source.name, reason, evidence(block.message));
}
