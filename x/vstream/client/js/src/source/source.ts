// Sources fetch cells, proofs and headers. They trust nothing and verify nothing: every
// effect of the reader passes through Source, and its callers check what comes back.
import { equal } from "../bytes.js";
import { describe } from "../errors.js";
import type { LightBlock } from "../gen/tendermint/types/types.js";
import { StreamCell, type StreamHead } from "../gen/vstream/v1/cell.js";
import type { Scope } from "../scope.js";
import type { Validators } from "../verify/block.js";
import { Cell } from "../verify/cell.js";
import type { Leaf } from "../verify/journal.js";
import type { Proof } from "../verify/proof.js";

/**
 * A node or a stream server. Its methods throw Missing for what it does not have, a Lie for
 * what no honest source sends, and any other error for a failure.
 */
export interface Source {
  readonly name: string;
  chainId(scope: Scope): Promise<string>;
  /** Reports where the streams stand at the source's newest height. Unless `fresh`, a cache may answer. */
  heads(scope: Scope, ids: string[], fresh: boolean): Promise<Report>;
  /** Reports each new block until the scope ends or the connection fails. It may miss some. */
  watch(scope: Scope, each: (report: Report) => void): Promise<void>;
  /** May reuse `known` if that is the header's set. */
  lightBlock(scope: Scope, height: bigint, known?: Validators): Promise<LightBlock>;
  /** Returns one proof for each stream, in order. */
  prove(scope: Scope, height: bigint, ids: string[]): Promise<Proof[]>;
  /**
   * Yields, in batches, the cell that holds the link's sequence and then each before it under
   * the same key, down to the one that holds after+1. It reads about `readAhead` bytes ahead,
   * may stop early, and holds no connection between batches.
   */
  older(scope: Scope, link: Link, after: bigint, readAhead: number): AsyncGenerator<Cell[], void>;
  /** Returns a height at which the stream's cell held the sequence. */
  locate(scope: Scope, id: string, sequence: bigint): Promise<bigint>;
  /** Lists heads in order of ID. `page` is empty, or the `next` of the page before. */
  list(scope: Scope, prefix: string, page: string, limit: number): Promise<{ heads: StreamHead[]; next: string }>;
  /** Returns a feed of the named streams, which may hold a connection until the scope ends. */
  feed(scope: Scope, names: Names): Feed;
}

/** The streams that a subscription may match. */
export interface Names {
  filters: { streams: string[]; prefixes: string[] }[];
  include(id: string): boolean;
}

/** Fetches what stands behind a journal entry. It is quickest when asked for one entry after another. */
export type Feed = (entry: { sequence: bigint; height: bigint }) => Promise<Flush>;

/** All of a journal entry's leaves, and what it added to each of the named streams. */
export interface Flush {
  leaves: Leaf[];
  added: Map<string, Added>;
}

export interface Added {
  priorDigest: Uint8Array;
  /** Of the last value. */
  kind: string;
  values: readonly Uint8Array[];
}

/** A source's word on a height. It only says where to look. */
export interface Report {
  /** The source has this height's header and state. */
  height: bigint;
  changes: Map<string, Change>;
}

/** The last publication to a stream. */
export interface Change {
  height: bigint;
  sequence: bigint;
}

/** Names a wanted entry. All but the sequence and the digest are hints. */
export interface Link {
  stream: string;
  sequence: bigint;
  digest: Uint8Array;
  /** Of the entry; 0 if unknown. */
  height: bigint;
  /** Of the entry after it; 0 if unknown. */
  nextHeight: bigint;
}

/** Returns the link to the entry before a cell. Its sequence is 0 if there is none. */
export function linkBefore(cell: Cell): Link {
  const sequence = cell.first - 1n;
  return { stream: cell.prior?.stream ?? "", sequence, digest: cell.digestAt(sequence), height: cell.prior?.height ?? 0n, nextHeight: cell.height };
}

/** An honest "I don't have it". */
export class Missing extends Error {}

/** The source is still catching up, so what it lacks is no gap. */
export class NotYet extends Missing {}

/** An answer that no honest source of the trusted chain gives. */
export class Lie extends Error {
  constructor(
    reason: string,
    readonly evidence?: Uint8Array,
  ) {
    super(reason);
  }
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

/** Decodes what a source sent for a stream. No bytes are no cell. */
export function decodeCell(id: string, raw: Uint8Array): Cell | undefined {
  try {
    return raw.length === 0 ? undefined : Cell.decode(raw);
  } catch (error) {
    throw new Lie(`its cell of ${id} is not valid: ${describe(error)}`, raw);
  }
}

/** Checks a cell that came inside another message. */
export function checkCell(id: string, message: StreamCell): Cell {
  try {
    return Cell.from(message);
  } catch (error) {
    throw new Lie(`its cell of ${id} is not valid: ${describe(error)}`, StreamCell.encode(message).finish());
  }
}
