import { toBase64, utf8 } from "../bytes.js";
import { BadRequestError } from "../errors.js";

/** So many characters in a row of a secret are hidden, since an echo may be cut short or partly escaped. */
const tellingLength = 8;
/** Anything shorter is a version or a switch, and hiding it would garble messages. */
const shortestSecret = 4;

/** Where a source is. Its path, query, user name, password and headers may each hold a key, and are never shown. */
export class Address {
  /** The scheme, host and port, with " (2)" and so on if that name is taken. */
  readonly name: string;
  readonly headers: Record<string, string> = {};
  readonly #base: URL;
  readonly #secrets: string[];

  /** Adds its name to those `taken`. */
  constructor(text: string, headers: Record<string, string> = {}, taken = new Set<string>()) {
    const base = (this.#base = parse(text));
    this.name = base.origin;
    for (let n = 2; taken.has(this.name); n++) this.name = `${base.origin} (${n})`;
    taken.add(this.name);

    const { username, password, pathname, search } = base;
    base.username = base.password = base.hash = ""; // fetch refuses a URL with credentials
    if (username || password) this.headers.authorization = "Basic " + toBase64(utf8(`${unescape(username)}:${unescape(password)}`));
    try {
      if (typeof headers !== "object" || !Object.values(headers).every((value) => typeof value === "string")) throw new TypeError();
      for (const [name, value] of new Headers(headers)) this.headers[name] = value;
    } catch {
      // The platform's own message repeats the value.
      throw new BadRequestError(`a header for ${this.name} has a malformed name, or a value that is not one line of Latin-1 text`);
    }

    const parts = [
      username,
      password,
      ...pathname.split("/").filter((segment) => !/^[a-z]{0,7}$/.test(segment)), // a short word, such as "node", is no key
      ...search.slice(1).split("&").map((pair) => pair.replace(/^[^=]*=(?=[^=])/, "")),
      ...Object.values(this.headers).flatMap((value) => value.split(/[ ;=]/)),
    ];
    const spellings = [pathname, ...parts].flatMap((part) => [part, unescape(part), encodeURIComponent(unescape(part))]);
    this.#secrets = [...new Set(spellings)].filter((secret) => secret.length >= shortestSecret);
  }

  /** Returns the URL of a path below the address, with the address's query. */
  url(path: string): string {
    const url = new URL(this.#base);
    if (path) url.pathname = url.pathname.replace(/\/$/, "") + path;
    return url.href;
  }

  /** Returns text that the source had a hand in, without the secrets. */
  hide(text: string): string {
    const shown = text.split("");
    for (const secret of this.#secrets) {
      const length = Math.min(secret.length, tellingLength);
      for (let i = 0; i + length <= text.length; i++) if (secret.includes(text.slice(i, i + length))) shown.fill("\0", i, i + length);
    }
    return shown.join("").replace(/\0+/g, "***");
  }
}

/** A key under a misspelt address would be left out unnoticed. */
export function checkHeaderKeys(headers: object, addresses: readonly string[]): void {
  if (!Object.keys(headers).every((address) => addresses.includes(address))) {
    throw new BadRequestError("headers has a key that is none of the addresses; its form is { [address]: { name: value } }");
  }
}

/** A percent sign that starts no escape stands for itself. */
function unescape(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

function parse(address: string): URL {
  try {
    const text = address.trim();
    const url = new URL(text.includes("://") ? text.replace(/^tcp:/, "http:") : `http://${text}`);
    if (/^https?:$/.test(url.protocol) && !text.startsWith("/")) return url;
  } catch {
    // The message below serves, and does not repeat a key.
  }
  throw new BadRequestError("a source's address is not an http or https URL, such as http://localhost:26657");
}
