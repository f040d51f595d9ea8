import { equal } from "../bytes.js";
import type { Cell } from "../cell.js";
import { min } from "../integers.js";
import { ignore } from "../scope.js";
import { Lie, type Link, Missing } from "../source/source.js";
import type { Share } from "./budget.js";
import type { Paths } from "./paths.js";

/** Makes the first entry cost the same behind any backlog. */
const firstPageBytes = 32 << 10;
/** How many times its bytes two decoded pages may take. */
const pageFootprint = 64;

/**
 * Yields the cells of one stream from the one that holds after+1 through the end's entry, oldest
 * first. Each page is proved by a path of its own, so it is delivered at once, while the next is
 * fetched. It stops early where there is no path.
 */
export async function* pages(paths: Paths, end: Link, after: bigint, share: Share): AsyncGenerator<Cell[], void> {
  let bytes = firstPageBytes / 4;
  const fetch = (first: bigint) => {
    bytes = Math.ceil(Math.min(4 * bytes, share.limit() / pageFootprint, 1 << 20));
    share.hold(bytes * pageFootprint);
    return page(paths, end, first, bytes);
  };
  for (let cells = await fetch(after + 1n); cells; ) {
    const { sequence } = cells.at(-1) as Cell;
    const next = sequence < end.sequence ? fetch(sequence + 1n) : undefined;
    next?.catch(ignore); // the loop may end without it
    yield cells;
    cells = await next;
  }
}

/** Returns verified cells from the one that holds `first` toward the end's entry. */
function page(paths: Paths, { stream, sequence: last }: Link, first: bigint, bytes: number): Promise<Cell[] | undefined> {
  return paths.ask(async (server, scope) => {
    const { cells, path } = await server.page(scope, stream, first, last, bytes, paths.log.size);
    let { sequence, digest } = paths.check(path, stream);
    for (const cell of [...cells].reverse()) {
      if (cell.sequence !== sequence || !equal(cell.digest, digest)) {
        throw new Lie(`its cell of ${stream} at sequence ${cell.sequence} is not what the proved history has at ${sequence}`, cell.encode());
      }
      sequence = cell.first - 1n;
      digest = cell.digestAt(sequence);
    }
    if (!cells[0]?.holds(first)) throw new Missing(`it did not send sequence ${first} of ${stream}`);
    return cells.filter((cell) => cell.first <= last).map((cell) => cell.cut(min(cell.sequence, last)));
  });
}
