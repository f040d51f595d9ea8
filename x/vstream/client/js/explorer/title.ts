import type { Fork } from "@vstream/client";
import { type Child, el } from "./dom.js";
import { foldersOf, formatSequence, segmentsOf, shortId } from "./format.js";
import { entryHref, hrefOf } from "./route.js";

/** Returns the heading of a stream or a folder, which links to the folders above it. */
export function title(path: string, ...beside: HTMLElement[]): HTMLElement {
  const [prefixes, labels] = [foldersOf(path), segmentsOf(shortId(path))];
  const name = labels.pop() ?? "";
  const folders = labels.map((label, i) => el("a", { href: hrefOf(prefixes[i] ?? "") }, label));
  return el("div", { class: "title" }, el("h1", { tabindex: "-1", title: path }, ...folders, name), ...beside);
}

/** Says where a stream branched off, and links to that entry of its parent. No proof tells a fork from a copy. */
export function forkedFrom({ parent, sequence }: Fork): Child[] {
  const link = el("a", { href: entryHref({ stream: parent, sequence }), title: parent }, `${shortId(parent)} at ${formatSequence(sequence)}`);
  return ["Forked from ", link, ", by the server's word"];
}
