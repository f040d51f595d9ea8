import { equal } from "../bytes.js";
import { journalId } from "../id.js";
import type { Link } from "../source/source.js";
import type { Paths } from "./paths.js";

/** The streams whose keys held a history, the newest first, each with the last entry that it contributed. */
export type Lineage = Link[];

/** Returns the part that has a sequence, which must not be beyond the newest. */
export const holderOf = (lineage: Lineage, sequence: bigint): Link => lineage.findLast((end) => end.sequence >= sequence) as Link;

/**
 * Follows the forks from a trusted entry down to a sequence, for as far as the servers can prove
 * them. An ancestor counts only once its own path shows the digest that its child started from.
 * They then have one history up to there, though either may have copied the other.
 */
export async function lineageOf(paths: Paths, newest: Link, sequence: bigint): Promise<Lineage> {
  let lineage = [newest];
  for (let end = newest; end.stream !== journalId; end = lineage.at(-1) as Link) {
    const ancestors = await paths.ask(async (server, scope) => {
      let child = end;
      return (await server.ancestry(scope, end.stream, sequence, paths.log.size)).map((branch) => {
        const first = paths.check(branch.first, child.stream, (entry) => entry.sequence <= child.sequence && entry.sequence > sequence);
        const inherited = paths.check(
          branch.inherited,
          branch.inherited?.stream ?? "",
          (entry) => entry.stream !== first.stream && entry.sequence === first.sequence - 1n && equal(entry.digest, first.prior),
        );
        return (child = paths.linkTo(inherited));
      });
    });
    if (!ancestors?.length) break;
    lineage = lineage.concat(ancestors);
  }
  return lineage;
}
