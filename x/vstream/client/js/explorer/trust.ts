import { byId, setText, showMessage } from "./dom.js";
import { messageOf } from "./format.js";

export interface Root {
  chainId: string;
  height: string;
  hash: string;
}

export interface Trust {
  root: Root;
  /** The user gave it. Otherwise it came from the server that it checks. */
  own: boolean;
}

const version = 1;
const key = `vstream-explorer-root:${location.pathname}`;
const members = ["chainId", "height", "hash"] as const;

/** Returns the root that the user gave, if any. Damage is an error, never a silent return to the server's. */
export function loadOwnRoot(): Root | undefined {
  let text;
  try {
    text = localStorage.getItem(key);
  } catch {
    return undefined; // storage is blocked, so nothing was ever saved
  }
  if (text === null) return undefined;
  const saved = JSON.parse(text) as Root & { version: number };
  if (saved.version !== version) throw new Error(`it has format version ${saved.version}, and this page reads ${version}`);
  return { chainId: saved.chainId, height: saved.height, hash: saved.hash };
}

function saveOwnRoot(root: Root): void {
  // A chain that is reset may keep its first block, so what the client once verified from this root must not count.
  localStorage.removeItem(`vstream-trust:${root.chainId}:${root.height}:${root.hash}`);
  localStorage.setItem(key, JSON.stringify({ version, ...root }));
}

/** Returns the hash in a form's input, whose pattern has checked it. */
export const hashIn = (input: HTMLInputElement): string => input.value.trim().toLowerCase().replace(/^0x/, "");

/** Shows where the root came from, and lets the user replace it. The page then starts afresh. */
export class TrustDialog {
  private readonly dialog = byId("trust", HTMLDialogElement);
  private readonly form = byId("trust-form", HTMLFormElement);
  private readonly error = byId("trust-error", HTMLParagraphElement);
  private trust: Partial<Trust> = {};
  /** Nothing can be verified from the root any more, so it is not offered. */
  dead = false;

  constructor() {
    for (const id of ["trust-open", "trust-own"]) byId(id, HTMLButtonElement).addEventListener("click", () => this.open());
    byId("trust-close", HTMLButtonElement).addEventListener("click", () => this.dialog.close());
    byId("trust-forget", HTMLButtonElement).addEventListener("click", () => this.startOver());
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      const root = { chainId: this.input("chainId").value.trim(), height: this.input("height").value.trim(), hash: hashIn(this.input("hash")) };
      if (members.every((name) => root[name] === this.offered?.[name])) this.dialog.close();
      else this.restart(() => saveOwnRoot(root));
    });
  }

  show(trust: Partial<Trust>): void {
    this.trust = trust;
    byId("trust-notice", HTMLParagraphElement).hidden = Boolean(trust.own);
    byId("trust-forget", HTMLButtonElement).hidden = !trust.own;
    setText(byId("trust-open", HTMLButtonElement), trust.own ? "Your root" : "Trust root");
  }

  open(): void {
    const origin = this.trust.own ? "You gave this root, and this browser keeps it." : "This root came from the server that it checks, when the page loaded.";
    setText(byId("trust-origin", HTMLParagraphElement), this.offered ? origin : "The page has no root that it can verify from.");
    for (const name of members) this.input(name).value = this.offered?.[name] ?? "";
    showMessage(this.error);
    this.dialog.showModal();
  }

  /** Goes back to taking a root from the server. */
  startOver(): void {
    if (this.trust.own) this.restart(() => localStorage.removeItem(key));
    else location.reload();
  }

  private get offered(): Root | undefined {
    const { root } = this.trust;
    return root && !this.dead ? { ...root, hash: root.hash.toLowerCase() } : undefined;
  }

  private input(name: keyof Root): HTMLInputElement {
    return this.form.elements.namedItem(name) as HTMLInputElement;
  }

  private restart(change: () => void): void {
    try {
      change();
      location.reload();
    } catch (error) {
      showMessage(this.error, `This browser does not let the page keep a root. ${messageOf(error)}`);
    }
  }
}
