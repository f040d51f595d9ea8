import { concat, toBase64, utf8 } from "../bytes.js";
import { BadRequestError, describe } from "../errors.js";
import { ignore, type Scope } from "../scope.js";

/** How long a long-lived connection may be silent before it counts as dead. */
export const quietLimit = 60_000;

export interface Post {
  path: string;
  type: string;
  /** The default is the request's own type. */
  accept?: string;
  body: Uint8Array;
}

export interface Reply {
  status: number;
  body: Uint8Array;
}

/** Makes requests to one untrusted address, bounded in time, size and number. */
export class Http {
  /** The address without its password. */
  readonly name: string;
  private readonly base: URL;
  private readonly headers: Record<string, string> = {};
  private readonly queue = new Set<() => void>();

  /** `slots` is how many requests may be under way at once. */
  constructor(
    address: string,
    readonly timeout: number,
    private slots: number,
  ) {
    this.base = parseAddress(address);
    const { username, password } = this.base;
    if (username || password) this.headers.Authorization = "Basic " + toBase64(utf8(decodeURIComponent(`${username}:${password}`)));
    this.base.username = this.base.password = this.base.hash = "";
    this.name = this.base.origin + this.base.pathname.replace(/\/$/, "");
  }

  url(path: string): URL {
    const url = new URL(this.base);
    if (path) url.pathname = url.pathname.replace(/\/$/, "") + path;
    return url;
  }

  /** Makes a request once a slot is free. Its reply may have `limit` bytes. */
  async post(scope: Scope, request: Post, limit: number): Promise<Reply> {
    scope.check();
    if (this.slots > 0) this.slots--;
    else await this.turn(scope);
    try {
      return await this.exchange(scope, request, limit, this.timeout);
    } finally {
      const [next] = this.queue;
      if (next) next();
      else this.slots++;
    }
  }

  /** Waits until a request hands over its slot, or the scope ends. */
  private turn(scope: Scope): Promise<void> {
    return new Promise((resolve, reject) => {
      const start = () => {
        this.queue.delete(start);
        withdraw();
        resolve();
      };
      this.queue.add(start);
      const withdraw = scope.onEnd(() => {
        this.queue.delete(start);
        reject(scope.reason);
      });
    });
  }

  /** Makes a request that takes no slot. */
  async exchange(parent: Scope, request: Post, limit: number, timeout: number): Promise<Reply> {
    const scope = parent.child();
    try {
      scope.watchdog(timeout);
      const response = await this.open(scope, request);
      return { status: response.status, body: await readAll(scope, response, limit) };
    } finally {
      scope.end();
    }
  }

  /** Starts a request that lasts until the scope ends. */
  async open(scope: Scope, { path, type, accept = type, body }: Post): Promise<Response> {
    scope.check();
    const controller = new AbortController();
    scope.onEnd(() => controller.abort());
    try {
      return await fetch(this.url(path), {
        method: "POST",
        headers: { ...this.headers, "Content-Type": type, Accept: accept },
        body: body as BodyInit,
        redirect: "error", // an untrusted source must not send us to other hosts
        signal: controller.signal,
      });
    } catch (error) {
      scope.check();
      const cause = error instanceof Error && error.cause;
      throw new Error(cause ? describe(cause) || describe(error) : `${describe(error)} (is it up, and does it allow this origin with CORS?)`, { cause: error });
    }
  }
}

function parseAddress(address: string): URL {
  try {
    const url = new URL(address.includes("://") ? address.replace(/^tcp:/, "http:") : `http://${address}`);
    decodeURIComponent(url.username + url.password);
    if (/^https?:$/.test(url.protocol) && !address.startsWith("/")) return url;
  } catch {
    // The message below serves, and does not repeat a password.
  }
  throw new BadRequestError("a source's address is not an http or https URL, such as http://localhost:26657");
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

export async function readAll(scope: Scope, response: Response, limit: number): Promise<Uint8Array> {
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of chunksOf(scope, response)) {
    size += chunk.length;
    if (size > limit) throw new Error(`the reply is longer than the limit of ${limit} bytes`);
    chunks.push(chunk);
    if (chunks.length > 4096) chunks.push(concat(...chunks.splice(0)));
  }
  return concat(...chunks);
}
