import { type Client, type Entry, type Fork, GapError } from "@vstream/client";
import { button, card, el, hrefOf, setText } from "./dom.js";
import { formatInteger, formatTime, fullValue, messageOf, preview, shortNamespace, splitId } from "./format.js";

const pageSize = 50;
/** How many new entries are kept beyond the pages that were asked for. */
const liveEntries = 250;

/** A stream's entries, newest first: new ones come in at the top, and older ones a page at a time. */
export class History {
  private readonly list = el("ol", { class: "entries", tabindex: "0", "aria-label": "Entries. The arrow keys move among them." });
  private readonly note = el("span", { class: "hint" });
  private readonly more = button("Load older", () => void this.showOlder());
  private readonly pause = button("Pause", () => this.togglePause());
  readonly element = card(
    "History",
    [this.pause],
    el("div", { class: "row labels", "aria-hidden": "true" }, ...["Sequence", "Block", "Time", "Value"].map((name) => el("span", {}, name))),
    this.list,
    el("footer", {}, this.note, this.more),
  );

  private readonly entries: Entry[] = [];
  private readonly forks = new Map<bigint, Fork>();
  private older: AsyncIterator<Entry> | undefined;
  private capacity = liveEntries;
  private loading = false;
  private paused: { resumed: Promise<void>; resume?: () => void } | undefined;
  private redraw: number | undefined;

  constructor(
    private readonly client: Client,
    newest: Entry,
    private readonly signal: AbortSignal,
    private readonly onChange: (entries: readonly Entry[]) => void,
  ) {
    this.entries.push(newest);
    this.list.append(row(newest));
    this.list.addEventListener("keydown", (event) => this.moveFocus(event));
    this.pause.hidden = newest.kind !== "update";
    void this.follow(newest);
    void this.loadOlder();
  }

  private get oldest(): Entry {
    return this.entries.at(-1) as Entry;
  }

  /** The list is one stop for Tab, however long it is. */
  private moveFocus(event: KeyboardEvent): void {
    const rows = [...this.list.querySelectorAll("summary")];
    const at = rows.findIndex((each) => each === event.target);
    const to = { ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: rows.length - 1 }[event.key];
    if (to === undefined || (at < 0 && event.target !== this.list)) return;
    event.preventDefault();
    rows[to]?.focus();
  }

  private async follow(after: Entry): Promise<void> {
    try {
      for await (const entry of this.client.since(after.stream, { after, signal: this.signal })) {
        await this.paused?.resumed;
        this.entries.unshift(entry);
        this.list.prepend(row(entry, "new"));
        while (this.entries.length > this.capacity && !this.loading) this.dropOldest();
        this.changed();
      }
    } catch (error) {
      if (!this.signal.aborted) this.list.before(el("p", { class: "notice bad" }, `No newer entries are listed: ${messageOf(error)}`));
    }
    this.pause.hidden = true;
  }

  private dropOldest(): void {
    this.entries.pop();
    this.list.lastElementChild?.remove();
    if (this.list.lastElementChild?.matches(".fork")) this.list.lastElementChild.remove();
    void this.older?.return?.();
    this.older = undefined;
    this.showExtent();
  }

  private togglePause(): void {
    if (this.paused) {
      this.paused.resume?.();
      this.paused = undefined;
    } else {
      let resume;
      this.paused = { resumed: new Promise<void>((resolve) => (resume = resolve)), resume };
    }
    setText(this.pause, this.paused ? "Resume" : "Pause");
  }

  private async showOlder(): Promise<void> {
    const last = this.list.lastElementChild as HTMLElement;
    await this.loadOlder();
    this.list.scrollTop = last.offsetTop;
  }

  private async loadOlder(): Promise<void> {
    if (this.loading) return;
    this.loading = true;
    this.more.ariaDisabled = "true";
    this.note.className = "hint";
    setText(this.note, "Verifying older entries…");
    try {
      for (let count = 0; count < pageSize && this.oldest.sequence > 1n; count++) {
        const { stream, sequence } = this.oldest;
        const onFork = (fork: Fork) => this.forks.set(fork.sequence, fork);
        this.older ??= this.client.history(stream, { fromSequence: sequence - 1n, signal: this.signal, onFork });
        const next = await this.older.next();
        if (next.done) break;
        const fork = this.forks.get(next.value.sequence);
        this.entries.push(next.value);
        this.list.append(...(fork ? [forkRow(fork)] : []), row(next.value));
      }
      this.showExtent();
    } catch (error) {
      this.older = undefined;
      this.note.className = error instanceof GapError ? "hint" : "error";
      setText(this.note, error instanceof GapError ? `This server does not have the entries up to #${formatInteger(error.last)}.` : messageOf(error));
    }
    this.capacity = Math.max(this.capacity, this.entries.length + liveEntries);
    this.loading = false;
    this.more.ariaDisabled = null;
    this.changed();
  }

  private showExtent(): void {
    const remaining = this.oldest.sequence - 1n;
    this.more.hidden = remaining === 0n;
    setText(this.note, remaining === 0n ? "That is the whole history." : `${formatInteger(remaining)} older ${remaining === 1n ? "entry" : "entries"}`);
  }

  /** A block may bring thousands of entries, and one redraw serves them all. */
  private changed(): void {
    this.redraw ??= requestAnimationFrame(() => {
      this.redraw = undefined;
      this.onChange(this.entries);
    });
  }
}

function row(entry: Entry, className = ""): HTMLElement {
  const cells = [`#${formatInteger(entry.sequence)}`, formatInteger(entry.height), formatTime(entry.time)].map((cell) => el("span", {}, cell));
  const details = el("details", {}, el("summary", { class: "row", tabindex: "-1" }, ...cells, preview(entry)));
  const about = `Block ${formatInteger(entry.height)} · ${entry.time} · ${formatInteger(entry.value.length)} bytes · digest `;
  const expand = () => details.append(el("div", { class: "detail" }, fullValue(entry), el("p", { class: "hint" }, about, el("code", {}, entry.digest))));
  details.addEventListener("toggle", expand, { once: true });
  return el("li", { class: className }, details);
}

function forkRow({ parent, sequence }: Fork): HTMLElement {
  const [namespace, name] = splitId(parent);
  const link = el("a", { href: hrefOf(parent), title: parent }, `${shortNamespace(namespace)}/${name}`);
  return el("li", { class: "fork" }, "Forked from ", link, ` at #${formatInteger(sequence)}. The entries below are inherited.`);
}
