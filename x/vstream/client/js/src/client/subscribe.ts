// A subscription follows the journal like any other stream. Each verified journal entry
// commits to all that its block flushed, so a source can neither add nor withhold an entry.
import { type Cell, entriesOf } from "../cell.js";
import { type Cursor, cursorOf } from "../cursor.js";
import { GapError } from "../errors.js";
import type { Matcher } from "../filter/matcher.js";
import { journalId } from "../id.js";
import type { Match, SubscribeOptions } from "../options.js";
import { periodOf } from "../period.js";
import type { Scope } from "../scope.js";
import { type Link, linkTo } from "../source/source.js";
import { Flushes, marksImport } from "./flushes.js";
import { follow, type Reporter } from "./follow.js";
import { pathsAt } from "./forward.js";
import type { StreamSnapshot } from "./prover.js";
import type { Read, Reader } from "./reader.js";
import { Bisection } from "./seek.js";
import { Since } from "./since.js";
import { stepsFrom } from "./steps.js";
import { SubscriptionPlace } from "./subscription-place.js";

/** A start that is more blocks behind is looked up before the walk to it. */
const longWalk = 1000n;

export async function* subscribe(
  reader: Reader,
  scope: Scope,
  matcher: Matcher,
  fromHeight: bigint | undefined,
  { after, cursors, onCheckpoint, onGap, ...between }: SubscribeOptions,
  reporter: Reporter,
): AsyncGenerator<Match, void> {
  const { pool, prover, light } = reader;
  const period = periodOf(between);
  const read = { reader, scope, id: journalId, onFailure: reporter.onFailure };
  const flushes = new Flushes(reader, scope, matcher, reporter, onGap);
  const saved = (await cursors?.load(journalId)) ?? after;
  let place: SubscriptionPlace;
  if (saved) {
    place = SubscriptionPlace.resume(saved, matcher.fingerprint, pool.chainId);
  } else if (fromHeight === undefined && period.since !== undefined) {
    place = new SubscriptionPlace(matcher.fingerprint, { stream: journalId, sequence: 0n, chainId: pool.chainId }, 0n);
  } else {
    const snapshot = await prover.head(scope, { id: journalId, patience: Infinity, onFailure: reporter.onFailure });
    const start = fromHeight ?? snapshot.height + (light ? 2n : 1n);
    place = new SubscriptionPlace(matcher.fingerprint, await cursorBefore(read, snapshot, start, onGap), start);
  }

  let complete = -1n;
  const checkpoint = async (height: bigint) => {
    if (height <= complete) return;
    complete = height;
    await cursors?.save(place.cursor);
    await onCheckpoint?.(height, place.cursor);
  };
  const skip = (gap: GapError) => {
    flushes.reportGap();
    onGap?.(gap);
    place.moveTo({ stream: journalId, sequence: gap.last, chainId: pool.chainId });
  };
  if (!saved) await checkpoint(place.fromHeight - 1n);

  const journal = new Since(read, { onGap: onGap && skip, onPassed: (cursor) => place.moveTo(cursor) }, period, { ...place.journal });
  for await (const snapshot of follow(reader, scope, journalId, reporter, { until: period.until })) {
    for await (const entry of journal.catchUp(snapshot)) {
      if (marksImport(entry)) complete = -1n; // heights may repeat
      if (marksImport(entry) || entry.height >= place.fromHeight) place.fromHeight = 0n;
      const published = !marksImport(entry) && place.fromHeight === 0n && (await flushes.read(entry));
      if (published) {
        await checkpoint(entry.height - 1n);
        for (const each of published) {
          const filters = place.isPast(each) ? [] : matcher.match(each.stream, each.kind, each.value);
          if (filters.length === 0) continue;
          place.pass(each);
          yield { ...each, filters, cursor: place.cursor };
          await cursors?.save(place.cursor);
        }
      }
      place.moveTo(cursorOf(entry, pool.chainId));
    }
    flushes.reportGap();
    if (journal.ended) return;
    if ((snapshot.cell?.sequence ?? 0n) >= place.journal.sequence) await checkpoint(snapshot.height);
  }
}

/** Returns a trusted place in the journal from which a block is close behind. */
async function near(read: Read, snapshot: StreamSnapshot, height: bigint): Promise<Cell | Link | undefined> {
  const head = snapshot.cell;
  if (!head || snapshot.height - height <= longWalk) return head;
  const past = await read.reader.prover.past(read.scope, journalId, height - 1n);
  if (past) return past.cell;
  const paths = await pathsAt(read, snapshot);
  if (!paths) return head;
  const lastImport = paths.log.imports.at(-1) ?? 0n;
  const [, high] = await new Bisection(paths, [linkTo(journalId, head)]).around(undefined, (entry) => entry.sequence <= lastImport || entry.height < height);
  return high ? paths.linkTo(high) : head;
}

/** Goes back through the verified journal to the entry on the far side of a start. No source has a say in where that is. */
async function cursorBefore(read: Read, snapshot: StreamSnapshot, height: bigint, onGap: SubscribeOptions["onGap"]): Promise<Cursor> {
  const { chainId } = read.reader.pool;
  const from = await near(read, snapshot, height);
  try {
    for await (const { cell } of from ? stepsFrom(read, from, 0n, Infinity) : []) {
      const before = entriesOf(journalId, cell).findLast((entry) => entry.height < height || marksImport(entry));
      if (before) return cursorOf(before, chainId);
    }
  } catch (error) {
    if (!(error instanceof GapError) || !onGap) throw error;
    onGap(error);
    return { stream: journalId, sequence: error.last, chainId };
  }
  return { stream: journalId, sequence: 0n, chainId };
}
