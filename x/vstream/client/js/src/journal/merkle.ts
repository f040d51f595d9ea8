// The Merkle tree of RFC 6962, which CometBFT, a flush and the log all use.
import { sha256 } from "@noble/hashes/sha2.js";
import { concat, noBytes } from "../bytes.js";

export const leafHash = (leaf: Uint8Array): Uint8Array => sha256(concat(Uint8Array.of(0), leaf));
export const nodeHash = (left: Uint8Array, right: Uint8Array): Uint8Array => sha256(concat(Uint8Array.of(1), left, right));

export function merkleRoot(leaves: readonly Uint8Array[]): Uint8Array {
  const [first] = leaves;
  if (!first) return sha256(noBytes);
  if (leaves.length === 1) return leafHash(first);
  const split = 2 ** (31 - Math.clz32(leaves.length - 1)); // the largest power of two below the count
  return nodeHash(merkleRoot(leaves.slice(0, split)), merkleRoot(leaves.slice(split)));
}

/** Returns the root that an audit path gives for a leaf of a tree, or nothing if the path's length is not that place's. */
export function auditedRoot(leaf: Uint8Array, index: bigint, size: bigint, path: readonly Uint8Array[]): Uint8Array | undefined {
  let hash = leafHash(leaf);
  let used = 0;
  for (let last = size - 1n; last > 0n; index /= 2n, last /= 2n) {
    const isRight = index % 2n === 1n;
    if (!isRight && index === last) continue; // it has no sibling at this level
    const sibling = path[used++];
    if (!sibling) return undefined;
    hash = isRight ? nodeHash(sibling, hash) : nodeHash(hash, sibling);
  }
  return used === path.length ? hash : undefined;
}
