import type { Cell } from "../cell.js";
import { FutureHeightError, quote, UnavailableError } from "../errors.js";
import { ProofOps } from "../gen/tendermint/crypto/proof.js";
import { logKey, streamKey } from "../id.js";
import { max, min } from "../integers.js";
import { decodeLog, type Log } from "../journal/path.js";
import type { Scope } from "../scope.js";
import type { Endpoint } from "../source/endpoint.js";
import { NoAnswer, type OnFailure, type Op, ping, type Pool } from "../source/pool.js";
import { Shared } from "../source/shared.js";
import { decodeCell, judge, Missing, type Proof, type Report, Unable, unlessMissing } from "../source/source.js";
import type { Block } from "../verify/block.js";
import type { Light } from "../verify/light.js";
import { checkProof } from "../verify/proof.js";
import { FromTheFuture } from "../verify/step.js";
import type { Watcher } from "../watch/watcher.js";
import { proveList } from "./list.js";

/** The lowest at which the SDK gives proofs. */
const firstProvableHeight = 2n;

/** How many blocks back a follower may ask to read. */
const longestStep = 64n;

/** The state after a block. */
export interface Proved {
  height: bigint;
  /** The next block's, which proves it. There is none if verification is off. */
  header: Block | undefined;
}

/** A stream's state after a block. */
export interface StreamSnapshot extends Proved {
  /** There is none if the stream does not exist. */
  cell: Cell | undefined;
}

/** How new a state must be, and how long to try for it. */
export interface Patience {
  patience: number;
  /** Include the newest block's publications, waiting for their header. */
  committed?: boolean;
  /** Include this block, which must exist. */
  through?: bigint;
  /** The sources' heights were just reported, so need not be asked. */
  announced?: boolean;
  onFailure?: OnFailure;
}

/** Asks for the newest state of some streams. */
type HeadRead = Patience & { ids: string[] };

interface ProvedLog {
  log: Log | undefined;
  proof: Proof;
}

/** Reads cells with their proofs, and checks them against verified headers. */
export class Prover {
  /** How far readable state is behind the newest header: the state after block H is proved by header H+1. */
  private readonly lag: bigint;
  /** The newest height that was read without verification. */
  private seen = 0n;
  private readonly proofs = new Map<Endpoint, Shared<bigint, Map<string, Proof | undefined>>>();
  /** The newest attempt to prove the log, which all backlogs at that height share. */
  private lastLog: { height: bigint; proved: Promise<ProvedLog> } | undefined;

  constructor(
    private readonly pool: Pool,
    private readonly watcher: Watcher,
    private readonly light: Light | undefined,
  ) {
    this.lag = light ? 1n : 0n;
    for (const endpoint of pool.sources) {
      const request = async (height: bigint, ids: string[]) => {
        const asked = Date.now();
        const proofs = await endpoint.source.prove(pool.scope, height, ids).finally(() => endpoint.took(Date.now() - asked));
        return new Map(ids.map((id, i) => [id, proofs[i]]));
      };
      this.proofs.set(endpoint, new Shared(pool.scope, request));
    }
  }

  /** Proves a stream's cell on the source that is furthest ahead: at its tip, or `rather` at a height a little before, if it can. */
  head(scope: Scope, { id, rather = 0n, ...read }: Patience & { id: string; rather?: bigint }): Promise<StreamSnapshot> {
    return this.newest(scope, { ...read, ids: [id] }, async (scope, endpoint, height) => {
      const early = rather >= this.lowest && rather < height && height - rather <= longestStep;
      return (early && (await this.at(scope, endpoint, rather, id).catch(unlessMissing))) || this.at(scope, endpoint, height, id);
    });
  }

