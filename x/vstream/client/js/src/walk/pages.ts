import { equal } from "../bytes.js";
import type { Cell } from "../cell.js";
import { min } from "../integers.js";
import { ignore } from "../scope.js";
import { Lie, type Link, Missing, unlessMissing } from "../source/source.js";
import type { Share } from "./budget.js";
import type { Paths, ProvedEntry } from "./paths.js";

/** How many times its bytes three decoded pages may take. */
const pageFootprint = 64;

/**
 * Yields the cells of one stream from the one that holds after+1 through the end's entry, oldest
 * first. Each page is proved by a path of its own, so it is delivered at once, while the next are
 * fetched. It stops early where there is no path.
 *
 * Pages end at multiples of a power of two that suits cells like the last, or at first the head.
 * So all readers, Go's too, ask for the same ones, and a cache can answer.
 */
export async function* pages(paths: Paths, end: Link, after: bigint, head: Cell, share: Share): AsyncGenerator<Cell[], void> {
  const backlog = end.sequence - after;
  let ahead: [bigint, Promise<Cell[] | undefined>][] = [];
  for (let like = [head], asked = after, depth = 1; after < end.sequence; depth = 3) {
    const values = like.flatMap((cell) => cell.values);
    const size = values.reduce((sum, value) => sum + value.length + 1, 112 * like.length);
    const common = size > like.length * (32 << 10) ? 1 << 20 : 256 << 10;
    const bytes = Math.ceil(Math.min(common, share.limit() / pageFootprint));
    const span = 1n << BigInt(31 - Math.clz32(Math.max(1, values.length * Math.min(bytes / size, 1024 / like.length))));
    share.hold(bytes * pageFootprint);
    if (!ahead[0] || ahead[0][0] > after + 1n) [ahead, asked] = [[], after]; // the last page fell short of its range
    while (ahead.length < depth && asked < end.sequence) {
      const [first, start] = [asked + 1n, asked - (asked % span) + 1n];
      // The page's own start may be far before a short backlog, or pruned, or a fork's inheritance.
      const starts = bytes < common ? [] : (first - start) / 8n > backlog ? [first] : new Set([start, first]);
      asked = min(start + span - 1n, end.sequence);
      const cells = page(paths, end.stream, starts, first, asked, 2 * bytes);
      cells.catch(ignore); // the loop may end without it
      ahead.push([first, cells]);
    }
    const cells = await ahead.shift()?.[1];
    if (!cells) return;
    like = cells;
    const news = cells.filter((cell) => cell.sequence > after && cell.first <= end.sequence).map((cell) => cell.cut(min(cell.sequence, end.sequence)));
    if (news.length === 0) continue;
    after = (news.at(-1) as Cell).sequence;
    yield news;
  }
}

/**
 * Returns verified cells from the one that holds `first`, or from before it, toward `last`. A cache's
 * may be from before a chain was reset, so only the server's own answer can be a lie.
 */
function page(paths: Paths, stream: string, starts: Iterable<bigint>, first: bigint, last: bigint, bytes: number): Promise<Cell[] | undefined> {
  return paths.ask(async (server, scope) => {
    for (const start of starts) {
      const cells = await server.cachedPage(scope, stream, start, last, bytes);
      if (!cells.some((cell) => cell.holds(first))) continue;
      const { sequence } = cells.at(-1) as Cell;
      const path = await server.path(scope, stream, sequence, paths.log.size).catch(unlessMissing);
      if (path && !falseCell(cells, paths.check(path, stream, (entry) => entry.sequence >= sequence))) return cells;
      break;
    }
    const { cells, path } = await server.page(scope, stream, first, last, bytes, paths.log.size);
    const cell = falseCell(cells, paths.check(path, stream));
    if (cell) throw new Lie(`its cell of ${stream} at sequence ${cell.sequence} is not what the proved history has`, cell.encode());
    if (!cells[0]?.holds(first)) throw new Missing(`it did not send sequence ${first} of ${stream}`);
    return cells;
  });
}

/** Returns the last cell that does not lead up to a proved entry. */
function falseCell(cells: Cell[], { sequence, digest }: ProvedEntry): Cell | undefined {
  for (const cell of [...cells].reverse()) {
    if (cell.sequence !== sequence || !equal(cell.digest, digest)) return cell;
    sequence = cell.first - 1n;
    digest = cell.digestAt(sequence);
  }
  return undefined;
}
