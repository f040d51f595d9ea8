import { type Client, connect, UnavailableError, unverifiedRoot } from "@vstream/client";
import { byId, el, setText, showMessage } from "./dom.js";
import { formatInteger, messageOf, statusLabels } from "./format.js";
import { snippetCard, snippets } from "./snippets.js";
import { streamView } from "./stream.js";
import { StreamList } from "./streams.js";
import { loadOwnRoot, type Root, type Trust, TrustDialog } from "./trust.js";

const server = new URL(".", location.href).href.replace(/\/$/, "");
const problem = byId("problem", HTMLParagraphElement);

async function serverRoot(): Promise<Root> {
  for (;;) {
    try {
      const root = await unverifiedRoot({ servers: [server] });
      showMessage(problem);
      return { ...root, height: String(root.height) };
    } catch (error) {
      if (!(error instanceof UnavailableError)) throw error;
      showMessage(problem, `Waiting for the server: ${error.message}`);
    }
  }
}

/** The journal changes whenever any stream does, so its state is the chain's. */
function showChain(client: Client): void {
  const badge = byId("verified", HTMLSpanElement);
  setText(byId("chain", HTMLSpanElement), client.chainId);
  client.watch("vstream/journal").subscribe(({ status, verifiedHeight = 0n, error }) => {
    const current = status === "live" || status === "absent";
    badge.dataset.status = current ? "live" : status;
    setText(badge, current ? `Verified to ${formatInteger(verifiedHeight)}` : statusLabels[status]);
    showMessage(problem, status === "verification-failed" ? error?.message : "");
  });
}

function emptyView(title: string, text: string): HTMLElement {
  return el("div", { class: "card empty" }, el("h1", { tabindex: "-1" }, title), el("p", {}, text));
}

function route(client: Client, trust: Trust): void {
  const main = byId("main", HTMLElement);
  const list = new StreamList(client);
  let leave: AbortController | undefined;

  const view = (id: string, signal: AbortSignal) => {
    if (!id) return [emptyView("Choose a stream", "Each value is checked in this browser against the validators' signatures before it is shown.")];
    try {
      return [...streamView(client, id, signal), snippetCard(snippets(id, server, trust))];
    } catch (error) {
      return [emptyView("That is not a stream's ID", messageOf(error))];
    }
  };
  const show = () => {
    const id = location.hash.replace(/^#\/?/, "");
    leave?.abort();
    leave = new AbortController();
    document.title = id ? `${id} · vstream` : "vstream explorer";
    document.body.dataset.view = id ? "stream" : "list";
    list.select(id);
    main.replaceChildren(...(id ? [el("a", { class: "back", href: "#/" }, "← All streams")] : []), ...view(id, leave.signal));
  };
  show();
  addEventListener("hashchange", () => {
    show();
    scrollTo(0, 0);
    main.querySelector("h1")?.focus({ preventScroll: true });
  });
}

const dialog = new TrustDialog();
try {
  const ownRoot = loadOwnRoot();
  const trust = { root: ownRoot ?? (await serverRoot()), own: ownRoot !== undefined };
  dialog.show(trust);
  const client = await connect({ servers: [server], trust: trust.root, trustStorage: ownRoot && localStorage, connectTimeout: 0 });
  showChain(client);
  route(client, trust);
} catch (error) {
  dialog.show({ own: true });
  showMessage(problem, `The trust root is unusable: ${messageOf(error)}. Replace it, or forget it.`);
}
