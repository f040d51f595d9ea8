import { sha256 } from "@noble/hashes/sha2.js";
import { concat, noBytes } from "../bytes.js";

/** Returns the root of CometBFT's simple Merkle tree. */
export function merkleRoot(leaves: readonly Uint8Array[]): Uint8Array {
  const [first] = leaves;
  if (!first) return sha256(noBytes);
  if (leaves.length === 1) return sha256(concat(Uint8Array.of(0), first));
  const split = 2 ** (31 - Math.clz32(leaves.length - 1)); // the largest power of two below the count
  return sha256(concat(Uint8Array.of(1), merkleRoot(leaves.slice(0, split)), merkleRoot(leaves.slice(split))));
}
