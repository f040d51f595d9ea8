import type { Client, Entry, StreamState } from "@vstream/client";
import { card, el, setText, showMessage } from "./dom.js";
import { formatInteger, formatTime, fullValue, shortNamespace, splitId, statusLabels } from "./format.js";
import { History } from "./history.js";
import { Plot } from "./plot.js";

/** Returns the parts of a stream's view, which stays live until the signal aborts. */
export function streamView(client: Client, id: string, signal: AbortSignal): HTMLElement[] {
  const watched = client.watch(id);
  const [namespace, name] = splitId(id);
  const badge = el("span", { class: "badge", role: "status" });
  const title = el("div", { class: "title" }, el("h1", { tabindex: "-1", title: id }, el("span", {}, `${shortNamespace(namespace)}/`), name), badge);
  const notice = el("p", { class: "notice", hidden: "" });
  const waiting = el("div", { class: "card empty" });
  const facts = el("dl", { class: "card facts", hidden: "" });
  const size = el("span", { class: "hint" });
  const value = el("div", { id: "latest" });
  const plot = new Plot();
  const pair = el("div", { class: "pair", hidden: "" }, card("Latest value", [size], value), plot.element);
  let shown: Entry | undefined;

  const render = (state: StreamState) => {
    const { status, entry, verifiedHeight = 0n } = state;
    badge.dataset.status = status;
    setText(badge, statusLabels[status]);
    notice.classList.toggle("bad", status === "verification-failed");
    showMessage(notice, noticeOf(state));
    waiting.hidden = entry !== undefined || status === "verification-failed";
    if (!entry) {
      const proved = `It is proved not to exist at block ${formatInteger(verifiedHeight)}. Its first value will appear here.`;
      waiting.replaceChildren(...(verifiedHeight > 0n ? [el("h2", {}, "No such stream yet"), el("p", {}, proved)] : ["Checking the proof…"]));
      return;
    }

    facts.replaceChildren(
      fact("Sequence", formatInteger(entry.sequence)),
      fact("Published in block", formatInteger(entry.height)),
      fact("Published at", formatTime(entry.time)),
      fact("Proved at block", formatInteger(verifiedHeight)),
    );
    if (entry === shown) return;
    if (!shown) pair.after(new History(client, entry, signal, (entries) => plot.show(entries)).element);
    shown = entry;
    facts.hidden = pair.hidden = false;
    setText(size, `${formatInteger(entry.value.length)} ${entry.value.length === 1 ? "byte" : "bytes"}`);
    value.replaceChildren(fullValue(entry));
  };
  signal.addEventListener("abort", watched.subscribe(render));
  return [title, notice, waiting, facts, pair];
}

function fact(name: string, value: string): HTMLElement {
  return el("div", {}, el("dt", {}, name), el("dd", {}, value));
}

function noticeOf({ status, entry, error, verifiedTime }: StreamState): string {
  const kept = entry ? " What is shown is the last that was verified." : "";
  if (status === "stale" && verifiedTime) return `The newest block that the server has is from ${formatTime(verifiedTime)}, so there may be newer values.`;
  if (status === "reconnecting") return `The server does not answer. Still trying.${kept}`;
  if (status === "verification-failed") return `Stopped, because the server's answers could not be verified.${kept} (${error?.message ?? ""})`;
  return "";
}
