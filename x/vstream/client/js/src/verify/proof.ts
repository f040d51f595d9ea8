import { equal, noBytes, toHex, utf8 } from "../bytes.js";
import { CommitmentProof } from "../gen/ics23.js";
import type { ProofOp } from "../gen/tendermint/crypto/proof.js";
import { storeName } from "../id.js";
import type { Proof } from "../source/source.js";
import { iavlSpec, provenRoot, simpleSpec, type Spec } from "./ics23.js";

/**
 * Throws unless the state with the app hash holds the proof's value under a key of the module.
 * The store, the key and the proof formats are ours, whatever the proof names.
 */
export function checkProof(appHash: Uint8Array, key: Uint8Array, { value, ops }: Proof): void {
  const [inner, outer] = ops;
  if (!inner || !outer || ops.length !== 2) throw new Error(`it has ${ops.length} steps, not 2`);
  const storeRoot = step(inner, "ics23:iavl", iavlSpec, key, value);
  const root = step(outer, "ics23:simple", simpleSpec, utf8(storeName), storeRoot);
  if (!equal(root, appHash)) throw new Error(`it leads to ${toHex(root)}`);
}

/** Returns the entry of the store that a proof of absence has after its key, if there is any. */
export function nextEntry({ ops }: Proof): { key: Uint8Array; value: Uint8Array } | undefined {
  return CommitmentProof.decode(ops[0]?.data ?? noBytes).nonexist?.right;
}

function step(op: ProofOp, type: string, spec: Spec, key: Uint8Array, value: Uint8Array): Uint8Array {
  if (op.type !== type || !equal(op.key, key)) throw new Error(`it is not an ${type} proof of the key that was asked for`);
  return provenRoot(spec, op.data, key, value);
}
