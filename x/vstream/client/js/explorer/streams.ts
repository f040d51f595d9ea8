import type { Client } from "@vstream/client";
import { arrange, byId, el, placeAfter, setText } from "./dom.js";
import { foldersOf, formatInteger, segmentsOf } from "./format.js";
import { Listing, maxListed } from "./listing.js";
import { hrefOf } from "./route.js";
import { type Found, search, type TreeNode, treeOf } from "./tree.js";

/** How many of a folder's rows are shown at first, and how many each press adds. */
const rowsPerFolder = 500;
/** How many rows fill before further folders start closed. */
const openRows = 1000;
/** With more folders than this side by side, they start closed. */
const fewFolders = 8;

/** What the user has done to the tree. A search has its own, so that ending it brings the tree back as it was. */
class Folding {
  readonly open = new Map<string, boolean>();
  readonly rows = new Map<string, number>();
}

/** The tree of streams, and its search box. The tree is one stop for Tab, and the arrow keys move in it. */
export class StreamList {
  private readonly container = byId("streams", HTMLDivElement);
  private readonly query = byId("query", HTMLInputElement);
  private readonly note = byId("streams-note", HTMLParagraphElement);
  private readonly listing: Listing;
  private namespaces: TreeNode[] = [];
  private found: Found | undefined;
  private readonly browsing = new Folding();
  private folding = this.browsing;
  /** By path, from the top down. */
  private rows = new Map<string, HTMLElement>();
  private current = "";
  private tabStop = "";

  constructor(client: Client) {
    this.listing = new Listing(client, () => {
      this.namespaces = treeOf(this.listing.heads);
      this.search();
    });
    this.query.addEventListener("input", () => {
      this.folding = this.typed ? new Folding() : this.browsing;
      this.listing.seek(this.typed);
      this.search();
    });
    this.query.addEventListener("keydown", (event) => {
      if (event.key !== "ArrowDown") return;
      event.preventDefault();
      this.focus();
    });
    byId("search", HTMLFormElement).addEventListener("submit", (event) => {
      event.preventDefault();
      const matches = this.found?.matches ?? [];
      const best = matches.find(({ path }) => path === this.typed) ?? matches.find(({ head }) => head) ?? matches[0];
      location.hash = hrefOf(best?.path ?? this.typed);
    });
    addEventListener("keydown", (event) => {
      if (event.key !== "/" || event.target instanceof HTMLInputElement || document.querySelector("dialog[open]")) return;
      event.preventDefault();
      this.query.focus();
      this.query.select();
    });
    this.search();
  }

  /** Marks the row of a stream or a folder, and opens the way to it. */
  select(path: string): void {
    this.current = path;
    this.tabStop = path || this.tabStop;
    for (const folder of foldersOf(path)) for (const { open } of [this.browsing, this.folding]) open.set(folder, true);
    this.render();
  }

  focus(options?: FocusOptions): void {
    this.container.querySelector<HTMLElement>('[tabindex="0"]')?.focus(options);
  }

  private get typed(): string {
    return this.query.value.trim();
  }

  private search(): void {
    this.found = this.typed ? search(this.namespaces, this.typed) : undefined;
    this.render();
    const caution = this.rows.size > 0 ? "This list is the server's word. A stream or a folder is verified when you open it." : "";
    setText(this.note, `${this.remark} ${caution}`.trim());
  }

  private get remark(): string {
    const { state } = this.listing;
    if (state === "loading") return "Listing the streams…";
    if (state === "failed") return "The list cannot be refreshed.";
    if (state === "cut") return `These are the first ${formatInteger(maxListed)}. Type the start of an ID to find others.`;
    if (this.rows.size > 0) return "";
    return this.found ? "No stream matches. Press Enter to wait for one with this ID." : "The server lists no stream.";
  }

  private render(): void {
    const { found, folding } = this;
    const rows = new Map<string, HTMLElement>();
    const add = (nodes: TreeNode[], folder: string, level: number) => {
      const limit = folding.rows.get(folder) ?? rowsPerFolder;
      const few = nodes.filter(({ head }) => !head).length <= fewFolders;
      for (const node of nodes.slice(0, limit)) {
        const open = !node.head && (folding.open.get(node.path) ?? (rows.size < openRows && (found ? found.open.has(node.path) : few)));
        rows.set(node.path, this.nodeRow(node, level, open));
        if (open) add(node.children, node.path, level + 1);
      }
      if (nodes.length > limit) rows.set(`${folder}…`, this.moreRow(folder, level, nodes.length - limit));
    };
    add(found?.nodes ?? this.namespaces, "", 1);

    const stop = rows.get(this.tabStop) ?? rows.values().next().value;
    for (const row of rows.values()) row.tabIndex = row === stop ? 0 : -1;
    this.rows = rows;
    arrange(this.container, [...rows.values()]);
  }

  private nodeRow({ path, label, head, size }: TreeNode, level: number, open: boolean): HTMLElement {
    const create = () => {
      const twist = el("span", { class: "twist", "aria-hidden": "true" });
      twist.addEventListener("click", (event) => {
        if (head) return;
        event.preventDefault();
        this.fold(path, row.ariaExpanded === "false");
      });
      return el("a", { href: hrefOf(path), title: path }, twist, el("span", { class: "name" }, label), el("span", { class: "count" }));
    };
    const row = this.row(path, level, create);
    row.ariaCurrent = path === this.current ? "page" : null;
    row.ariaExpanded = head ? null : String(open);
    setText(row.lastElementChild as Element, head ? { update: "#", finish: "finished · #", fail: "failed · #" }[head.kind] + formatInteger(head.sequence) : formatInteger(size));
    return row;
  }

  private moreRow(folder: string, level: number, left: number): HTMLElement {
    const create = () => {
      const more = el("button", { type: "button" });
      more.addEventListener("click", () => {
        const at = [...this.rows.values()].indexOf(more);
        this.folding.rows.set(folder, (this.folding.rows.get(folder) ?? rowsPerFolder) + rowsPerFolder);
        this.render();
        [...this.rows.values()][at]?.focus();
      });
      return more;
    };
    const row = this.row(`${folder}…`, level, create);
    setText(row, `${formatInteger(left)} more…`);
    return row;
  }

  /** A row that is shown already is kept. */
  private row(key: string, level: number, create: () => HTMLElement): HTMLElement {
    const known = this.rows.get(key);
    if (known) return known;
    const row = create();
    row.role = "treeitem";
    row.ariaLevel = String(level);
    row.style.setProperty("--level", String(level - 1));
    row.addEventListener("keydown", (event) => this.press(event, key, row));
    row.addEventListener("focus", () => {
      this.container.querySelector('[tabindex="0"]')?.setAttribute("tabindex", "-1");
      row.tabIndex = 0;
      this.tabStop = key;
    });
    return row;
  }

  private fold(folder: string, open: boolean): void {
    this.folding.open.set(folder, open);
    this.render();
  }

  private press(event: KeyboardEvent, key: string, row: HTMLElement): void {
    const rows = [...this.rows.values()];
    const at = rows.indexOf(row);
    rows[placeAfter(event, at, rows.length) ?? -1]?.focus();
    if (event.altKey || event.metaKey) return;
    if (event.key === "ArrowRight" && row.ariaExpanded === "true") rows[at + 1]?.focus();
    else if (event.key === "ArrowRight" && row.ariaExpanded === "false") this.fold(key, true);
    else if (event.key === "ArrowLeft" && row.ariaExpanded === "true") this.fold(key, false);
    else if (event.key === "ArrowLeft") this.rows.get(segmentsOf(key).slice(0, -1).join(""))?.focus();
  }
}
