import { utf8 } from "../bytes.js";
import type { Value } from "../cosmjs.js";
import { allKinds, type Kind } from "../entry.js";
import { BadRequestError, quote } from "../errors.js";
import { checkId } from "../id.js";
import { type Integer, toInteger } from "../options.js";

/** One value for one stream. */
export interface Write {
  /** The stream's name within the owner's namespace. */
  name: string;
  value: Value;
  /** `finish` ends the stream with this value, and `fail` with this reason. The default is `update`. */
  kind?: Kind;
  /**
   * Where the value belongs. On a stream's first write this resumes: values that the stream has
   * from there on are compared with the writes, and not sent again. By default it is appended.
   */
  sequence?: Integer;
}

/** The first value of a stream that continues from another's history. */
export interface ForkWrite extends Pick<Write, "name" | "value"> {
  /** An ID, in any namespace. */
  parent: string;
  /** The last entry to inherit, in the parent's current cell or just before it. The default is the newest that is not terminal. */
  parentSequence?: Integer;
}

/** A write that is committed, by the node's word. */
export interface Published {
  /** The ID under which readers find it. */
  stream: string;
  sequence: bigint;
  height: bigint;
  /** Whether the stream had it already, from an earlier run. */
  skipped: boolean;
  /** Is missing if it was skipped, or if the nodes give neither blocks nor an index. */
  transaction?: Transaction;
}

export interface Transaction {
  /** In upper-case hex. */
  hash: string;
  /** For all its writes. It is missing if the nodes give no results. */
  gasUsed?: bigint;
}

/** What a publisher knows of one stream. */
export class Stream {
  /** What the stream has reached through the writes that are done. It is unknown until the chain is asked. */
  sequence: bigint | undefined;
  written = false;
  /** Whether a write has ended it, or will. */
  ended = false;
  /** Until its first own commit, an earlier run's last transaction may still arrive. */
  resuming = false;
  /** What the chain has after `sequence`, by sequence. */
  ahead = new Map<bigint, Stored>();
  readonly id: string;

  constructor(
    readonly owner: string,
    readonly name: string,
  ) {
    if (typeof name !== "string") throw new BadRequestError(`a stream's name is ${quote(name)}, and must be a string`);
    checkId((this.id = `${owner}/${name}`));
  }
}

/** An entry that the chain has, small enough for millions to be held. */
export interface Stored {
  fingerprint: bigint;
  height: bigint;
}

/** A checked write. */
export interface Item {
  stream: Stream;
  kind: Kind;
  value: Uint8Array;
  sequence?: bigint;
  fork?: { parent: string; parentSequence: bigint };
}

/** Writes that are committed together or not at all. */
export interface Group {
  items: Item[];
  resolve(results: Published[]): void;
  reject(error: unknown): void;
}

export function itemOf(stream: Stream, { value, kind = "update", sequence }: Write): Item {
  if (!allKinds.includes(kind)) throw new BadRequestError(`kind is ${quote(kind)}, and must be update, finish or fail`);
  if (typeof value !== "string" && !(value instanceof Uint8Array)) throw new BadRequestError("a value must be a string or a Uint8Array; use JSON.stringify for an object");
  if (typeof value === "string" && /\p{Surrogate}/u.test(value)) throw new BadRequestError(`a value for ${stream.name} has half of a surrogate pair, which UTF-8 cannot hold`);
  // The copy lets the caller use its buffer again.
  const bytes = typeof value === "string" ? utf8(value) : new Uint8Array(value);
  return { stream, kind, value: bytes, sequence: sequence === undefined ? undefined : toInteger("sequence", sequence, 1n) };
}
