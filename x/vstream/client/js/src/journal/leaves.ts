import { concat, utf8 } from "../bytes.js";
import { merkleRoot } from "./merkle.js";

/** What one flush added to one stream. */
export interface Leaf {
  id: string;
  /** Of the first entry flushed. */
  firstSequence: bigint;
  /** Of the last entry flushed. */
  digest: Uint8Array;
}

export function sortLeaves<T extends Leaf>(leaves: readonly T[]): T[] {
  return [...leaves].sort((a, b) => (a.id < b.id ? -1 : Number(a.id > b.id)));
}

/** Returns the journal's value for a flush. The leaves may be in any order, and their IDs must be valid. */
export function journalRoot(leaves: readonly Leaf[]): Uint8Array {
  return merkleRoot(sortLeaves(leaves).map(leafBytes));
}

export function leafBytes({ id, firstSequence, digest }: Leaf): Uint8Array {
  const sequence = new Uint8Array(8);
  new DataView(sequence.buffer).setBigUint64(0, firstSequence);
  return concat(utf8(id), sequence, digest);
}