  /** Proves some streams, and all that have a prefix, at one height. Those that do not exist have no cell. */
  all(scope: Scope, read: HeadRead, ids: string[], prefix: string | undefined): Promise<Proved & { cells: Map<string, Cell> }> {
    const onFailure: OnFailure = (error, waited) => {
      if (read.patience < Infinity && this.pool.sources.every((endpoint) => error.denials.get(endpoint) instanceof Unable)) throw error;
      return read.onFailure?.(error, waited);
    };
    return this.newest(scope, { ...read, onFailure }, async (scope, endpoint, height) => {
      const { header, cells } = await this.cellsAt(scope, endpoint, height, ids);
      const checkKey = (key: string, proof: Proof) => check(header, `the list after ${quote(key)}`, streamKey(key), proof);
      if (prefix !== undefined) for (const [id, cell] of await proveList(scope, endpoint.source, height, prefix, checkKey)) cells.set(id, cell);
      return { height, header, cells };
    });
  }

  /** The lowest height whose state can be proved. */
  private get lowest(): bigint {
    return max(firstProvableHeight, (this.light?.root.height ?? 0n) - 1n);
  }

  /** Chooses a source and its newest height that will do, and reads there. */
  private async newest<T>(scope: Scope, read: HeadRead, at: (scope: Scope, endpoint: Endpoint, height: bigint) => Promise<T>): Promise<T> {
    const { pool } = this;
    const reports = new Map<Endpoint, Report>();
    const progress = { announced: read.announced, wanted: 0n, waiting: false };
    // Each source may raise the wanted height once, so that a busy stream is not chased for ever.
    // This holds the height of the streams' last change, as each then reported it.
    const consulted = new Map<Endpoint, bigint>();
    let early: FromTheFuture | undefined;
    const survey: Op<unknown> = async (endpoint, scope) => reports.set(endpoint, await this.watcher.ask(scope, endpoint, read.ids));
    const prove: Op<T> = async (endpoint, scope) => {
      if (!reports.has(endpoint) && !progress.announced) await survey(endpoint, scope);
      const tip = await this.currentTip(scope, endpoint);
      if (!consulted.has(endpoint)) {
        const wanted = wantedHeight(tip, read, reports.values());
        // The source's claim is checked before the read waits on it. A header that is only ahead of the clock bears it out.
        if (tip <= wanted) await this.light?.header(scope, endpoint, tip).catch((error: unknown) => (early = onlyEarly(error)));
        this.checkReached(read, tip);
        progress.wanted = max(progress.wanted, wanted);
        const changed = changeHeights(read, reports.get(endpoint)).filter((height) => height <= tip);
        consulted.set(endpoint, changed.reduce(max, 0n));
      }
      progress.waiting = tip - this.lag < progress.wanted;
      if (progress.waiting) throw early ?? new Missing(`it is at height ${tip}`);
      try {
        return await at(scope, endpoint, tip - this.lag);
      } catch (error) {
        // This machine's clock is slow, so the newest header that it accepts must do.
        if (!this.light) throw error;
        const height = (await scope.race(this.light.newestAcceptable(endpoint, onlyEarly(error)))) - this.lag;
        if (height < max(progress.wanted, consulted.get(endpoint) ?? 0n)) throw error;
        return at(scope, endpoint, height);
      }
    };
    const attempt = async () => {
      this.light?.checkNoConflict();
      progress.waiting = false;
      if (!progress.announced) await pool.each(scope, pool.sources, survey);
      return pool.any(scope, prove).finally(() => (progress.announced = false));
    };
    try {
      return await pool.retry(scope, read.patience, attempt, read.onFailure);
    } catch (error) {
      if (!progress.waiting || early || !(error instanceof NoAnswer)) throw error;
      throw new UnavailableError(
        `the chain has stopped, or the sources have: block ${progress.wanted} can only be verified by the next header, ` +
          `which has not come in ${read.patience} ms (${error.reasons})`,
      );
    }
  }

