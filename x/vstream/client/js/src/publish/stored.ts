// Compares writes with what the chain has.
import { sha256 } from "@noble/hashes/sha2.js";
import { equal } from "../bytes.js";
import { type Cell, kinds } from "../cell.js";
import type { Kind } from "../entry.js";
import type { Scope } from "../scope.js";
import { NoAnswer } from "../source/pool.js";
import type { Chain } from "./chain.js";
import type { Group, Item, Stored, Stream } from "./writes.js";

function fingerprint(kind: Kind, value: Uint8Array): bigint {
  const hash = sha256(value);
  return new DataView(hash.buffer, hash.byteOffset).getBigUint64(0) + BigInt(kinds.indexOf(kind));
}

export function matches(item: Item, stored: Stored | undefined): boolean {
  return stored?.fingerprint === fingerprint(item.kind, item.value);
}

/** Reads the entries that a stream has at a height, from its newest down to a sequence, one query to a cell. */
export class Tail {
  readonly entries = new Map<bigint, Stored>();
  /** The oldest that has been read. */
  oldest: Cell | undefined;

  constructor(
    readonly stream: Stream,
    readonly first: bigint,
    readonly height: bigint,
  ) {}

  /** Stops early at entries that were inherited or imported. After an error it goes on where it was. */
  async read(scope: Scope, chain: Chain): Promise<this> {
    const { id } = this.stream;
    for (let newer = this.oldest; !newer || (newer.first > this.first && newer.prior?.stream === id && !newer.imported && newer.height > 1n); newer = this.oldest) {
      const height = newer ? newer.height - 1n : this.height;
      const [cell] = await chain.ask(scope, (node, scope) => node.cells(scope, [id], height));
      if (newer?.prior && !(cell && equal(cell.digest, newer.prior.digest))) throw new NoAnswer(`no node has ${id} at height ${height}`, new Map());
      if (!cell) break;
      for (const [i, value] of cell.values.entries()) {
        const sequence = cell.first + BigInt(i);
        if (sequence >= this.first) this.entries.set(sequence, { fingerprint: fingerprint(sequence === cell.sequence ? cell.end : "update", value), height: cell.height });
      }
      this.oldest = cell;
    }
    return this;
  }
}

/** Resolves the groups that an earlier run has committed, and returns the others. Those hold back all that follows them in their streams. */
export function skipStored(queue: Group[]): Group[] {
  const blocked = new Set<Stream>();
  return queue.filter((group) => {
    const reached = new Map<Stream, bigint>();
    const results = group.items.flatMap((item) => {
      const { stream } = item;
      if (stream.ahead.size === 0 || blocked.has(stream)) return [];
      const sequence = (reached.get(stream) ?? stream.sequence ?? 0n) + 1n;
      const stored = stream.ahead.get(sequence);
      reached.set(stream, sequence);
      return stored && matches(item, stored) && (item.sequence ?? sequence) === sequence ? [{ stream: stream.id, sequence, height: stored.height, skipped: true }] : [];
    });
    if (results.length < group.items.length) {
      for (const { stream } of group.items) blocked.add(stream);
      return true;
    }
    for (const [i, { stream }] of group.items.entries()) stream.ahead.delete((stream.sequence = results[i]?.sequence ?? 0n));
    group.resolve(results);
    return false;
  });
}
