import type { Client } from "@vstream/client";
import { byId, el } from "./dom.js";
import { FolderView } from "./folder.js";
import { messageOf } from "./format.js";
import { hrefOf, isFolder, type Route, routeOf } from "./route.js";
import { snippetCard } from "./snippets.js";
import { StreamView } from "./stream.js";
import { StreamList } from "./streams.js";
import type { Trust } from "./trust.js";

function emptyView(title: string, text: string): HTMLElement {
  return el("div", { class: "card empty" }, el("h1", { tabindex: "-1" }, title), el("p", {}, text));
}

/** Shows what the page's address names, from now on. Once the chain is `replaced` it shows nothing. */
export function navigate(client: Client, server: string, trust: Trust, replaced: AbortSignal): void {
  const main = byId("main", HTMLElement);
  const list = new StreamList(client);
  /** Where the user left each list. A folder's rows come later than its view, so its height is kept too. */
  const left = new Map<string, { top: number; height: number }>();
  let shown: { path: string; leave: AbortController } | undefined;

  const view = ({ path, place }: Route, signal: AbortSignal) => {
    if (replaced.aborted) return [emptyView("Nothing is verified", "Start over to read the server's new chain.")];
    if (!path) return [emptyView("Choose a stream", "Each value is checked in this browser against the validators' signatures before it is shown.")];
    try {
      if (isFolder(path)) return new FolderView(client, path, signal).elements;
      return [...new StreamView(client, path, place, signal).elements, snippetCard(client, path, server, trust, signal)];
    } catch (error) {
      return [emptyView("That names no stream or folder", messageOf(error))];
    }
  };
  const show = () => {
    const route = routeOf(location.hash);
    const { path } = route;
    if (shown && (!shown.path || isFolder(shown.path))) left.set(shown.path, { top: scrollY, height: main.offsetHeight });
    shown?.leave.abort();
    shown = { path, leave: new AbortController() };
    document.title = path ? `${path} · vstream` : "vstream explorer";
    document.body.dataset.view = path ? "main" : "list";
    list.select(path);
    main.replaceChildren(...(path ? [el("a", { class: "back", href: hrefOf("") }, "← All streams")] : []), ...view(route, shown.leave.signal));
    main.style.minHeight = `${left.get(path)?.height ?? 0}px`;
    scrollTo(0, left.get(path)?.top ?? 0);
  };
  history.scrollRestoration = "manual";
  show();
  replaced.addEventListener("abort", show);
  addEventListener("hashchange", () => {
    show();
    if (shown?.path) main.querySelector("h1")?.focus({ preventScroll: true });
    else list.focus({ preventScroll: true });
  });
}
