import { concat } from "../bytes.js";
import { describe, quote } from "../errors.js";
import { ignore, type Scope } from "../scope.js";
import type { Address } from "./address.js";
import { type Answer, Declined, meaningOf, means } from "./meaning.js";
import { Pace } from "./pace.js";
import { Missing } from "./source.js";

/** How long a long-lived connection may be silent before it counts as dead. */
export const quietLimit = 60_000;

/** A reply that may be this large gets the timeout once more, since the source takes longer to make it. */
const largeReply = 32 << 20;
/** While a reply keeps coming, so many bytes earn it another millisecond. */
const bytesPerMilli = 64;
/** How often one request is sent to a source that stays busy. */
const busyTries = 3;

export interface TransportOptions {
  /** For a small request, in milliseconds. */
  timeout: number;
  fetch?: typeof fetch;
  warn?: (message: string) => void;
}

export interface Post {
  path: string;
  type: string;
  /** The default is the request's own type. */
  accept?: string;
  /** Is called for each try. Text is the query of a GET, which a cache may answer. */
  body: () => Uint8Array | string;
}

export interface Exchange<T> extends Post {
  /** The most bytes that the reply may have. */
  limit: number;
  /** Makes sense of the reply, or throws what {@link Transport.errorFor} returns. */
  read: (body: Uint8Array, status: number) => T;
}

/** Makes requests to one untrusted address, bounded in time, size and number, and at the pace that it allows. */
export class Transport {
  readonly pace: Pace;
  private readonly refusals = new Set<string>();

  /** `slots` is how many requests may be under way at once. */
  constructor(
    readonly address: Address,
    readonly options: TransportOptions,
    slots: number,
  ) {
    this.pace = new Pace(slots);
  }

  /** Makes a request in its turn, and again after a short pause if the source is busy. */
  post<T>(scope: Scope, request: Exchange<T>): Promise<T> {
    return this.pace.inSlot(scope, async () => {
      for (let tries = 1; ; tries++) {
        try {
          return await this.exchange(scope, request, Math.round(this.options.timeout * (1 + request.limit / largeReply)));
        } catch (error) {
          if (tries === busyTries || !means(error, "busy")) throw error;
        }
      }
    });
  }

  /** Makes one request that takes no slot. */
  async exchange<T>(parent: Scope, request: Exchange<T>, timeout: number): Promise<T> {
    await this.pace.ready(parent);
    const scope = parent.child();
    try {
      const deadline = performance.now() + timeout;
      const extend = scope.watchdog(timeout);
      let response, body;
      try {
        response = await this.open(scope, request);
        body = await readAll(scope, response, request.limit, (size) => extend(Math.min(deadline + size / bytesPerMilli - performance.now(), timeout)));
      } catch (error) {
        const slowBySize = scope.ended && !parent.ended && (response !== undefined || request.limit >= largeReply);
        throw slowBySize ? new Declined("too-large", `the reply is too slow for a timeout of ${timeout} ms`) : error;
      }
      return this.paced(response, () => request.read(body, response.status));
    } finally {
      scope.end();
    }
  }

  /** Reads a response, and lets the pace follow what it says. */
  paced<T>(response: Response, read: () => T): T {
    const retryAfter = response.headers.get("Retry-After");
    try {
      const result = read();
      this.pace.speedUp();
      return result;
    } catch (error) {
      if (retryAfter !== null || means(error, "busy")) this.pace.slowDown(retryAfter);
      throw error;
    }
  }

  /** Starts a request that lasts until the scope ends. */
  async open(scope: Scope, { path, type, accept = type, body }: Post): Promise<Response> {
    scope.check();
    const controller = new AbortController();
    scope.onEnd(() => controller.abort(scope.reason));
    try {
      const [url, sent] = [this.address.url(path), body()];
      const get = typeof sent === "string";
      const response = (this.options.fetch ?? fetch)(get ? url + (url.includes("?") ? "&" : "?") + sent : url, {
        headers: { ...this.address.headers, ...(!get && { "content-type": type }), accept },
        // no-store sends Cache-Control: no-cache, which CORS would have to allow if it were set as a header.
        ...(!get && { method: "POST", body: sent as BodyInit, cache: "no-store" }),
        redirect: "error", // an untrusted source must not send us, or our key, to other hosts
        signal: controller.signal,
      });
      return await scope.race(response);
    } catch (error) {
      scope.check();
      const cause = error instanceof Error && error.cause;
      throw new Error(cause ? describe(cause) || describe(error) : `${describe(error)} (is it up, and does it allow this origin and its headers with CORS?)`);
    }
  }

  /** Opens a WebSocket, or returns nothing where it would go without the address's headers or around the caller's fetch. */
  socket(path: string): WebSocket | undefined {
    const { headers } = this.address;
    if (this.options.fetch) return undefined;
    try {
      // Node takes headers in place of the protocols. A browser throws at that, as does Node 20 for want of WebSocket.
      const init = Object.keys(headers).length > 0 ? ({ headers } as unknown as string[]) : undefined;
      return new WebSocket(this.address.url(path).replace(/^http/, "ws"), init);
    } catch {
      return undefined;
    }
  }

  /** Returns the error for an answer to a method. The first refusal of each method is also a warning. */
  errorFor(method: string, answer: Answer, expected: string): Declined | Missing {
    const meaning = meaningOf(answer);
    const text = this.address.hide(answer.text.slice(0, 1000)).replace(/\p{Cc}+/gu, " ");
    const status = answer.status === 200 && answer.from ? "" : ` (HTTP ${answer.status})`;
    const message = describe(answer.from || meaning !== "failed" ? `it says${status}: ${text}` : `the reply to ${method} is not ${expected}${status}: ${quote(text)}`);
    if (meaning === "refused" && !this.refusals.has(method)) {
      this.refusals.add(method);
      this.options.warn?.(`${this.address.name} refuses ${method}; ${message}`);
    }
    return meaning === "absent" ? new Missing(message) : new Declined(meaning, message);
  }
}

/** Yields a response's body as it arrives. */
export async function* chunksOf(scope: Scope, response: Response): AsyncGenerator<Uint8Array, void> {
  const reader = response.body?.getReader();
  if (!reader) return;
  try {
    for (let part; !(part = await scope.race(reader.read())).done; ) yield part.value;
  } catch (error) {
    scope.check();
    throw error;
  } finally {
    reader.cancel().catch(ignore);
  }
}

/** Returns a body of up to `limit` bytes. Of a longer error page it returns the start, since its status says enough. */
export async function readAll(scope: Scope, response: Response, limit: number, onProgress?: (size: number) => void): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunksOf(scope, response)) {
    size += chunk.length;
    if (size > limit && !response.ok) break;
    if (size > limit) throw new Declined("too-large", `the reply is longer than the limit of ${limit} bytes`);
    onProgress?.(size);
    chunks.push(chunk);
    if (chunks.length > 4096) chunks.push(concat(...chunks.splice(0)));
  }
  return concat(...chunks);
}
