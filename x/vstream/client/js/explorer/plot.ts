import type { Entry } from "@vstream/client";
import { card, el, svg } from "./dom.js";
import { documentOf, formatInteger } from "./format.js";

const maxFields = 40;
const maxDepth = 6;
const wholeValue = "(value)";

interface Point {
  sequence: bigint;
  value: number;
}

/** Returns the numbers and numeric strings in a JSON value, by their paths. */
function numbersIn(value: unknown, path: string[] = [], found = new Map<string, number>()): Map<string, number> {
  if (typeof value === "number" || (typeof value === "string" && /^-?\d+(\.\d+)?(e[+-]?\d+)?$/i.test(value))) {
    if (Math.abs(Number(value)) < 1e300) found.set(path.join(".") || wholeValue, Number(value));
  } else if (typeof value === "object" && value !== null && path.length < maxDepth) {
    for (const [key, member] of Object.entries(value)) if (found.size < maxFields) numbersIn(member, [...path, key], found);
  }
  return found;
}

const label = (value: number) => value.toLocaleString(undefined, { maximumSignificantDigits: 9, notation: Math.abs(value) >= 1e12 ? "scientific" : "standard" });

/** Plots one numeric field of the entries that are loaded, by sequence. It is hidden while they have none. */
export class Plot {
  private readonly field = el("select", { "aria-label": "Field to plot" });
  private readonly figure = el("figure", { class: "plot" });
  readonly element = card("Plot", [this.field], this.figure);
  private readonly numbers = new WeakMap<Entry, Map<string, number>>();
  private readonly fields = new Set<string>();
  private entries: readonly Entry[] = [];
  /** Where the pointer is, from 0 at the left to 1. */
  private pointer: number | undefined;

  constructor() {
    this.element.hidden = true;
    this.field.addEventListener("change", () => this.draw());
    this.figure.addEventListener("pointermove", (event) => {
      const box = this.figure.querySelector("svg")?.getBoundingClientRect();
      this.pointer = box && (event.clientX - box.left) / box.width;
      this.draw();
    });
    this.figure.addEventListener("pointerleave", () => {
      this.pointer = undefined;
      this.draw();
    });
  }

  /** The entries come newest first. */
  show(entries: readonly Entry[]): void {
    this.entries = entries;
    for (const entry of entries.filter((each) => !this.numbers.has(each))) {
      const numbers = numbersIn(entry.kind === "fail" ? undefined : documentOf(entry));
      this.numbers.set(entry, numbers);
      for (const name of numbers.keys()) {
        if (this.fields.has(name) || this.fields.size === maxFields) continue;
        this.fields.add(name);
        this.field.append(el("option", { value: name }, name.slice(0, 60)));
      }
    }
    this.element.hidden = this.fields.size === 0;
    this.draw();
  }

  private draw(): void {
    const points = this.entries.toReversed().flatMap((entry): Point[] => {
      const value = this.numbers.get(entry)?.get(this.field.value);
      return value === undefined ? [] : [{ sequence: entry.sequence, value }];
    });
    const [first, last] = [points[0], points.at(-1)];
    if (!first || !last) return this.figure.replaceChildren();

    let low = points.reduce((least, point) => Math.min(least, point.value), Infinity);
    let high = points.reduce((most, point) => Math.max(most, point.value), -Infinity);
    if (low === high) [low, high] = [low - (Math.abs(low) || 1), high + (Math.abs(high) || 1)];
    const x = (point: Point) => (first === last ? 1 : Number(point.sequence - first.sequence) / Number(last.sequence - first.sequence));
    const at = (point: Point) => `${(100 * x(point)).toFixed(2)} ${((100 * (high - point.value)) / (high - low)).toFixed(2)}`;
    const line = "M" + points.map(at).join("L");
    const target = this.pointer ?? 1;
    const marked = points.reduce((best, point) => (Math.abs(x(point) - target) < Math.abs(x(best) - target) ? point : best));

    const summary = `${this.field.value} goes from ${label(first.value)} to ${label(last.value)} over ${points.length} entries`;
    this.figure.replaceChildren(
      el("div", { class: "y" }, ...[high, (low + high) / 2, low].map((value) => el("span", {}, label(value)))),
      svg(
        "svg",
        { viewBox: "0 0 100 100", preserveAspectRatio: "none", role: "img", "aria-label": summary },
        svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }),
        svg("path", { class: "area", d: `${line}V100H${100 * x(first)}Z` }),
        svg("path", { class: "line", d: line }),
        svg("path", { class: "dot", d: `M${at(marked)}h0` }),
      ),
      el(
        "figcaption",
        { class: "x" },
        el("span", {}, `#${formatInteger(first.sequence)}`),
        el("span", {}, el("strong", {}, label(marked.value)), ` at #${formatInteger(marked.sequence)}`),
      ),
    );
  }
}
