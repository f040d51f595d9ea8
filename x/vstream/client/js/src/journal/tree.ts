// Part of a flush's tree: the leaves that a reader wants, their neighbours, and hashes in place of the rest.
import { type Leaf, leafBytes } from "./leaves.js";
import { leafHash, nodeHash } from "./merkle.js";

interface Subtree {
  /** The root's is 0. */
  depth: number;
  hash: Uint8Array;
}

/** A leaf, or a hidden subtree. */
export type TreeNode = { depth: number; leaf: Leaf } | (Subtree & { leaf?: undefined });

/** The streams that a reader wants. */
export interface Names {
  filters: { streams: string[]; prefixes: string[] }[];
  include(id: string): boolean;
}

export const maxTreeDepth = 32;

/** Sorts after every ID. */
const rightEdge = "~";

/** Returns the root of a tree's nodes, which are given from left to right. It throws unless they make one whole tree. */
export function treeRoot(nodes: readonly TreeNode[]): Uint8Array {
  const stack: Subtree[] = [];
  for (const node of nodes) {
    let { depth } = node;
    let hash = node.leaf ? leafHash(leafBytes(node.leaf)) : node.hash;
    if (hash.length !== 32 || depth > maxTreeDepth || depth < (stack.at(-1)?.depth ?? 0)) throw new Error("a node of its tree is malformed");
    for (; depth > 0 && stack.at(-1)?.depth === depth; depth--) hash = nodeHash((stack.pop() as Subtree).hash, hash);
    stack.push({ depth, hash });
  }
  const [root] = stack;
  if (stack.length !== 1 || root?.depth !== 0) throw new Error("its nodes are not one whole tree");
  return root.hash;
}

/** Throws unless the leaves are in order, and no hidden subtree has room for a wanted ID. */
export function checkNothingHidden(nodes: readonly TreeNode[], { filters }: Names): void {
  const prefixes = filters.flatMap((filter) => filter.prefixes);
  // A prefix sorts just before the IDs that start with it.
  const wanted = [...prefixes, ...filters.flatMap((filter) => filter.streams), rightEdge].sort();
  let [before, hidden, next] = ["", false, 0];
  for (const id of [...nodes.map((node) => node.leaf?.id), rightEdge]) {
    if (id === undefined) {
      hidden = true;
      continue;
    }
    if (id <= before) throw new Error("the leaves of its tree are out of order");
    while ((wanted[next] as string) <= before) next++;
    const room = hidden ? [...prefixes.filter((prefix) => before.startsWith(prefix)), wanted[next] as string].find((name) => name < id) : undefined;
    if (room !== undefined) throw new Error(`it hides the part of its tree where "${room}" would be`);
    [before, hidden] = [id, false];
  }
}
