// Proves every stream under a prefix, and that there is no other. A proof of absence holds the next
// key of the store, and no ID has a zero byte. So the absence of an ID with one added names the next stream.
import { fromUtf8 } from "../bytes.js";
import type { Cell } from "../cell.js";
import { BadRequestError } from "../errors.js";
import { idFault, journalId, streamKey } from "../id.js";
import type { Scope } from "../scope.js";
import { decodeCell, judge, type Proof, type Source } from "../source/source.js";
import { nextEntry } from "../verify/proof.js";

const maxListed = 100_000;
const maxListBytes = 2 ** 30;
/** How many streams are proved in one round. */
const roundSize = 500;

export class ListTooLong extends BadRequestError {}

/** Throws a lie unless a proof of a key holds. */
type Check = (key: string, proof: Proof) => void;

/** Returns the cells under a prefix after a block, in order of ID. The journal is left out. */
export async function proveList(scope: Scope, source: Source, height: bigint, prefix: string, check: Check): Promise<Map<string, Cell>> {
  const cells = new Map<string, Cell>();
  const proofs = new Map<string, Proof | undefined>();
  const guesses = new Guesses(source, prefix);
  for (let key = prefix, size = 0; ; ) {
    if (!proofs.has(key)) {
      const keys = [key, ...(key === prefix ? [] : await guesses.after(scope, key))];
      for (const [i, proof] of (await source.prove(scope, height, keys, true)).entries()) proofs.set(keys[i] as string, proof);
    }
    const proof = proofs.get(key) as Proof;
    proofs.delete(key);
    check(key, proof);

    const found = judge("its list is malformed", () => streamAt(key, proof));
    if (!found?.id.startsWith(prefix)) return cells;
    // A copy, since a view would keep the whole proof alive.
    if (found.id !== journalId) cells.set(found.id, decodeCell(found.id, found.value.slice()) as Cell);
    if (cells.size > maxListed || (size += found.value.length) > maxListBytes) {
      throw new ListTooLong(`the list of "${prefix}" has more than ${maxListed} streams or 1 GiB; use a longer prefix`);
    }
    key = found.id + "\0";
  }
}

/** Returns the first stream at or after a key, going by that key's proof. */
function streamAt(key: string, proof: Proof): { id: string; value: Uint8Array } | undefined {
  const entry = proof.value.length > 0 ? { key: streamKey(key), value: proof.value } : nextEntry(proof);
  if (entry?.key[0] !== streamKey("")[0] || !entry) return undefined;
  const id = fromUtf8(entry.key.subarray(1)) ?? "";
  // Only without verification can this fail.
  if (idFault(id) !== undefined || id < key || entry.value.length === 0) throw new Error("it names no next stream");
  return { id, value: entry.value };
}

/** Takes keys from a source's unproved listing, so that their proofs go in batches. A wrong guess only costs a proof, and a missing one a request. */
class Guesses {
  private page: string | undefined = "";
  private last = "";

  constructor(
    private readonly source: Source,
    private readonly prefix: string,
  ) {}

  /** Returns the next page's keys, once the list has passed all earlier guesses. */
  async after(scope: Scope, key: string): Promise<string[]> {
    if (this.page === undefined || key < this.last) return [];
    const { heads, next } = await this.source.list(scope, this.prefix, this.page, roundSize).catch(() => ({ heads: [], next: "" }));
    const keys = heads.slice(0, roundSize).flatMap(({ id }) => (idFault(id) === undefined && id > key ? id + "\0" : []));
    [this.page, this.last] = [next || undefined, keys.at(-1) ?? key];
    return keys;
  }
}
