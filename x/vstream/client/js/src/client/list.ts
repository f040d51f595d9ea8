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
const pageSize = 1000;
/** How many keys are proved at once, which bounds what is held before it is checked. */
const roundSize = 100;

interface Found {
  id: string;
  value: Uint8Array;
}

export class ListTooLong extends BadRequestError {}

/** Throws a lie unless a proof of a key holds. */
type Check = (key: string, proof: Proof) => void;

/** Returns the cells under a prefix after a block, in order of ID. The journal is left out. */
export async function proveList(scope: Scope, source: Source, height: bigint, prefix: string, check: Check): Promise<Map<string, Cell>> {
  const cells = new Map<string, Cell>();
  const ahead = new Map<string, Found | undefined>();
  const guesses = new Guesses(source, prefix);
  for (let key = prefix, size = 0; ; ) {
    if (!ahead.has(key)) {
      const keys = [key, ...(key === prefix ? [] : await guesses.after(scope, key))];
      if (keys.length > 1) ahead.clear(); // what is left was guessed wrongly
      for (const [i, proof] of (await source.prove(scope, height, keys, true)).entries()) {
        const asked = keys[i] as string;
        check(asked, proof);
        ahead.set(asked, judge("its list is malformed", () => streamAt(asked, proof)));
      }
    }
    const found = ahead.get(key);
    ahead.delete(key);
    if (!found?.id.startsWith(prefix)) return cells;
    if (found.id !== journalId) cells.set(found.id, decodeCell(found.id, found.value) as Cell);
    if (cells.size > maxListed || (size += found.value.length) > maxListBytes) {
      throw new ListTooLong(`the list of "${prefix}" has more than ${maxListed} streams or 1 GiB; use a longer prefix`);
    }
    key = found.id + "\0";
  }
}

/** Returns the first stream at or after a key, going by that key's proof. */
function streamAt(key: string, proof: Proof): Found | undefined {
  const entry = proof.value.length > 0 ? { key: streamKey(key), value: proof.value } : nextEntry(proof);
  if (entry?.key[0] !== streamKey("")[0] || !entry) return undefined;
  const id = fromUtf8(entry.key.subarray(1)) ?? "";
  // Only without verification can this fail.
  if (idFault(id) !== undefined || id < key || entry.value.length === 0) throw new Error("it names no next stream");
  return { id, value: entry.value.slice() }; // a view would keep the whole reply alive
}

/** Takes keys from a source's unproved listing, so that their proofs go in batches. A wrong guess only costs a proof, and a missing one a request. */
class Guesses {
  private page: string | undefined = "";
  private keys: string[] = [];
  private last = "";

  constructor(
    private readonly source: Source,
    private readonly prefix: string,
  ) {}

  /** Returns the next round's keys, once the list has passed all earlier guesses. */
  async after(scope: Scope, key: string): Promise<string[]> {
    if (key < this.last) return [];
    if (this.keys.length === 0 && this.page !== undefined) {
      const { heads, next } = await this.source.list(scope, this.prefix, this.page, pageSize).catch(() => ({ heads: [], next: "" }));
      this.keys = heads.slice(0, pageSize).flatMap(({ id }) => (idFault(id) === undefined ? id + "\0" : []));
      this.page = next || undefined;
    }
    this.keys = this.keys.filter((guess) => guess > key);
    const round = this.keys.splice(0, roundSize - 1);
    this.last = round.at(-1) ?? key;
    return round;
  }
}
