import { Cell, entriesOf } from "../cell.js";
import type { Entry } from "../entry.js";
import { NotFoundError, UnavailableError } from "../errors.js";
import { max, maxInt64, min } from "../integers.js";
import type { Fork, HistoryOptions } from "../options.js";
import type { Period } from "../period.js";
import { ignore, type Scope } from "../scope.js";
import { type Link, linkTo } from "../source/source.js";
import { type Lineage, lineageOf } from "../walk/lineage.js";
import { serversOf } from "../walk/paths.js";
import { pathsAt } from "./forward.js";
import type { StreamSnapshot } from "./prover.js";
import type { Read, Reader } from "./reader.js";
import { Bisection, type Boundary, seek } from "./seek.js";
import { stepsFrom } from "./steps.js";

interface Start {
  height?: bigint;
  sequence?: bigint;
}

export function existing(id: string, { cell, height }: StreamSnapshot): Cell {
  if (!cell) throw new NotFoundError(`no such stream: ${id} does not exist at height ${height}`);
  return cell;
}

type OnFork = HistoryOptions["onFork"];

export async function* history(read: Read, from: Start, period: Period, onFork: OnFork): AsyncGenerator<Entry, void> {
  const [since, until] = await bounds(read, period);
  // If nothing had reached the period's start, what is published meanwhile may be too early as well.
  if (!since || since.first) yield* entriesBetween(read, from, since?.sequence ?? 0n, until, onFork);
  if (since?.doubt) throw since.doubt;
}

async function* entriesBetween(read: Read, from: Start, after: bigint, until: Boundary | undefined, onFork: OnFork): AsyncGenerator<Entry, void> {
  const { reader, scope, id } = read;
  const newest = min(from.sequence ?? maxInt64, until?.sequence ?? maxInt64);
  const start = ((from.height ?? from.sequence) === undefined && until?.first) || (await provedStart(read, from, onFork));
  // Where the start is newer than asked, the walk skips verified entries up to the boundary, so
  // a source cannot pass off an older cell as the one that was current.
  let boundary = start instanceof Cell && start.imported ? undefined : from.height;
  let newer;
  for await (const step of stepsFrom(read, start, after, reader.settings.timeout)) {
    const { cell } = step;
    if (newer && step.id !== newer.id) onFork?.({ stream: newer.id, parent: step.id, sequence: cell.sequence });
    if (boundary !== undefined && !(await afterBoundary(reader, scope, id, boundary, cell, newer?.cell ?? cell))) boundary = undefined;
    newer = step;
    if (boundary !== undefined || cell.first > newest) continue;
    yield* entriesOf(id, cell.cut(min(newest, cell.sequence)), Number(max(after + 1n - cell.first, 0n))).reverse();
  }
  if (boundary !== undefined && after === 0n) throw new NotFoundError(`${id} has no entry at or before height ${boundary}`);
}

/** Finds both ends of a period, at one height. */
async function bounds(read: Read, { since, until }: Period): Promise<(Boundary | undefined)[]> {
  if ((since ?? until) === undefined) return [];
  const { reader, scope, id } = read;
  const patience = reader.settings.timeout;
  const snapshot = await reader.prover.head(scope, { id, committed: true, patience });
  existing(id, snapshot);
  return Promise.all([since, until].map(async (time) => (time === undefined ? undefined : seek(read, snapshot, time, patience))));
}

/** Returns a proved cell or entry at or after the one to start from, as close to it as it can. */
async function provedStart(read: Read, from: Start, onFork: OnFork): Promise<Cell | Link> {
  const { reader, scope, id } = read;
  const { prover, pool, settings } = reader;
  const { height, sequence } = from;
  const newest = await prover.head(scope, { id, committed: height === undefined, through: height, patience: settings.timeout });
  const tooNew = (cell?: Cell) => height !== undefined && cell !== undefined && !cell.imported && cell.height > height;
  const snapshot = (height && tooNew(newest.cell) && (await prover.past(scope, id, height))) || newest;
  const start = existing(id, snapshot);
  if (sequence === undefined || start.holds(sequence)) return (tooNew(start) && (await startByPath(read, newest, { height }, onFork))) || start;
  if (sequence > start.sequence) throw new NotFoundError(`${id} has no sequence ${sequence}: it is at sequence ${start.sequence}`);

  const located = await pool.any(scope, (endpoint) => endpoint.source.locate(scope, id, sequence)).catch(ignore); // failing that, the walk finds it
  const past = await prover.past(scope, id, min(located ?? 0n, snapshot.height));
  return past?.cell?.holds(sequence) ? past.cell : ((await startByPath(read, newest, from, onFork)) ?? start);
}

/** Unlike a proof at an old height, a path needs neither old state nor an old trust root. It tells of the forks that it leaps over. */
async function startByPath(read: Read, snapshot: StreamSnapshot, { height = maxInt64, sequence }: Start, onFork: OnFork): Promise<Link | undefined> {
  const paths = serversOf(read.reader.pool).length > 0 && (await pathsAt(read, snapshot));
  if (!paths) return undefined;
  const lineage = await lineageOf(paths, linkTo(read.id, existing(read.id, snapshot)), sequence ?? 1n);
  const search = new Bisection(paths, lineage);
  const lastImport = paths.log.imports.at(-1) ?? 0n;
  const entry = sequence ? await search.probe(sequence) : (await search.around(undefined, (each) => each.journalSequence < lastImport || each.height <= height))[1];
  // An imported entry's height is an earlier chain's, which only the walk can tell from this one's.
  if (!entry || (height !== maxInt64 && entry.journalSequence < lastImport)) return undefined;
  for (const fork of forksIn(lineage)) if (fork.sequence >= entry.sequence) onFork?.(fork);
  return paths.linkTo(entry);
}

export async function forks(read: Read): Promise<Fork[]> {
  const { reader, scope, id } = read;
  const snapshot = await reader.prover.head(scope, { id, committed: true, patience: reader.settings.timeout });
  const head = linkTo(id, existing(id, snapshot));
  const paths = await pathsAt(read, snapshot);
  return paths ? forksIn(await lineageOf(paths, head, 1n)) : [];
}

function forksIn(lineage: Lineage): Fork[] {
  return lineage.slice(1).map(({ stream: parent, sequence }, i) => ({ stream: (lineage[i] as Link).stream, parent, sequence }));
}

/**
 * Reports whether a verified cell was published after a height. A cell from before a restart
 * from an export never was, whatever its height; but without a proof its imported flag is only
 * a claim, so heights and times decide.
 */
async function afterBoundary({ light, pool, settings }: Reader, scope: Scope, id: string, height: bigint, cell: Cell, newer: Cell): Promise<boolean> {
  if (cell.height <= height || cell.height > newer.height) return false;
  const root = light?.trusted[0];
  if (!root) return !cell.imported;
  if (cell.height >= root.height && cell.time < root.time) return false;
  if (!cell.imported) return true;
  if (cell.height >= root.height) {
    // An export keeps the genesis time, so the root may be the older.
    const header = await pool.retry(scope, settings.timeout, () => pool.any(scope, (endpoint) => light.header(scope, endpoint, cell.height)));
    return header.time === cell.time;
  }
  throw new UnavailableError(
    `sequence ${cell.sequence} of ${id} is said to be from an earlier chain, which takes a trust root at or below height ${cell.height} to verify`,
  );
}
