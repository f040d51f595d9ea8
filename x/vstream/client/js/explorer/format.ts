import { type Entry, type Status, text } from "@vstream/client";
import { el } from "./dom.js";

export const statusLabels: Record<Status, string> = {
  loading: "Verifying",
  absent: "Absent",
  live: "Live",
  stale: "Stale",
  reconnecting: "Reconnecting",
  finished: "Finished",
  failed: "Failed",
  "verification-failed": "Verification failed",
};

const timeFormat = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" });

export const formatInteger = (value: bigint | number): string => value.toLocaleString();
export const formatTime = (time: string): string => timeFormat.format(new Date(time));
export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** Shortens a namespace as long as an address. */
export function shortNamespace(namespace: string): string {
  return namespace.length > 24 ? `${namespace.slice(0, 12)}…${namespace.slice(-6)}` : namespace;
}

export function splitId(id: string): [namespace: string, name: string] {
  const slash = id.indexOf("/");
  return [id.slice(0, slash), id.slice(slash + 1)];
}

function textOf(entry: Entry): string | undefined {
  try {
    return text(entry);
  } catch {
    return undefined;
  }
}

/** Returns an entry's value as parsed JSON, or undefined. */
export function documentOf(entry: Entry): unknown {
  try {
    return JSON.parse(textOf(entry) ?? "");
  } catch {
    return undefined;
  }
}

const hex = (bytes: Uint8Array) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(" ");

/** Spells out the characters that would hide, or reorder the text around them. */
function visible(value: string): string {
  return value.replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\ufeff]/gu, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}

function tags(entry: Entry, binary: boolean): HTMLElement[] {
  const names = [entry.kind === "update" ? "" : entry.kind, binary ? "hex" : "", entry.value.length === 0 ? "empty" : ""];
  return names.filter(Boolean).map((name) => el("span", { class: name === "fail" ? "tag fail" : "tag" }, name));
}

/** Returns the start of a value, for one line. */
export function preview(entry: Entry): HTMLElement {
  const value = textOf(entry);
  return el("code", {}, ...tags(entry, value === undefined), value === undefined ? hex(entry.value.subarray(0, 64)) : visible(value.slice(0, 200)));
}

/** Returns a whole value: JSON indented, other text as it is, and anything else in hex. */
export function fullValue(entry: Entry): HTMLElement {
  const value = textOf(entry);
  const block = el("pre", { class: "value" }, ...tags(entry, value === undefined));
  if (value === undefined) block.append(hex(entry.value));
  else if (value.length > 16_000 || documentOf(entry) === undefined) block.append(visible(value));
  else indent(block, value);
  return block;
}

/** Lays out valid JSON token by token, since parsing it would round large numbers. */
function indent(block: HTMLElement, json: string): void {
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, 16));
  for (const [token, key] of json.matchAll(/("(?:[^"\\]|\\.)*")\s*:|"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[[\]{},]|[\w.+-]+/g)) {
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
    if (key) block.append(el("span", { class: "key" }, visible(key)), ": ");
    else if (/^[[{,]$/.test(token)) block.append(token + newline());
    else if (/^[\]}]$/.test(token)) block.append(newline() + token);
    else block.append(el("span", { class: token.startsWith('"') ? "string" : "number" }, visible(token)));
  }
}
