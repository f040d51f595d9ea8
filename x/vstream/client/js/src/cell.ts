import { sha256 } from "@noble/hashes/sha2.js";
import { equal, toHex, utf8 } from "./bytes.js";
import type { Entry, Kind } from "./entry.js";
import { type EndState, type Position, StreamCell } from "./gen/vstream/v1/cell.js";
import { idFault } from "./id.js";
import { maxInt64 } from "./integers.js";
import { formatTime, fromTimestamp, toTimestamp } from "./time.js";

/** Bounds any cell that a chain stores: a full one, and the terminal entry that is exempt from the limit. */
export const maxCellBytes = (512 + 64) * 1024 + 4;
export const maxCellValues = 10_000 + 1;

/** The kinds by their number in a cell and in the digest. */
export const kinds: readonly (Kind | undefined)[] = [undefined, "update", "finish", "fail"];

const emptyDigest = new Uint8Array(32);

// The digest's input: the domain, the previous digest, sequence, height, time, kind and the value's hash.
const preimage = new Uint8Array(10 + 32 + 3 * 8 + 1 + 32);
const fields = new DataView(preimage.buffer);
preimage.set(utf8("vstream/v1"));

export function nextDigest(previous: Uint8Array, sequence: bigint, height: bigint, time: bigint, kind: number, value: Uint8Array): Uint8Array {
  return digestOfHash(previous, sequence, height, time, kind, sha256(value));
}

export function digestOfHash(previous: Uint8Array, sequence: bigint, height: bigint, time: bigint, kind: number, valueHash: Uint8Array): Uint8Array {
  preimage.set(previous, 10);
  fields.setBigUint64(42, sequence);
  fields.setBigInt64(50, height);
  fields.setBigInt64(58, time);
  fields.setUint8(66, kind);
  preimage.set(valueHash, 67);
  return sha256(preimage);
}

/**
 * A cell that is well formed, and whose values lead from the prior digest to its own. That
 * shows it to be consistent, not genuine: only a proof, or a digest that links to one, does that.
 */
export class Cell {
  /** The sequence of the first value. */
  readonly first: bigint;
  /** The sequence of the last. */
  readonly sequence: bigint;

  private constructor(
    readonly height: bigint,
    readonly time: bigint,
    readonly end: Kind,
    /** The digest covers only its sequence and digest. */
    readonly prior: Position | undefined,
    /** The digest does not cover this. */
    readonly imported: boolean,
    readonly values: readonly Uint8Array[],
    private readonly digests: readonly Uint8Array[],
  ) {
    this.first = (prior?.sequence ?? 0n) + 1n;
    this.sequence = this.first + BigInt(values.length - 1);
  }

  static decode(raw: Uint8Array): Cell {
    if (raw.length > maxCellBytes) throw new Error(`it has ${raw.length} bytes, and the limit is ${maxCellBytes}`);
    return Cell.from(StreamCell.decode(raw));
  }

  static from({ height, time: stamp, sequence, digest, endState, prior, imported, values }: StreamCell): Cell {
    const time = fromTimestamp(stamp);
    const end = kinds[endState];
    let at = prior?.sequence ?? 0n;
    if (values.length === 0 || values.length > maxCellValues) throw new Error(`it has ${values.length} values`);
    if (height < 1n) throw new Error(`height ${height} is not positive`);
    // Either of these could wrap to the same hashed bytes as a genuine cell's.
    if (BigInt.asIntN(64, time) !== time) throw new Error("its time does not fit 64 bits of Unix nanoseconds");
    if (!end) throw new Error(`end state ${endState} is unknown`);
    if (sequence > maxInt64 || sequence !== at + BigInt(values.length)) {
      throw new Error(`sequence ${sequence} is not prior sequence ${at} plus its ${values.length} values`);
    }
    if (prior && (at === 0n || prior.height < 1n || prior.digest.length !== 32 || idFault(prior.stream) !== undefined)) {
      throw new Error("its prior is malformed");
    }

    let running = prior?.digest ?? emptyDigest;
    const digests = values.map((value) => (running = nextDigest(running, ++at, height, time, at === sequence ? endState : 1, value)));
    if (!equal(running, digest)) throw new Error(`its values give digest ${toHex(running)}, which is not the one it states`);
    return new Cell(height, time, end, prior, imported, values, digests);
  }

  encode(): Uint8Array {
    const { height, sequence, digest, prior, imported } = this;
    const endState = kinds.indexOf(this.end) as EndState;
    return StreamCell.encode({ height, time: toTimestamp(this.time), sequence, digest, endState, prior, imported, values: [...this.values] }).finish();
  }

  get digest(): Uint8Array {
    return this.digestAt(this.sequence);
  }

  /** Returns the digest at a sequence that the cell holds, or at the one before its first. */
  digestAt(sequence: bigint): Uint8Array {
    return this.digests[Number(sequence - this.first)] ?? this.prior?.digest ?? emptyDigest;
  }

  holds(sequence: bigint): boolean {
    return this.first <= sequence && sequence <= this.sequence;
  }

  /** Returns the cell as it stood when a sequence that it holds was its last. */
  cut(sequence: bigint): Cell {
    if (sequence === this.sequence) return this;
    const count = Number(sequence - this.first) + 1;
    return new Cell(this.height, this.time, "update", this.prior, this.imported, this.values.slice(0, count), this.digests.slice(0, count));
  }

  /** Estimates the memory that the cell takes. */
  get footprint(): number {
    return this.values.reduce((size, value) => size + 256 + value.length, 512);
  }
}

/** Returns the entries of a cell from an offset on, oldest first. */
export function entriesOf(stream: string, cell: Cell, from = 0): Entry[] {
  const time = formatTime(cell.time);
  return cell.values.slice(from).map((value, i) => {
    const sequence = cell.first + BigInt(from + i);
    return {
      stream,
      sequence,
      height: cell.height,
      time,
      kind: sequence === cell.sequence ? cell.end : "update",
      value: value.slice(), // a view would keep the whole reply alive, and expose it through .buffer
      digest: toHex(cell.digestAt(sequence)),
    };
  });
}

export function newestEntry(stream: string, cell: Cell): Entry {
  return entriesOf(stream, cell, cell.values.length - 1)[0] as Entry;
}
