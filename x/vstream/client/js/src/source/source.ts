// Sources fetch cells, proofs and headers. They trust nothing and verify nothing: every
// effect of the reader passes through Source, and its callers check what comes back.
import { Cell } from "../cell.js";
import type { Entry } from "../entry.js";
import { describe, VstreamError } from "../errors.js";
import type { ProofOp } from "../gen/tendermint/crypto/proof.js";
import type { LightBlock } from "../gen/tendermint/types/types.js";
import type { ValidatorSet } from "../gen/tendermint/types/validator.js";
import { StreamCell, type StreamHead } from "../gen/vstream/v1/cell.js";
import type { Flush } from "../journal/flush.js";
import type { Names } from "../journal/tree.js";
import type { Scope } from "../scope.js";
import type { Address } from "./address.js";

export const maxValidators = 10_000;

/**
 * A node or a stream server. Its methods throw Missing for what it does not have, a Lie for
 * what no honest source sends, and any other error for a failure. Their messages may quote the
 * source, so they pass through `address.hide` before anyone sees them.
 */
export interface Source {
  readonly address: Address;
  chainId(scope: Scope): Promise<string>;
  /** Reports where the streams stand at the source's newest height. Unless `fresh`, a cache may answer. */
  heads(scope: Scope, ids: string[], fresh: boolean): Promise<Report>;
  /** Reports each new block, and the streams that are wanted by then, until the scope ends or the connection fails. It may miss some. */
  watch(scope: Scope, wanted: () => string[], each: (report: Report) => void): Promise<void>;
  /** May reuse `known` if that is the header's set. */
  lightBlock(scope: Scope, height: bigint, known?: KnownValidators): Promise<LightBlock>;
  /** Returns one proof for each stream, in order. With `anyKeys` they need not be IDs: each is a prefix, or an ID and a zero byte. */
  prove(scope: Scope, height: bigint, ids: string[], anyKeys?: boolean): Promise<Proof[]>;
  /** Returns the proof of the log's head, or on a chain of format 1 of its absence. */
  proveLog(scope: Scope, height: bigint): Promise<Proof>;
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

/** A stored value, or no bytes, with the proof of that. */
export interface Proof {
  value: Uint8Array;
  ops: ProofOp[];
}

export interface KnownValidators {
  message: ValidatorSet;
  hash: Uint8Array;
}

/** Fetches what stands behind a journal entry. It is quickest when asked for one entry after another. */
export type Feed = (entry: Pick<Entry, "sequence" | "height" | "value">) => Promise<Flush>;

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
  /** A source below this height may yet get the entry. It is 0 where the heights are an earlier chain's. */
  dueBy: bigint;
}

/** Returns the link to the entry before a cell. Its sequence is 0 if there is none. */
export function linkBefore(cell: Cell): Link {
  const sequence = cell.first - 1n;
  const { stream = "", height = 0n } = cell.prior ?? {};
  return { stream, sequence, digest: cell.digestAt(sequence), height, nextHeight: cell.height, dueBy: cell.imported ? 0n : cell.height };
}

/** Returns the link to a cell's last entry, which the stream's key held. */
export function linkTo(stream: string, { sequence, digest, height, imported }: Cell): Link {
  return { stream, sequence, digest, height, nextHeight: 0n, dueBy: imported ? 0n : height };
}

/** An honest "I don't have it". */
export class Missing extends Error {
  constructor(
    reason: string,
    /** Throws unless all the nodes behind the source deny it. That takes many requests, and comes before any gap. */
    readonly confirm?: () => Promise<void>,
  ) {
    super(reason);
  }
}

/** For a promise whose failure can be done without if it is a denial. */
export function unlessMissing(error: unknown): undefined {
  if (!(error instanceof Missing)) throw error;
}

/** The source is still catching up, so what it lacks is no gap. */
export class NotYet extends Missing {}

/** The source is of a release that cannot do this, so asking again will not help. */
export class Unable extends Missing {}

/** An answer that no honest source of the trusted chain gives. */
export class Lie extends Error {
  constructor(
    reason: string,
    readonly evidence?: Uint8Array,
  ) {
    super(reason);
  }
}

/** A validator has a key that this package cannot check, which is no fault of the source. */
export class UnsupportedKey extends Error {
  constructor(type: string) {
    super(`a validator has a key of type ${type}, and this key type is not supported: only ed25519 is`);
  }
}

/** Runs a check of what a source sent, and turns its failure into a lie unless the source is not to blame. */
export function judge<T>(accusation: string, check: () => T, evidence?: () => Uint8Array | undefined): T {
  try {
    return check();
  } catch (error) {
    if (error instanceof VstreamError || error instanceof NotYet || error instanceof UnsupportedKey) throw error;
    throw new Lie(`${accusation}: ${describe(error)}`, evidence?.());
  }
}

/** Decodes what a source sent for a stream. No bytes are no cell. */
export function decodeCell(id: string, raw: Uint8Array): Cell | undefined {
  return raw.length === 0 ? undefined : judge(`its cell of ${id} is not valid`, () => Cell.decode(raw), () => raw);
}

/** Checks a cell that came inside another message. */
export function checkCell(id: string, message: StreamCell): Cell {
  return judge(`its cell of ${id} is not valid`, () => Cell.from(message), () => StreamCell.encode(message).finish());
}
