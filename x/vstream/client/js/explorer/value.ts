// Shows values, which are anybody's bytes.
import { type Entry, text } from "@vstream/client";
import { type Child, copyButton, el, tabs } from "./dom.js";
import { visible } from "./format.js";
import { indented, isJson } from "./json.js";

const views = ["Text", "JSON", "Hex"] as const;
type View = (typeof views)[number];

/** Longer JSON is plain text, since an element for each token would stall the page. */
const maxColoured = 16_000;
const previewBytes = 64;
const previewLength = 200;

export function textOf(entry: Entry): string | undefined {
  try {
    return text(entry);
  } catch {
    return undefined;
  }
}

const hex = (bytes: Uint8Array, separator: string) => Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join(separator);
const laidOut = (json: string) => Array.from(indented(json), (part) => (typeof part === "string" ? part : part.text)).join("");

/** Prose takes the direction of its own script. JSON runs left to right, and each string in it is prose. */
function directed(value: string): HTMLElement {
  if (!/^\s*[[{]/.test(value)) return el("span", { class: "prose", dir: "auto" }, visible(value));
  const parts = value.length > maxColoured ? [value] : value.split(/("[^"\\]*(?:\\.[^"\\]*)*"?)/);
  return el("span", {}, ...parts.map((part) => (/^".*[^ -~]/.test(part) ? el("bdi", {}, visible(part)) : visible(part))));
}

function coloured(json: string): Child[] {
  if (json.length > maxColoured) return [visible(laidOut(json))];
  return Array.from(indented(json), (part) => (typeof part === "string" ? part : el("bdi", { class: part.kind }, visible(part.text))));
}

function tags({ kind, value }: Entry, ...more: string[]): HTMLElement[] {
  const names = [kind === "update" ? "" : kind, value.length === 0 ? "empty" : "", ...more];
  return names.filter(Boolean).map((name) => el("span", { class: name === "fail" ? "tag fail" : "tag" }, name));
}

/** Returns the start of a value, for one line. */
export function preview(entry: Entry): HTMLElement {
  const value = textOf(entry);
  if (value === undefined) return el("code", { class: "preview" }, ...tags(entry, "hex"), el("span", {}, hex(entry.value.subarray(0, previewBytes), " ")));
  return el("code", { class: "preview" }, ...tags(entry), directed(value.slice(0, previewLength)));
}

/** A whole value, in the view that suits it until the user chooses another. */
export class ValueView {
  private readonly tabs = tabs("View", views, (view) => this.choose(view));
  readonly tools = el("div", { class: "tools" }, this.tabs.element, copyButton("Copy", () => this.exact()));
  readonly element = el("pre", { class: "value", tabindex: "0", role: "group", "aria-label": "Value" });
  private entry: Entry | undefined;
  private chosen: View | undefined;
  /** What is shown, without the spelling out and spacing that are only for the eye. */
  private exact = () => "";

  constructor(entry?: Entry) {
    if (entry) this.show(entry);
  }

  show(entry: Entry): void {
    this.entry = entry;
    const value = textOf(entry);
    const possible: [View, ...View[]] = value === undefined ? ["Hex"] : isJson(value) ? ["JSON", "Text", "Hex"] : ["Text", "Hex"];
    const view = possible.find((each) => each === this.chosen) ?? possible[0];
    const fill = (exact: () => string, ...children: Child[]) => {
      this.exact = exact;
      this.element.replaceChildren(...tags(entry), ...children);
    };
    this.tabs.show(view, possible);
    if (value === undefined || view === "Hex") fill(() => hex(entry.value, ""), hex(entry.value, " "));
    else if (view === "JSON") fill(() => laidOut(value), ...coloured(value));
    else fill(() => value, directed(value));
  }

  private choose(view: View): void {
    this.chosen = view;
    if (this.entry) this.show(this.entry);
  }
}
