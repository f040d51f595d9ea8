// The streams as a tree of folders, and searching it. Nothing here touches the page.
import type { Listed } from "@vstream/client";
import { naturalOrder, segmentsOf, shortId } from "./format.js";

export interface TreeNode {
  /** A stream's ID, or a folder's prefix. */
  path: string;
  /** The last segment, as it is shown. */
  label: string;
  /** A folder has none. */
  head?: Listed;
  children: TreeNode[];
  /** How many streams it holds, or is. */
  size: number;
}

/** Returns the namespaces. */
export function treeOf(heads: Iterable<Listed>): TreeNode[] {
  const root: TreeNode = { path: "", label: "", children: [], size: 0 };
  const nodes = new Map([["", root]]);
  for (const head of heads) {
    let parent = root;
    for (const segment of segmentsOf(head.stream)) {
      const path = parent.path + segment;
      const node = nodes.get(path) ?? { path, label: parent === root ? shortId(segment) : segment, children: [], size: 0 };
      if (node.size++ === 0) parent.children.push(node);
      nodes.set(path, (parent = node));
    }
    parent.head = head;
  }
  for (const { children } of nodes.values()) children.sort((a, b) => naturalOrder(a.label, b.label));
  return root.children;
}

export interface Found {
  /** The matches, whole, and the folders above them. */
  nodes: TreeNode[];
  /** In the order of the tree. */
  matches: TreeNode[];
  /** The folders that lead to a match, or are one by their name. */
  open: Set<string>;
}

/**
 * Finds the nodes in whose label the query ends, going by the path as it is shown or by the start of
 * the whole ID. Letters of an address say little, so they bring up its folder and none of its streams.
 */
export function search(namespaces: TreeNode[], typed: string): Found {
  const query = typed.toLowerCase();
  const found: Found = { nodes: [], matches: [], open: new Set() };
  const visit = (node: TreeNode, above: string): TreeNode[] => {
    const shown = above + node.label.toLowerCase();
    const isAddress = above === "" && node.label !== node.path;
    const parentLength = isAddress ? 0 : node.path.length - node.label.length;
    const startsId = query.length > parentLength && node.path.toLowerCase().startsWith(query);
    const isMatch = startsId || shown.includes(query, above.length - query.length + 1);
    if (isMatch) found.matches.push(node);
    const children = node.children.flatMap((child) => visit(child, shown));
    if (children.length > 0 || (isMatch && !isAddress)) found.open.add(node.path);
    if (isMatch && !(isAddress && children.length > 0)) return [node];
    return children.length > 0 ? [{ ...node, children, size: children.reduce((sum, child) => sum + child.size, 0) }] : [];
  };
  found.nodes = namespaces.flatMap((node) => visit(node, ""));
  return found;
}
