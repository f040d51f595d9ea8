import { equal, toHex } from "../bytes.js";
import { type Cell, kinds, nextDigest } from "../cell.js";
import type { Entry, Kind } from "../entry.js";
import { idFault } from "../id.js";
import { parseTime } from "../time.js";
import { journalRoot, type Leaf, sortLeaves } from "./leaves.js";
import { checkNothingHidden, type Names, type TreeNode, treeRoot } from "./tree.js";

/** A journal entry's leaves, and what it added to each of the named streams. */
export interface Flush {
  /** All of them, unless there is a tree. */
  leaves: Leaf[];
  tree?: TreeNode[];
  added: Map<string, Added>;
}

export interface Added {
  priorDigest: Uint8Array;
  /** Of the last value. */
  kind: string;
  values: readonly Uint8Array[];
}

/** Returns the part of a cell that a leaf stands for, if the cell has it. */
export function addedBy(leaf: Leaf, whole: Cell | undefined): Added | undefined {
  for (let last = leaf.firstSequence; whole?.holds(last); last++) {
    if (!equal(whole.digestAt(last), leaf.digest)) continue;
    const cell = whole.cut(last);
    return { priorDigest: cell.digestAt(leaf.firstSequence - 1n), kind: cell.end, values: cell.values.slice(Number(leaf.firstSequence - cell.first)) };
  }
  return undefined;
}

/** Returns the entries of the named streams, once they hash to the leaves and the leaves to the journal entry. Otherwise it throws. */
export function verifyFlush(journal: Entry, flush: Flush, names: Names): Entry[] {
  const { tree } = flush;
  const leaves = tree?.flatMap((node) => node.leaf ?? []) ?? sortLeaves(flush.leaves);
  // The fixed lengths of the other fields keep a leaf's encoding unambiguous.
  const wellFormed = leaves.every((leaf) => idFault(leaf.id) === undefined && leaf.digest.length === 32 && BigInt.asUintN(63, leaf.firstSequence) === leaf.firstSequence);
  if (!wellFormed || !equal(tree ? treeRoot(tree) : journalRoot(leaves), journal.value)) {
    throw new Error(`its list of the streams that block ${journal.height} changed does not hash to journal entry ${journal.sequence}`);
  }
  if (tree) checkNothingHidden(tree, names);

  const { height, time } = journal;
  const nanos = parseTime(time);
  return leaves
    .filter((leaf) => names.include(leaf.id))
    .flatMap(({ id, firstSequence, digest }) => {
      const added = flush.added.get(id);
      const mismatch = () => new Error(`its values of ${id} at height ${height} are not those that journal entry ${journal.sequence} commits to`);
      if (added?.priorDigest.length !== 32 || added.values.length === 0 || !kinds.includes(added.kind as Kind)) throw mismatch();
      let running = added.priorDigest;
      const entries = added.values.map((value, i): Entry => {
        const sequence = firstSequence + BigInt(i);
        const kind = i === added.values.length - 1 ? (added.kind as Kind) : "update";
        running = nextDigest(running, sequence, height, nanos, kinds.indexOf(kind), value);
        return { stream: id, sequence, height, time, kind, value: value.slice(), digest: toHex(running) };
      });
      if (!equal(running, digest)) throw mismatch();
      return entries;
    });
}
