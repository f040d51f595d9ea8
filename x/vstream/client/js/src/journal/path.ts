// The log, a Merkle tree over the journal's digests, and the path from an entry to its root.
import { sha256 } from "@noble/hashes/sha2.js";
import { equal, noBytes } from "../bytes.js";
import { digestOfHash, maxCellValues, nextDigest } from "../cell.js";
import type { EntryPath } from "../gen/vstream/server/v1/archive.js";
import { LogHead } from "../gen/vstream/v1/log.js";
import { idFault, journalId } from "../id.js";
import { maxInt64 } from "../integers.js";
import { journalRoot } from "./leaves.js";
import { auditedRoot, nodeHash } from "./merkle.js";

/** The size of a path's steps and entries: a tag and a hash. */
const stepBytes = 33;
/** That of a tree with as many leaves as there can be sequences. */
const maxDepth = 64;

export interface Log {
  /** The journal entry that is leaf 0. */
  first: bigint;
  size: bigint;
  root: Uint8Array;
  /** The journal entries that mark a restart from an export. */
  imports: bigint[];
}

/** What a path proves: that the stream itself published this, after the prior digest. */
export interface Published {
  stream: string;
  sequence: bigint;
  height: bigint;
  time: bigint;
  kind: number;
  valueHash: Uint8Array;
  prior: Uint8Array;
  digest: Uint8Array;
  journalSequence: bigint;
}

const isHash = (bytes: Uint8Array) => bytes.length === 32;

/** Reads a stored head, and checks its shape. Only a proof shows that it is the chain's. */
export function decodeLog(raw: Uint8Array): Log {
  const { firstSequence: first, size, peaks, imports } = LogHead.decode(raw);
  const last = first + size - 1n;
  const sequencesFit = first >= 1n && last <= maxInt64 && (size > 0n || first === 1n);
  const peaksFit = peaks.length === size.toString(2).replaceAll("0", "").length && peaks.every(isHash);
  if (!sequencesFit || !peaksFit || !imports.every((boundary, i) => boundary > (imports[i - 1] ?? first - 1n) && boundary <= last)) {
    throw new Error("the log's head is malformed");
  }
  return { first, size, imports, root: size === 0n ? sha256(noBytes) : peaks.reduceRight((right, left) => nodeHash(left, right)) };
}

/** Verifies a path against the log. The caller still has to compare the entry with the one that it asked for. */
export function checkPath(log: Log, path: EntryPath): Published {
  if (!wellFormed(path)) throw new Error("it is malformed");
  const { stream, sequence, height, unixNano: time, priorDigest: prior, entries, journalSequence } = path;
  const hashAt = (at: number) => entries.subarray(at + 1, at + stepBytes);
  const kind = entries[0] ?? 0;
  const digest = digestOfHash(prior, sequence, height, time, kind, hashAt(0));

  let leaf = digest;
  for (let at = stepBytes; at < entries.length; at += stepBytes) {
    leaf = digestOfHash(leaf, sequence + BigInt(at / stepBytes), height, time, entries[at] ?? 0, hashAt(at));
  }
  if (stream !== journalId) {
    let root = journalRoot([{ id: stream, firstSequence: path.firstSequence, digest: leaf }]);
    for (const step of path.leafPath) root = step[0] === 0 ? nodeHash(step.subarray(1), root) : nodeHash(root, step.subarray(1));
    leaf = nextDigest(path.journalPriorDigest, journalSequence, height, time, 1, root);
  }
  const index = journalSequence - log.first;
  if (index < 0n || index >= log.size || !equal(auditedRoot(leaf, index, log.size, path.logPath) ?? noBytes, log.root)) {
    throw new Error("it does not lead to the log's root");
  }
  return { stream, sequence, height, time, kind, valueHash: hashAt(0), prior, digest, journalSequence };
}

/** Holds every part to its exact size, since a longer one would shift what follows it in a hash. */
function wellFormed({ stream, sequence, priorDigest, entries, firstSequence, leafPath, journalSequence, journalPriorDigest, logPath }: EntryPath): boolean {
  const count = entries.length / stepBytes;
  if (idFault(stream) !== undefined || sequence < 1n || sequence > maxInt64 || !isHash(priorDigest) || !logPath.every(isHash)) return false;
  if (stream === journalId) return count === 1 && journalSequence === sequence && leafPath.length === 0;
  const entriesFit = Number.isInteger(count) && count >= 1 && count <= maxCellValues && firstSequence >= 1n && firstSequence <= sequence;
  const stepsFit = leafPath.length <= maxDepth && leafPath.every((step) => step.length === stepBytes && (step[0] ?? 0) <= 1);
  return entriesFit && stepsFit && isHash(journalPriorDigest);
}
