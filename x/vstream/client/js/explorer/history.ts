import { type Client, type Entry, type Fork, GapError } from "@vstream/client";
import { button, card, el, placeAfter, setText } from "./dom.js";
import { entryDetail, shareTools } from "./entry.js";
import { counted, formatInteger, formatSequence, formatTime, messageOf } from "./format.js";
import { entryHref } from "./route.js";
import { forkedFrom } from "./title.js";
import { preview } from "./value.js";

const pageSize = 50;
/** How many new entries are kept beyond the pages that were asked for. */
const liveEntries = 250;

export interface HistoryOptions {
  client: Client;
  start: Entry;
  /** Newer entries are listed as they come, and not a page at a time. */
  live: boolean;
  signal: AbortSignal;
  onChange: (entries: readonly Entry[]) => void;
  onFork: (fork: Fork) => void;
}

/** A run of a stream's entries, newest first, which grows at both ends. */
export class History {
  private readonly list = el("ol", { class: "entries", tabindex: "0", "aria-label": "Entries. The arrow keys move among them." });
  private readonly newerNote = el("span", { class: "hint" });
  private readonly newerButton = button("", () => this.toggleNewer());
  private readonly olderNote = el("span", { class: "hint" });
  private readonly olderButton = button("Load older", () => void this.showOlder());
  readonly element = card(
    "History",
    [this.newerNote, this.newerButton],
    el("div", { class: "row labels", "aria-hidden": "true" }, ...["Sequence", "Block", "Time", "Value"].map((name) => el("span", {}, name))),
    this.list,
    el("footer", {}, this.olderNote, this.olderButton),
  );

  private readonly entries: Entry[];
  /** By the last sequence that each inherited. */
  private readonly forks = new Map<bigint, Fork>();
  private older: AsyncIterator<Entry> | undefined;
  private capacity = liveEntries;
  private loading = false;
  /** The stream's newest entry, which may not be listed. */
  private head: Entry;
  /** Newer entries than this wait for the user. */
  private limit: bigint | undefined;
  /** Open rows would slide away under new ones, so those wait too. */
  private readonly openRows = new Set<HTMLDetailsElement>();
  private wake: (() => void) | undefined;
  private redraw: number | undefined;

  constructor(private readonly options: HistoryOptions) {
    const { start, live } = options;
    this.element.classList.add("history");
    this.entries = [(this.head = start)];
    this.limit = live ? undefined : start.sequence;
    this.list.append(this.row(start, live ? "" : "chosen"));
    this.list.addEventListener("keydown", (event) => this.moveFocus(event));
    this.showNewer();
    void this.follow(start);
    void this.loadOlder();
  }

  showHead(head: Entry): void {
    this.head = head;
    this.showNewer();
  }

  private get newest(): Entry {
    return this.entries[0] as Entry;
  }

  private get oldest(): Entry {
    return this.entries.at(-1) as Entry;
  }

  private get held(): boolean {
    return this.openRows.size > 0 || (this.limit !== undefined && this.newest.sequence >= this.limit);
  }

  private row(entry: Entry, className = ""): HTMLElement {
    const cells = [formatSequence(entry.sequence), formatInteger(entry.height), formatTime(entry.time)].map((cell) => el("span", {}, cell));
    const details = el("details", {}, el("summary", { class: "row", tabindex: "-1" }, ...cells, preview(entry)));
    const link = () => el("a", { href: entryHref(entry) }, `Open ${formatSequence(entry.sequence)}`);
    details.addEventListener("toggle", () => details.append(entryDetail(entry, shareTools(this.options.client, () => entry, link()))), { once: true });
    details.addEventListener("toggle", () => {
      this.openRows[details.open ? "add" : "delete"](details);
      this.showNewer();
    });
    return el("li", { class: className }, details);
  }

  /** Returns the row that goes above an entry, if a fork branched off there. */
  private forkRows({ sequence }: Entry): HTMLElement[] {
    const fork = this.forks.get(sequence);
    return fork ? [el("li", { class: "fork" }, ...forkedFrom(fork), ". The entries below are inherited.")] : [];
  }

