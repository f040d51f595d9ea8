import { type Client, type Entry, TrustExpiredError, VerificationError } from "@vstream/client";
import { maxReceiptBytes, OtherRootError, prove, type Receipt, verifyReceipt } from "@vstream/client/receipts";
import { button, byId, type Child, el } from "./dom.js";
import { downloadReceipt, entryDetail } from "./entry.js";
import { formatInteger, formatSequence, messageOf, visible } from "./format.js";
import { entryHref } from "./route.js";
import { hashIn, type Trust } from "./trust.js";

/** The members of a receipt's file that say what it is for. */
interface Claim {
  chain_id: string;
  entry: Pick<Entry, "stream" | "digest"> & { sequence: number };
}

/** Verifies the receipts that are dropped on the page, or chosen in its dialog. */
export class ReceiptDialog {
  private readonly dialog = byId("receipt", HTMLDialogElement);
  private readonly hash = byId("receipt-hash", HTMLInputElement);
  private readonly verdicts = byId("verdicts", HTMLDivElement);
  private files: File[] = [];

  constructor(
    /** It may never come, and a receipt with a hash does not wait for it. */
    private readonly connection: Promise<{ client: Client; trust: Trust }>,
  ) {
    const [form, chooser] = [byId("receipt-form", HTMLFormElement), byId("receipt-file", HTMLInputElement)];
    const hasFiles = (event: DragEvent) => event.dataTransfer?.types.includes("Files");
    byId("receipt-open", HTMLButtonElement).addEventListener("click", () => this.take([]));
    byId("receipt-close", HTMLButtonElement).addEventListener("click", () => this.dialog.close());
    chooser.addEventListener("change", () => this.take([...(chooser.files ?? [])]));
    this.dialog.addEventListener("close", () => form.reset());
    form.addEventListener("submit", (event) => {
      event.preventDefault();
      this.take(this.files);
    });
    addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
    addEventListener("drop", (event) => {
      if (!hasFiles(event)) return;
      event.preventDefault();
      this.take([...(event.dataTransfer?.files ?? [])]);
    });
  }

  private take(files: File[]): void {
    this.files = files;
    if (!this.dialog.open) this.dialog.showModal();
    this.verdicts.replaceChildren(...(this.hash.reportValidity() ? files : []).map((file) => this.verdictOn(file)));
  }

  private verdictOn(file: File): HTMLElement {
    const badge = el("span", { class: "badge" }, "Verifying");
    const verdict = el("section", { class: "card verdict" }, el("header", {}, el("bdi", {}, visible(file.name)), badge));
    const conclude = (status: string, label: string, ...body: Child[]) => {
      badge.dataset.status = status;
      badge.textContent = label;
      verdict.append(...body);
    };
    this.verify(file).then(
      ({ receipt: { entry, header }, label, basis }) => {
        const link = el("a", { href: entryHref(entry) }, `${formatSequence(entry.sequence)} of ${entry.stream}`);
        link.addEventListener("click", () => this.dialog.close());
        conclude("live", label, el("p", {}, link, ` was published on ${visible(header.chainId)}. `, ...basis), entryDetail(entry));
      },
      (error: unknown) => conclude("failed", "Not verified", el("p", { class: "error" }, messageOf(error instanceof VerificationError ? error.reason : error))),
    );
    return verdict;
  }

  private async verify(file: File): Promise<{ receipt: Receipt; label: string; basis: Child[] }> {
    const hash = hashIn(this.hash);
    const bytes = new Uint8Array(await file.slice(0, maxReceiptBytes + 1).arrayBuffer());
    if (hash) return { receipt: verifyReceipt(bytes, { trust: { hash } }), label: "Verified", basis: ["That is verified against the hash that you gave."] };

    const { client, trust } = await this.connection;
    const root = trust.own ? "your trust root" : "the trust root that came from this server";
    try {
      return { receipt: verifyReceipt(bytes, { trust: trust.root }), label: "Verified", basis: [`That is verified against ${root}.`] };
    } catch (error) {
      if (!(error instanceof OtherRootError || error instanceof TrustExpiredError)) throw error;
      const receipt = await renew(client, JSON.parse(new TextDecoder().decode(bytes)) as Claim, error);
      const basis = `The file's own block cannot be checked from ${root}, so the entry was proved again, under block ${formatInteger(receipt.header.height)}. `;
      return { receipt, label: "Entry verified", basis: [basis, button("Download the renewed receipt", () => downloadReceipt(receipt))] };
    }
  }
}

/**
 * A page's root is usually newer than a receipt, and so cannot verify it. The file has held in all
 * but its headers by then, so its digest commits to its entry, and a new proof of that digest will do.
 */
async function renew(client: Client, { chain_id: chainId, entry }: Claim, refusal: Error): Promise<Receipt> {
  if (chainId !== client.chainId) throw refusal;
  const receipt = await prove(client, entry.stream, entry.sequence).catch((error: unknown) => {
    throw new Error(`${messageOf(refusal instanceof VerificationError ? refusal.reason : refusal)} Proving it again failed. ${messageOf(error)}`, { cause: error });
  });
  if (receipt.entry.stream !== entry.stream || receipt.entry.digest !== entry.digest) throw new Error("this chain has another entry under that stream and sequence");
  return receipt;
}
