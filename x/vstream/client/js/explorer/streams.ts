import { BadRequestError, type Client, type Listed } from "@vstream/client";
import { byId, el, hrefOf, setText } from "./dom.js";
import { formatInteger, shortNamespace, splitId } from "./format.js";

const maxListed = 600;
const refreshInterval = 4000;
/** With more namespaces than this, they start closed. */
const fewNamespaces = 8;

/** The list of streams by namespace, and its search box. */
export class StreamList {
  private readonly container = byId("streams", HTMLDivElement);
  private readonly query = byId("query", HTMLInputElement);
  private readonly note = byId("streams-note", HTMLParagraphElement);
  private readonly links = new Map<string, HTMLElement>();
  /** The namespaces that the user has opened or closed. */
  private readonly toggled = new Map<string, boolean>();
  private listed: Listed[] = [];
  /** The chain has too many streams to list, so a search is by prefix, on the server. */
  private many = false;
  private current = "";
  private layout: string | undefined;
  private loading: AbortController | undefined;

  constructor(private readonly client: Client) {
    this.query.addEventListener("input", () => (this.many ? void this.load() : this.render()));
    byId("search", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      const typed = this.query.value.trim();
      const id = this.links.has(typed) ? typed : ([...this.links.keys()][0] ?? typed);
      location.hash = hrefOf(id);
    });
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
      event.preventDefault();
      this.query.select();
    });
    void this.load();
    setInterval(() => document.hidden || this.loading || void this.load(), refreshInterval);
  }

  select(id: string): void {
    this.current = id;
    if (this.layout !== undefined) this.render();
  }

  private async load(): Promise<void> {
    this.loading?.abort();
    const { signal } = (this.loading = new AbortController());
    const listed: Listed[] = [];
    try {
      for await (const head of this.client.unverifiedStreams(this.many ? this.query.value.trim() : "", { signal })) {
        if (listed.push(head) === maxListed) break;
      }
    } catch (error) {
      if (signal.aborted) return;
      this.loading = undefined;
      // No ID starts with a malformed prefix.
      if (!(error instanceof BadRequestError)) return setText(this.note, "The list cannot be refreshed.");
    }
    this.loading = undefined;
    this.listed = listed;
    this.many ||= listed.length === maxListed;
    this.render();
  }

  private render(): void {
    const query = this.query.value.trim().toLowerCase();
    const shown = this.listed.filter(({ stream }) => stream.toLowerCase().includes(query));
    const layout = [query, ...shown.map(({ stream }) => stream)].join(" ");
    if (layout !== this.layout) this.build(shown, query !== "");
    this.layout = layout;

    for (const { stream, sequence, kind } of shown) {
      const link = this.links.get(stream);
      if (!link?.lastElementChild) continue;
      link.ariaCurrent = stream === this.current ? "page" : null;
      setText(link.lastElementChild, { update: "", finish: "finished · ", fail: "failed · " }[kind] + formatInteger(sequence));
    }
    if (shown.length === 0) setText(this.note, query ? "No stream matches. Press Enter to wait for one with this ID." : "Nothing is published yet.");
    else if (this.listed.length === maxListed) setText(this.note, `These are the first ${maxListed}. Type the start of an ID to find others.`);
    else setText(this.note, "This list is the server's word. A stream is verified when you open it.");
  }

  private build(shown: Listed[], searching: boolean): void {
    const focused = [...this.links].find(([, link]) => link === document.activeElement)?.[0];
    const namespaces = new Map<string, HTMLElement>();
    this.links.clear();
    for (const { stream } of shown) {
      const [namespace, name] = splitId(stream);
      const link = el("a", { href: hrefOf(stream), title: stream }, el("span", { class: "name" }, name), el("span", { class: "count" }));
      const list = namespaces.get(namespace) ?? el("ul");
      list.append(el("li", {}, link));
      namespaces.set(namespace, list);
      this.links.set(stream, link);
    }
    const groups = Array.from(namespaces, ([namespace, list]) => {
      const summary = el("summary", { title: namespace }, el("span", { class: "name" }, shortNamespace(namespace)));
      const group = el("details", {}, summary, list);
      group.open = searching || (this.toggled.get(namespace) ?? (namespaces.size <= fewNamespaces || this.current.startsWith(`${namespace}/`)));
      summary.addEventListener("click", () => this.toggled.set(namespace, !group.open));
      return group;
    });
    this.container.replaceChildren(...groups);
    this.links.get(focused ?? "")?.focus();
  }
}
