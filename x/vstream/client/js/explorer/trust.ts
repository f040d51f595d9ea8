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

/** Shows where the root came from, and lets the user replace it. The page then starts afresh. */
export class TrustDialog {
  private readonly dialog = byId("trust", HTMLDialogElement);
  private readonly form = byId("trust-form", HTMLFormElement);

  constructor() {
    for (const id of ["trust-open", "trust-own"]) byId(id, HTMLButtonElement).addEventListener("click", () => this.dialog.showModal());
    byId("trust-close", HTMLButtonElement).addEventListener("click", () => this.dialog.close());
    byId("trust-forget", HTMLButtonElement).addEventListener("click", () => this.restart(() => localStorage.removeItem(key)));
    this.form.addEventListener("submit", (event) => {
      event.preventDefault();
      const [chainId, height, hash] = (["chainId", "height", "hash"] as const).map((name) => this.input(name).value.trim());
      this.restart(() => localStorage.setItem(key, JSON.stringify({ version, chainId, height, hash })));
    });
  }

  show({ root, own }: Partial<Trust>): void {
    for (const name of ["chainId", "height", "hash"] as const) this.input(name).value = root?.[name] ?? "";
    byId("trust-notice", HTMLParagraphElement).hidden = Boolean(own);
    byId("trust-forget", HTMLButtonElement).hidden = !own;
    setText(byId("trust-open", HTMLButtonElement), own ? "Your root" : "Trust root");
    setText(
      byId("trust-origin", HTMLParagraphElement),
      own ? "You gave this root, and this browser keeps it." : "This root came from the server that it checks, when the page loaded.",
    );
  }

  private input(name: keyof Root): HTMLInputElement {
    return this.form.elements.namedItem(name) as HTMLInputElement;
  }

  private restart(change: () => void): void {
    try {
      change();
      location.reload();
    } catch (error) {
      showMessage(byId("trust-error", HTMLParagraphElement), `This browser does not let the page keep a root: ${messageOf(error)}`);
    }
  }
}
