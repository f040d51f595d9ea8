// ICS-23 proofs of existence and absence for the two binary trees that the SDK uses. The
// specifications are fixed here, so nothing in a proof chooses how it is checked.
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { sha256 } from "@noble/hashes/sha2.js";
import { compare, concat, equal } from "../bytes.js";
import { CommitmentProof, type ExistenceProof, type InnerOp, type NonExistenceProof } from "../gen/ics23.js";

export interface Spec {
  /** The range of an inner node's own bytes, before its children. */
  minPrefix: number;
  maxPrefix: number;
  childSize: number;
  /** Whether each node starts with its height, size and version. */
  iavl: boolean;
}

export const iavlSpec: Spec = { minPrefix: 4, maxPrefix: 12, childSize: 33, iavl: true };
export const simpleSpec: Spec = { minPrefix: 1, maxPrefix: 1, childSize: 32, iavl: false };

const maxDepth = 128;
const noHash = 0;
const sha256Hash = 1;
const varintLength = 1;

/** Checks a proof that the key has the value, or is absent if the value is empty, and returns its root. */
export function provenRoot(spec: Spec, encoded: Uint8Array, key: Uint8Array, value: Uint8Array): Uint8Array {
  const { exist, nonexist, batch, compressed } = CommitmentProof.decode(encoded);
  if (!batch && !compressed) {
    if (value.length === 0 && nonexist && !exist) return absenceRoot(spec, nonexist, key);
    if (value.length > 0 && exist && !nonexist) {
      if (!equal(exist.key, key) || !equal(exist.value, value)) throw new Error("it is a proof of another key or value");
      return existenceRoot(spec, exist);
    }
  }
  throw new Error("it is not a plain proof of what was answered");
}

function existenceRoot(spec: Spec, { key, value, leaf, path }: ExistenceProof): Uint8Array {
  if (key.length === 0 || value.length === 0) throw new Error("a leaf has no key or no value");
  if (path.length > maxDepth) throw new Error(`a path has more than ${maxDepth} steps`);
  if (
    leaf?.hash !== sha256Hash ||
    leaf.prehashKey !== noHash ||
    leaf.prehashValue !== sha256Hash ||
    leaf.length !== varintLength ||
    leaf.prefix[0] !== 0 ||
    (spec.iavl && afterIavlHeader(leaf.prefix, 0) !== 0)
  ) {
    throw new Error("a leaf is not of the tree's form");
  }

  let hash: Uint8Array = sha256(new BinaryWriter().raw(leaf.prefix).bytes(key).bytes(sha256(value)).finish());
  let layer = 0;
  for (const { hash: algorithm, prefix, suffix } of path) {
    layer++;
    if (
      algorithm !== sha256Hash ||
      prefix[0] === 0 ||
      prefix.length < spec.minPrefix ||
      prefix.length > spec.maxPrefix + spec.childSize ||
      suffix.length % spec.childSize !== 0 ||
      // What follows the header is the child's length, after the left child if this is the right.
      (spec.iavl && ![1, 1 + spec.childSize].includes(afterIavlHeader(prefix, layer)))
    ) {
      throw new Error(`step ${layer} of a path is not of the tree's form`);
    }
    hash = innerHash(prefix, hash, suffix);
  }
  return hash;
}

/** Recent inner nodes, each in the place that its child's first 12 bits choose. The proofs of one state share most of theirs. */
const recentNodes: { prefix: Uint8Array; child: Uint8Array; suffix: Uint8Array; hash: Uint8Array }[] = [];

function innerHash(prefix: Uint8Array, child: Uint8Array, suffix: Uint8Array): Uint8Array {
  const place = ((child[0] ?? 0) << 4) | ((child[1] ?? 0) >> 4);
  const known = recentNodes[place];
  if (known && equal(known.child, child) && equal(known.prefix, prefix) && equal(known.suffix, suffix)) return known.hash;
  const hash = sha256(concat(prefix, child, suffix));
  // A view would keep the whole reply alive, and no honest suffix is longer.
  if (suffix.length <= iavlSpec.childSize) recentNodes[place] = { prefix: new Uint8Array(prefix), child, suffix: new Uint8Array(suffix), hash };
  return hash;
}

/** Checks an IAVL node's three signed varints, and returns how many bytes follow them. */
function afterIavlHeader(prefix: Uint8Array, layer: number): number {
  let at = 0;
  for (const least of [layer, 0, 0]) {
    const negative = (prefix[at] ?? 0) % 2 === 1;
    let zigzag = 0; // only a number that is far above `least` is rounded
    for (let weight = 1, more = true; more; weight *= 128) {
      const byte = prefix[at++];
      if (byte === undefined || (weight === 2 ** 63 && byte > 1)) throw new Error("an IAVL node has a malformed number");
      zigzag += (byte & 0x7f) * weight;
      more = byte >= 0x80;
    }
    if (negative || zigzag < 2 * least) throw new Error("an IAVL node has an impossible height, size or version");
  }
  return prefix.length - at;
}

/** A key is absent if it falls between two leaves that are neighbours, or beyond the first or the last. */
function absenceRoot(spec: Spec, { left, right }: NonExistenceProof, key: Uint8Array): Uint8Array {
  const leftRoot = left && existenceRoot(spec, left);
  const rightRoot = right && existenceRoot(spec, right);
  const root = leftRoot ?? rightRoot;
  if (!root) throw new Error("a proof of absence has no neighbours");
  if (rightRoot && !equal(root, rightRoot)) throw new Error("the neighbours are from different trees");
  if ((left && compare(left.key, key) >= 0) || (right && compare(key, right.key) >= 0)) {
    throw new Error("the key is not between its neighbours");
  }

  const leftPath = [...(left?.path ?? [])];
  const rightPath = [...(right?.path ?? [])];
  if (left && right) {
    let [a, b] = [leftPath.pop(), rightPath.pop()];
    while (a && b && equal(a.prefix, b.prefix) && equal(a.suffix, b.suffix)) [a, b] = [leftPath.pop(), rightPath.pop()];
    if (!a || !b || !isLeftChild(spec, a) || !isRightChild(spec, b)) throw new Error("the neighbours' paths do not part at one node");
  }
  // Below that node, or in the whole tree, each neighbour must keep to the side that faces the key.
  if (!leftPath.every((step) => isRightChild(spec, step)) || !rightPath.every((step) => isLeftChild(spec, step))) {
    throw new Error("there is room for another leaf beside a neighbour");
  }
  return root;
}

function isLeftChild(spec: Spec, { prefix, suffix }: InnerOp): boolean {
  return prefix.length <= spec.maxPrefix && suffix.length === spec.childSize;
}

function isRightChild(spec: Spec, { prefix, suffix }: InnerOp): boolean {
  return prefix.length >= spec.minPrefix + spec.childSize && suffix.length === 0;
}
