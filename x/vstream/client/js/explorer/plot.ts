import type { Entry } from "@vstream/client";
import { isDecimal, spread } from "./decimal.js";
import { card, el, placeAfter, setText, svg } from "./dom.js";
import { counted, formatInteger, formatSequence, visible } from "./format.js";
import { fieldsOf, isJson } from "./json.js";
import { entryHref } from "./route.js";
import { textOf } from "./value.js";

/** A menu with more stalls the page. */
const maxFields = 10_000;

interface Point {
  entry: Entry;
  /** As it was published. */
  value: string;
  /** In hundredths of the graph, from its top left. */
  x: number;
  y: number;
}

/** Returns the numbers and numeric strings in an entry's JSON, by field. */
function numbersIn(entry: Entry): Map<string, string> {
  const text = (entry.kind !== "fail" && textOf(entry)) || "";
  return new Map(isJson(text) ? [...fieldsOf(text)].filter(([, value]) => isDecimal(value)) : []);
}

const coordinates = ({ x, y }: Point) => `${x.toFixed(2)} ${y.toFixed(2)}`;

/** Plots one numeric field of the entries that are loaded, by sequence. It is hidden while they have none. */
export class Plot {
  private readonly menu = el("select", { "aria-label": "Field to plot" });
  private readonly area = svg("path", { class: "area" });
  private readonly line = svg("path", { class: "line" });
  private readonly dot = svg("path", { class: "dot" });
  private readonly graph = el(
    "div",
    { class: "graph", role: "slider", tabindex: "0" },
    svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" }, svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }), this.area, this.line, this.dot),
  );
  private readonly greatest = el("span", { class: "bound" });
  private readonly least = el("span", { class: "bound" });
  private readonly reading = el("strong");
  private readonly link = el("a", { tabindex: "-1" });
  private readonly figure = el("figure", { class: "plot" }, this.greatest, this.graph, this.least, el("figcaption", {}, this.reading, " at ", this.link));
  readonly element = card("Plot", [this.menu], this.figure);

  private readonly fields = new Set<string>();
  /** The chosen field of each entry that has been read. */
  private values = new WeakMap<Entry, string | undefined>();
  private entries: readonly Entry[] = [];
  private points: Point[] = [];
  /** The index of the point that is read out. */
  private marked = 0;

  constructor(
    /** The sequence that is read out. Without one it is the newest. */
    private pinned?: bigint,
  ) {
    this.element.hidden = true;
    this.menu.addEventListener("change", () => {
      this.values = new WeakMap();
      this.show(this.entries);
    });
    for (const type of ["pointerdown", "pointermove"] as const) this.graph.addEventListener(type, (event) => this.point(event));
    // A finger leaves as it lifts, and its reading must stay.
    this.figure.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.pin(pinned));
    this.graph.addEventListener("keydown", (event) => {
      const to = placeAfter(event, this.marked, this.points.length, ["ArrowLeft", "ArrowRight"]);
      if (to !== undefined) this.pin(to === this.points.length - 1 ? undefined : this.points[to]?.entry.sequence);
      if (event.key === "Enter") this.link.click();
    });
  }

  /** The entries come newest first. */
  show(entries: readonly Entry[]): void {
    this.entries = entries;
    for (const entry of entries.filter((each) => !this.values.has(each))) {
      const numbers = numbersIn(entry);
      for (const field of numbers.keys()) this.offer(field);
      this.values.set(entry, numbers.get(this.menu.value));
    }
    this.element.hidden = this.fields.size === 0;
    this.draw(entries.filter((entry) => this.values.get(entry) !== undefined).reverse());
  }

  private offer(field: string): void {
    if (this.fields.size > maxFields || this.fields.has(field)) return;
    if (this.fields.add(field).size > maxFields) this.menu.append(el("option", { disabled: "" }, `Only the first ${formatInteger(maxFields)} are offered`));
    else this.menu.append(el("option", { value: field }, visible(field) || "(value)"));
  }

  private draw(entries: Entry[]): void {
    const [first, last] = [entries[0], entries.at(-1)];
    this.figure.hidden = !first;
    if (!first || !last) return;
    const values = entries.map((entry) => this.values.get(entry) as string);
    const { shares, least, greatest } = spread(values);
    const x = (entry: Entry) => (first === last ? 100 : (100 * Number(entry.sequence - first.sequence)) / Number(last.sequence - first.sequence));
    this.points = entries.map((entry, i) => ({ entry, value: values[i] as string, x: x(entry), y: 100 * (1 - (shares[i] as number)) }));

    const line = "M" + this.points.map(coordinates).join("L");
    this.line.setAttribute("d", line);
    this.area.setAttribute("d", `${line}V100H${x(first)}Z`);
    setText(this.greatest, `High ${greatest}`);
    setText(this.least, `Low ${least}`);
    this.graph.ariaLabel = `${this.menu.selectedOptions[0]?.text} goes from ${values[0]} to ${values.at(-1)} over ${counted(entries.length, "entry", "entries")}`;
    this.graph.ariaValueMin = String(first.sequence);
    this.graph.ariaValueMax = String(last.sequence);
    this.pin(this.pinned);
  }

  private point({ clientX }: PointerEvent): void {
    const { left, width } = this.graph.getBoundingClientRect();
    const distance = ({ x }: Point) => Math.abs(x - (100 * (clientX - left)) / width);
    this.pin(this.points.reduce((nearest, point) => (distance(point) < distance(nearest) ? point : nearest)).entry.sequence);
  }

  private pin(sequence: bigint | undefined): void {
    this.pinned = sequence;
    this.marked = Math.max(0, this.points.findLastIndex(({ entry }) => sequence === undefined || entry.sequence <= sequence));
    const point = this.points[this.marked];
    if (!point) return;
    this.dot.setAttribute("d", `M${coordinates(point)}h0`);
    setText(this.reading, point.value);
    setText(this.link, formatSequence(point.entry.sequence));
    this.link.href = entryHref(point.entry);
    this.graph.ariaValueNow = String(point.entry.sequence);
    this.graph.ariaValueText = `${point.value} at ${this.link.text}`;
  }
}
