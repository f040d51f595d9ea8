// One entry: finding it, its facts, and the ways to hand it on.
import type { Client, Entry } from "@vstream/client";
import { prove, type Receipt } from "@vstream/client/receipts";
import { button, copyButton, el, showMessage } from "./dom.js";
import { counted, formatInteger, formatTime, messageOf, shortId } from "./format.js";
import { entryHref, type Place } from "./route.js";
import { ValueView } from "./value.js";

/** Returns the entry with a sequence, the newest after a block, or the first from a time on. */
export async function findEntry(client: Client, id: string, { by, value }: Place, signal: AbortSignal): Promise<Entry> {
  if (by !== "time") {
    const from = by === "sequence" ? { fromSequence: value } : { fromHeight: value };
    for await (const entry of client.history(id, { ...from, signal })) return entry;
  } else {
    const leave = new AbortController();
    // The first state comes once the entries that exist are through. Reading on would wait for a new one.
    const onState = ({ status }: { status: string }) => (status === "live" || status === "stale") && leave.abort();
    try {
      for await (const entry of client.since(id, { since: value, onState, signal: AbortSignal.any([signal, leave.signal]) })) return entry;
    } catch (error) {
      if (!leave.signal.aborted) throw error;
    }
  }
  throw new Error("it has no entry from that time on");
}

export function downloadReceipt({ entry, text }: Receipt): void {
  const href = URL.createObjectURL(new Blob([text], { type: "application/json" }));
  el("a", { href, download: `${entry.stream.replaceAll("/", "_").slice(-150)}-${entry.sequence}.receipt.json` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Returns the buttons that hand on whichever entry is current when they are pressed. */
export function shareTools(client: Client, current: () => Entry, ...more: HTMLElement[]): HTMLElement {
  const outcome = el("p", { role: "status", hidden: "" });
  const fetchReceipt = async ({ stream, sequence }: Entry) => {
    download.ariaDisabled = "true";
    try {
      const receipt = await prove(client, stream, sequence);
      downloadReceipt(receipt);
      outcome.className = "hint";
      showMessage(outcome, receipt.entry.stream === stream ? "" : `The receipt is that of ${shortId(receipt.entry.stream)}, which published the same entry.`);
    } catch (error) {
      outcome.className = "error";
      showMessage(outcome, `There is no receipt. ${messageOf(error)}`);
    }
    download.ariaDisabled = null;
  };
  const download = button("Download receipt", () => download.ariaDisabled ?? void fetchReceipt(current()));
  return el("div", { class: "tools share" }, ...more, copyButton("Copy link", () => new URL(entryHref(current()), location.href).href), download, outcome);
}

export function facts({ sequence, height, time }: Entry, provedAt?: bigint): HTMLElement[] {
  const fact = (name: string, value: string, title = value) => el("div", {}, el("dt", {}, name), el("dd", { title }, value));
  return [
    fact("Sequence", formatInteger(sequence)),
    fact("Published in block", formatInteger(height)),
    fact("Published at", formatTime(time), time),
    fact("Proved at block", provedAt ? formatInteger(provedAt) : "…"),
  ];
}

/** Returns an entry's whole value, and all else that is known of it. */
export function entryDetail(entry: Entry, ...more: HTMLElement[]): HTMLElement {
  const value = new ValueView(entry);
  const about = `Block ${formatInteger(entry.height)} · ${entry.time} · ${counted(entry.value.length, "byte")} · digest `;
  return el("div", { class: "detail" }, value.tools, value.element, el("p", { class: "hint" }, about, el("code", {}, entry.digest)), ...more);
}
