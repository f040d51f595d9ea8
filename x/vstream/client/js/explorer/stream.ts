import type { Client, Entry, Fork, StreamState } from "@vstream/client";
import { card, el, setText, showMessage } from "./dom.js";
import { facts, findEntry, shareTools } from "./entry.js";
import { counted, formatInteger, formatSequence, messageOf, showStatus } from "./format.js";
import { goToForm, Steps } from "./goto.js";
import { History } from "./history.js";
import { Plot } from "./plot.js";
import type { Place } from "./route.js";
import { forkedFrom, title } from "./title.js";
import { ValueView } from "./value.js";

/** A stream at its newest entry, or at the one in a place. It stays live until the signal aborts. */
export class StreamView {
  private readonly badge = el("span", { class: "badge", role: "status" });
  private readonly forkMark = el("span", { class: "forked", hidden: "" });
  private readonly notice = el("p", { class: "notice", hidden: "" });
  private readonly toolbar = el("div", { class: "toolbar", hidden: "" });
  private readonly waiting = el("div", { class: "card empty" });
  private readonly facts = el("dl", { class: "card facts", hidden: "" });
  private readonly size = el("span", { class: "hint" });
  private readonly value = new ValueView();
  private readonly pair = el("div", { class: "pair" });
  private readonly steps: Steps;
  readonly elements: HTMLElement[];

  private state: StreamState = { status: "loading" };
  private shown: Entry | undefined;
  private history: History | undefined;
  private fork: Fork | undefined;

  constructor(
    private readonly client: Client,
    private readonly id: string,
    private readonly place: Place | undefined,
    private readonly signal: AbortSignal,
  ) {
    const watched = client.watch(id);
    this.steps = new Steps(id, !place);
    this.toolbar.append(this.steps.element, goToForm(id, place));
    this.pair.hidden = true;
    this.elements = [title(id, this.badge, this.forkMark), this.notice, this.toolbar, this.waiting, this.facts, this.pair];
    signal.addEventListener("abort", watched.subscribe((state) => this.update(state)));
  }

  private update(state: StreamState): void {
    const { status, entry: head } = state;
    const appeared = head && !this.state.entry;
    this.state = state;
    showStatus(this.badge, status);
    // The page's own notice has the cause.
    showMessage(this.notice, head && (status === "reconnecting" || status === "verification-failed") ? "What is shown is the last that was verified." : "");
    if (!head) return this.waiting.replaceChildren(...withoutEntry(state));
    if (appeared) this.begin();
    this.show(this.place ? this.shown : head);
  }

  private begin(): void {
    const { client, id, place, signal } = this;
    this.toolbar.hidden = false;
    // The history meets the fork in any case, so a failure only makes the mark late.
    client.forks(id, { signal }).then(([fork]) => fork && this.markFork(fork), () => undefined);
    if (!place) return;
    this.waiting.replaceChildren("Finding the entry…");
    findEntry(client, id, place, signal).then(
      (entry) => this.show(entry),
      (error: unknown) => this.waiting.replaceChildren(el("h2", {}, "No entry to show"), el("p", {}, messageOf(error))),
    );
  }

  private show(entry: Entry | undefined): void {
    const { entry: head, verifiedHeight } = this.state;
    this.steps.show(entry?.sequence, head?.sequence);
    if (!entry || !head) return;
    this.history ??= this.lay(entry);
    this.history.showHead(head);
    this.facts.replaceChildren(...facts(entry, verifiedHeight));
    if (entry === this.shown) return;
    this.shown = entry;
    setText(this.size, counted(entry.value.length, "byte"));
    this.value.show(entry);
  }

  /** Adds the parts that need an entry. */
  private lay(start: Entry): History {
    const { client, place, signal, value } = this;
    const plot = new Plot(place && start.sequence);
    const history = new History({ client, start, live: !place, signal, onChange: (entries) => plot.show(entries), onFork: (fork) => this.markFork(fork) });
    const share = shareTools(client, () => this.shown as Entry, this.size);
    value.element.id = "value";
    this.pair.append(card(place ? `Entry ${formatSequence(start.sequence)}` : "Latest value", [value.tools], value.element, el("footer", {}, share)), plot.element);
    this.pair.after(history.element);
    this.waiting.hidden = true;
    this.facts.hidden = this.pair.hidden = false;
    return history;
  }

  private markFork(fork: Fork): void {
    if (this.fork || fork.stream !== this.id) return;
    this.fork = fork;
    this.forkMark.append(...forkedFrom(fork));
    this.forkMark.hidden = false;
  }
}

function withoutEntry({ status, verifiedHeight }: StreamState): (HTMLElement | string)[] {
  if (!verifiedHeight) return [status === "loading" ? "Checking the proof…" : "Nothing is verified."];
  return [el("h2", {}, "No such stream yet"), el("p", {}, `It is proved not to exist at block ${formatInteger(verifiedHeight)}. Its first value will appear here.`)];
}