  /** The list is one stop for Tab, however long it is. */
  private moveFocus(event: KeyboardEvent): void {
    const rows = [...this.list.querySelectorAll("summary")];
    const at = rows.findIndex((each) => each === event.target);
    if (at >= 0 || event.target === this.list) rows[placeAfter(event, at, rows.length) ?? -1]?.focus();
  }

  private async follow(after: Entry): Promise<void> {
    const { client, signal } = this.options;
    const released = async () => {
      while (this.held) await new Promise<void>((resolve) => (this.wake = resolve));
    };
    try {
      await released(); // nothing is fetched that nobody has asked for
      for await (const entry of client.since(after.stream, { after, signal })) {
        await released();
        this.list.prepend(this.row(entry, "new"), ...this.forkRows(this.newest));
        this.entries.unshift(entry);
        while (this.entries.length > this.capacity && !this.loading) this.dropOldest();
        this.changed();
      }
    } catch (error) {
      if (signal.aborted) return;
      this.list.before(el("p", { class: "notice bad" }, `No newer entries are listed. ${messageOf(error)}`));
      this.newerButton.remove();
    }
  }

  private dropOldest(): void {
    this.entries.pop();
    this.list.lastElementChild?.remove();
    if (this.list.lastElementChild?.matches(".fork")) this.list.lastElementChild.remove();
    void this.older?.return?.();
    this.older = undefined;
    this.showExtent();
  }

  private toggleNewer(): void {
    if (!this.options.live) this.limit = this.newest.sequence + BigInt(Math.min(pageSize, Number(this.head.sequence - this.newest.sequence)));
    else this.limit = this.held ? undefined : this.newest.sequence;
    for (const row of this.openRows) row.open = false;
    this.list.scrollTop = 0;
    this.showNewer();
  }

  private showNewer(): void {
    const { live } = this.options;
    const waiting = this.head.sequence - this.newest.sequence;
    setText(this.newerNote, this.held && waiting > 0n ? counted(waiting, "newer entry", "newer entries") : "");
    setText(this.newerButton, !live ? "Load newer" : this.held ? "Resume" : "Pause");
    this.newerButton.hidden = waiting <= 0n && !(live && this.head.kind === "update");
    this.wake?.();
  }

  private async showOlder(): Promise<void> {
    const last = this.list.lastElementChild as HTMLElement;
    await this.loadOlder();
    this.list.scrollTop = last.offsetTop;
  }

  private async loadOlder(): Promise<void> {
    if (this.loading) return;
    const { client, signal } = this.options;
    const onFork = (fork: Fork) => {
      this.forks.set(fork.sequence, fork);
      this.options.onFork(fork);
    };
    this.loading = true;
    this.olderButton.ariaDisabled = "true";
    this.olderNote.className = "hint";
    setText(this.olderNote, "Verifying older entries…");
    try {
      for (let count = 0; count < pageSize && this.oldest.sequence > 1n; count++) {
        const { stream, sequence } = this.oldest;
        this.older ??= client.history(stream, { fromSequence: sequence - 1n, signal, onFork });
        const next = await this.older.next();
        if (next.done) break;
        this.entries.push(next.value);
        this.list.append(...this.forkRows(next.value), this.row(next.value));
      }
      this.showExtent();
    } catch (error) {
      this.older = undefined;
      this.olderNote.className = error instanceof GapError ? "hint" : "error";
      setText(this.olderNote, messageOf(error));
    }
    this.capacity = Math.max(this.capacity, this.entries.length + liveEntries);
    this.loading = false;
    this.olderButton.ariaDisabled = null;
    this.changed();
  }

  private showExtent(): void {
    const remaining = this.oldest.sequence - 1n;
    this.olderButton.hidden = remaining === 0n;
    setText(this.olderNote, remaining === 0n ? "There is nothing older." : counted(remaining, "older entry", "older entries"));
  }

  /** A block may bring thousands of entries, and one redraw serves them all. */
  private changed(): void {
    this.redraw ??= requestAnimationFrame(() => {
      this.redraw = undefined;
      this.showNewer();
      this.options.onChange(this.entries);
    });
  }
}
