import type { Client, Entry, SelectionState } from "@vstream/client";
import { arrange, button, card, el, setText, showMessage } from "./dom.js";
import { counted, formatInteger, formatSequence, formatTime, journalId, messageOf, naturalOrder, showStatus } from "./format.js";
import { hrefOf } from "./route.js";
import { title } from "./title.js";
import { preview } from "./value.js";

/** A larger folder is proved only on request, since each stream takes about 3 kB. */
const manyStreams = 2000;

/** The newest value of every stream under a prefix, with the proof that there is no other. It stays live until the signal aborts. */
export class FolderView {
  private readonly badge = el("span", { class: "badge", role: "status" });
  private readonly notice = el("p", { class: "notice", hidden: "" });
  private readonly waiting = el("div", { class: "card empty" }, "Proving the list…");
  private readonly proof = el("span", { class: "hint" });
  private readonly list = el("ul", { class: "members" });
  private readonly card = card(
    "Newest values",
    [this.proof],
    el("div", { class: "row labels", "aria-hidden": "true" }, ...["Stream", "Sequence", "Time", "Value"].map((name) => el("span", {}, name))),
    this.list,
  );
  readonly elements: HTMLElement[];
  private readonly rows = new Map<string, { link: HTMLElement; item: HTMLElement; entry?: Entry }>();

  constructor(
    client: Client,
    private readonly prefix: string,
    signal: AbortSignal,
  ) {
    // The chain keeps this namespace for the journal, which is in no list.
    const watched = client.watchAll(prefix === "vstream/" ? [journalId] : { prefix });
    this.card.classList.add("folder");
    this.card.hidden = true;
    this.elements = [title(prefix, this.badge), this.notice, this.waiting, this.card];
    showStatus(this.badge, "loading");

    const watch = () => {
      this.badge.hidden = false;
      signal.addEventListener("abort", watched.subscribe((state) => this.update(state)));
    };
    void isLarge(client, prefix, signal).then((large) => {
      if (signal.aborted) return;
      if (!large) return watch();
      const cost = `The server lists more than ${formatInteger(manyStreams)} streams here, and proving them takes about 3 MB for each thousand.`;
      this.badge.hidden = true;
      this.waiting.replaceChildren(el("h2", {}, "A large folder"), el("p", {}, cost), button("Prove them all", watch));
    });
  }

  private update({ status, entries, verifiedHeight = 0n, error }: SelectionState): void {
    showStatus(this.badge, status);
    showMessage(this.notice, error && (entries ? "What is shown is the last that was verified." : `The list is not proved. ${messageOf(error)}`));
    this.card.hidden = !entries?.size;
    this.waiting.hidden = entries ? entries.size > 0 : error !== undefined;
    if (!entries) return this.waiting.replaceChildren("Proving the list…");
    const block = formatInteger(verifiedHeight);
    if (entries.size === 0) return this.waiting.replaceChildren(el("h2", {}, "No streams here yet"), el("p", {}, `That is proved at block ${block}. The first will appear here.`));

    setText(this.proof, `${counted(entries.size, "stream")}, proved complete at block ${block}`);
    for (const entry of entries.values()) this.show(entry);
    if (this.rows.size === this.list.childElementCount) return;
    arrange(this.list, [...this.rows].sort(([a], [b]) => naturalOrder(a, b)).map(([, { item }]) => item));
  }

  private show(entry: Entry): void {
    const { stream } = entry;
    let row = this.rows.get(stream);
    if (row?.entry === entry) return;
    if (!row) {
      const link = el("a", { class: "row", href: hrefOf(stream), title: stream }, el("span", {}, stream.slice(this.prefix.length)));
      this.rows.set(stream, (row = { link, item: el("li", {}, link) }));
    }
    row.entry = entry;
    const cells = [formatSequence(entry.sequence), formatTime(entry.time)].map((cell) => el("span", {}, cell));
    arrange(row.link, [row.link.firstElementChild as Element, ...cells, preview(entry)]);
  }
}

/** Goes by the server's word. If it gives none, the proof will say why. */
async function isLarge(client: Client, prefix: string, signal: AbortSignal): Promise<boolean> {
  const listed = client.unverifiedStreams(prefix, { signal });
  try {
    for (let count = 0; count <= manyStreams; count++) if ((await listed.next()).done) return false;
    return true;
  } catch {
    return false;
  } finally {
    await listed.return?.();
  }
}
