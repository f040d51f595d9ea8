import { newestEntry } from "../cell.js";
import type { Entry } from "../entry.js";
import { TrustExpiredError, UnavailableError, VerificationError } from "../errors.js";
import { ignore, type Scope } from "../scope.js";
import type { NoAnswer } from "../source/pool.js";
import type { State, Status } from "../status.js";
import { formatTime, fromTimestamp, toMillis } from "../time.js";
import { ListTooLong } from "./list.js";
import type { Proved, StreamSnapshot } from "./prover.js";
import type { Reader } from "./reader.js";

/** How long sources that work may lack what is needed before a page hears of it. */
const quietWait = 5000;

/** A timer may fire a little before its time by the wall clock. */
const timerSlack = 50;

/** With so many followers, their shared proofs of a skipped block cost less than a request for each one's history. */
const crowd = 32;

const statuses = { update: "live", finish: "finished", fail: "failed" } as const;

export interface Following {
  /** The first state is not one that the sources already know to be outdated, unless the chain has stopped. */
  committed?: boolean;
  /** The follower will fetch any cell that is skipped. */
  lossless?: boolean;
  until?: bigint;
}

/** Keeps one follower's state, and tells of each change. */
export class Reporter {
  private state: State = { status: "loading" };

  constructor(
    private readonly staleAfter: number,
    private readonly listener?: (state: State) => void,
  ) {
    listener?.(this.state);
  }

  isStale({ header }: Proved): boolean {
    return header !== undefined && Date.now() - toMillis(header.time) > this.staleAfter;
  }

  proved(proved: Proved, status: Status): void {
    const { header, height } = proved;
    if ((status === "live" || status === "absent") && this.isStale(proved)) status = "stale";
    this.set(header ? { status, verifiedHeight: height, verifiedTime: formatTime(header.time) } : { status }, true);
  }

  readonly onFailure = (error: NoAnswer, waited: number): void => {
    if (error.denials.size === 0 || waited >= quietWait) this.set({ ...this.state, status: "reconnecting", error });
  };

  stopped(error: unknown): void {
    if (error instanceof VerificationError || error instanceof TrustExpiredError || error instanceof ListTooLong) this.set({ ...this.state, status: "verification-failed", error });
  }

  private set(state: State, always = false): void {
    if (always || state.status !== this.state.status) this.listener?.((this.state = state));
  }
}

/** Yields a stream's state, now and whenever it may have changed, until the stream has ended or the chain has reached the time `until`. */
export async function* follow(reader: Reader, scope: Scope, id: string, reporter: Reporter, { committed, lossless, until }: Following): AsyncGenerator<StreamSnapshot, void> {
  const waiter = reader.watcher.watch(scope, [id]);
  // No change announces the end, so from then on every block is read.
  const end = until === undefined ? Infinity : toMillis(until);
  if (until !== undefined) scope.after(Math.max(end - Date.now(), 0) + timerSlack, () => waiter.askForAudit());
  for (let announced = false; ; committed = false) {
    let snapshot: StreamSnapshot;
    try {
      const patience = committed ? reader.settings.timeout : Infinity;
      const rather = lossless && reader.watcher.followers >= crowd ? waiter.unread : 0n;
      snapshot = await reader.prover.head(scope, { id, committed, announced, rather, patience, onFailure: reporter.onFailure });
    } catch (error) {
      if (!committed || !(error instanceof UnavailableError)) throw error;
      continue;
    }
    yield snapshot;
    reporter.proved(snapshot, snapshot.cell ? statuses[snapshot.cell.end] : "absent");
    if (snapshot.cell && snapshot.cell.end !== "update") return;
    if (until !== undefined && (await reached(reader, scope, snapshot, until))) return;
    announced = await waiter.wait(scope, snapshot.height, () => snapshot.cell?.sequence ?? 0n, reporter.isStale(snapshot) || Date.now() >= end);
  }
}

/** Whether every block after a snapshot is at or after a time. */
async function reached({ pool }: Reader, scope: Scope, { header, height }: StreamSnapshot, time: bigint): Promise<boolean> {
  if (header) return header.time >= time;
  // Verification is off. If this fails, the next state is asked about.
  const unverified = await pool.any(scope, ({ source }) => source.lightBlock(scope, height)).catch(ignore);
  return fromTimestamp(unverified?.signedHeader?.header?.time) >= time;
}

export async function* updates(reader: Reader, scope: Scope, id: string, committed: boolean, reporter: Reporter, after = 0n): AsyncGenerator<Entry, void> {
  for await (const { cell } of follow(reader, scope, id, reporter, { committed })) {
    if (cell && cell.sequence > after) {
      after = cell.sequence;
      yield newestEntry(id, cell);
    }
  }
}