  /** Returns the source's height, unless that is behind what the client has seen: reads never go backward. */
  private async currentTip(scope: Scope, endpoint: Endpoint): Promise<bigint> {
    const { light } = this;
    const seen = light?.height ?? this.seen;
    // Another read may have moved on since this source last reported.
    const tip = endpoint.height >= seen ? endpoint.height : await ping(endpoint, scope);
    if (tip >= seen) return tip;
    if (light) await scope.race(light.checkBehind(endpoint, tip));
    throw new Missing(`it is at height ${tip}, behind the trusted height ${seen}`);
  }

  private checkReached({ through = 0n }: HeadRead, tip: bigint): void {
    if (through > tip && !this.pool.sources.some((other) => other.healthy && other.height >= through)) throw new FutureHeightError(through, tip);
  }

  private async at(scope: Scope, endpoint: Endpoint, height: bigint, id: string): Promise<StreamSnapshot> {
    const { header, cells } = await this.cellsAt(scope, endpoint, height, [id]);
    return { height, header, cell: cells.get(id) };
  }

  private async cellsAt(scope: Scope, endpoint: Endpoint, height: bigint, ids: string[]) {
    // The proofs come first, since a node may keep only a few versions.
    const proofs = await this.proofs.get(endpoint)?.ask(scope, height, ids);
    const header = await this.light?.header(scope, endpoint, height + 1n);
    const cells = new Map<string, Cell>();
    for (const id of ids) {
      const proof = proofs?.get(id);
      if (!proof) throw new Error(`it sent no proof of ${id}`);
      check(header, id, streamKey(id), proof);
      const cell = decodeCell(id, proof.value);
      if (cell) cells.set(id, cell);
    }
    this.seen = max(this.seen, height);
    return { header, cells };
  }

  /** Tries once to prove the log in a state. A chain of format 1 has none. */
  log(scope: Scope, { height, header }: Proved): Promise<ProvedLog> {
    if (this.lastLog?.height !== height) {
      const proved = this.pool.any(this.pool.scope, async ({ source }, scope) => {
        const proof = await source.proveLog(scope, height);
        check(header, "the log", logKey, proof);
        return { proof, log: proof.value.length > 0 ? decodeLog(proof.value) : undefined };
      });
      this.lastLog = { height, proved };
      proved.catch(() => (this.lastLog = undefined));
    }
    return scope.race(this.lastLog.proved);
  }

  /** Tries once to prove a stream at an old height, which takes a source that has that version and a trusted header below it. */
  async past(scope: Scope, id: string, height: bigint): Promise<StreamSnapshot | undefined> {
    if (height < this.lowest) return undefined;
    try {
      return await this.pool.any(scope, (endpoint) => this.at(scope, endpoint, height, id));
    } catch {
      scope.check();
      this.light?.checkNoConflict();
      return undefined; // the caller has another way
    }
  }
}

/** Throws a lie unless a proof holds under the header, if there is one. */
function check(block: Block | undefined, name: string, key: Uint8Array, proof: Proof): void {
  if (!block) return;
  judge(`its proof of ${name} does not hold under the header at height ${block.height}`, () => checkProof(block.header.appHash, key, proof), () => ProofOps.encode(proof).finish());
}

/**
 * Returns the lowest height whose state satisfies a read from a source at `tip`, going by all the
 * reports, since that source's may hide a change. A false report costs at most two blocks.
 */
function wantedHeight(tip: bigint, read: HeadRead, reports: Iterable<Report>): bigint {
  let wanted = max(read.through ?? 0n, firstProvableHeight);
  for (const report of reports) {
    wanted = changeHeights(read, report).filter((height) => height >= tip && height <= min(report.height, tip + 1n)).reduce(max, wanted);
  }
  return wanted;
}

/** Returns the heights of the reported changes that a read has to include. */
function changeHeights({ committed, ids }: HeadRead, report: Report | undefined): bigint[] {
  return committed ? ids.map((id) => report?.changes.get(id)?.height ?? 0n) : [];
}

function onlyEarly(error: unknown): FromTheFuture {
  if (error instanceof FromTheFuture) return error;
  throw error;
}
