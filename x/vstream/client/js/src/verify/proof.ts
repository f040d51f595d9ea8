import { equal, noBytes, toHex, utf8 } from "../bytes.js";
import { CommitmentProof } from "../gen/ics23.js";
import type { ProofOp } from "../gen/tendermint/crypto/proof.js";
import { storeName } from "../id.js";
import type { Proof } from "../source/source.js";
import { iavlSpec, provenRoot, simpleSpec } from "./ics23.js";

const storeKey = /* @__PURE__ */ utf8(storeName);

/** The last proof of the store's root that held. All proofs of one state end in the same. */
let lastOuter: { appHash: Uint8Array; storeRoot: Uint8Array; data: Uint8Array } | undefined;

/**
 * Throws unless the state with the app hash holds the proof's value under a key of the module.
 * The store, the key and the proof formats are ours, whatever the proof names.
 */
export function checkProof(appHash: Uint8Array, key: Uint8Array, { value, ops }: Proof): void {
  const [inner, outer] = ops;
  if (!inner || !outer || ops.length !== 2) throw new Error(`it has ${ops.length} steps, not 2`);
  const storeRoot = provenRoot(iavlSpec, dataOf(inner, "ics23:iavl", key), key, value);
  const data = dataOf(outer, "ics23:simple", storeKey);
  if (lastOuter && equal(lastOuter.appHash, appHash) && equal(lastOuter.storeRoot, storeRoot) && equal(lastOuter.data, data)) return;
  const root = provenRoot(simpleSpec, data, storeKey, storeRoot);
  if (!equal(root, appHash)) throw new Error(`it leads to ${toHex(root)}, not to the app hash ${toHex(appHash)}`);
  lastOuter = { appHash: root, storeRoot, data: new Uint8Array(data) };
}

/** Returns the entry of the store that a proof of absence has after its key, if there is any. */
export function nextEntry({ ops }: Proof): { key: Uint8Array; value: Uint8Array } | undefined {
  return CommitmentProof.decode(ops[0]?.data ?? noBytes).nonexist?.right;
}

function dataOf(op: ProofOp, type: string, key: Uint8Array): Uint8Array {
  if (op.type !== type || !equal(op.key, key)) throw new Error(`it is not an ${type} proof of the key that was asked for`);
  return op.data;
}
