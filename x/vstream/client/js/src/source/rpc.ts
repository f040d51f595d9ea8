// CometBFT's JSON-RPC, without trusting the node.
import { utf8 } from "../bytes.js";
import { describe, quote } from "../errors.js";
import type { Scope } from "../scope.js";
import { Http, quietLimit } from "./http.js";
import { type Json, object, string } from "./json.js";
import { Missing } from "./source.js";

const batchSize = 10; // the most that a node takes by default
const parallelism = 6; // the most that a browser opens to one host
const unbatchedTime = 60_000;

/** How many calls are worth making at once. */
export const width = batchSize * parallelism * 2;

class BatchRefused extends Error {}

export class Rpc {
  readonly http: Http;
  private unbatchedUntil = 0;

  constructor(address: string, timeout: number) {
    this.http = new Http(address, timeout, parallelism);
  }

  /** Makes one call, whose reply may have `limit` bytes. The node's refusal is Missing. */
  async call(scope: Scope, method: string, params: Json, limit: number): Promise<Json> {
    const { reply, status, text } = await this.post(scope, request(0, method, params), limit);
    if (typeof reply !== "object") throw new Error(`the reply to ${method} is not CometBFT's (HTTP ${status}): ${quote(text)}`);
    return resultOf(reply);
  }

  /** Calls a method once for each of params, in batches sent side by side. */
  async callEach(parent: Scope, method: string, params: Json[], limitEach: number): Promise<Json[]> {
    const size = Date.now() < this.unbatchedUntil ? 1 : batchSize;
    const scope = parent.child();
    const batches: Promise<Json[]>[] = [];
    for (let start = 0; start < params.length; start += size) batches.push(this.batch(scope, method, params.slice(start, start + size), limitEach));
    try {
      return (await Promise.all(batches)).flat();
    } catch (error) {
      if (!(error instanceof BatchRefused)) throw error;
    } finally {
      scope.end();
    }
    this.unbatchedUntil = Date.now() + unbatchedTime;
    return this.callEach(parent, method, params, limitEach);
  }

  private async batch(scope: Scope, method: string, params: Json[], limitEach: number): Promise<Json[]> {
    if (params.length === 1) return [await this.call(scope, method, params[0] ?? {}, limitEach)];
    const requests = params.map((each, id) => request(id, method, each));
    const { reply } = await this.post(scope, requests, limitEach * params.length);
    if (!Array.isArray(reply) || reply.length !== params.length) throw new BatchRefused();
    return requests.map(({ id }) => {
      const match: unknown = reply.find((each) => object(each).id === id);
      if (!match) throw new BatchRefused();
      return resultOf(match);
    });
  }

  private async post(scope: Scope, payload: unknown, limit: number): Promise<{ reply?: unknown; status: number; text: string }> {
    const { status, body } = await this.http.post(scope, { path: "", type: "application/json", body: utf8(JSON.stringify(payload)) }, limit);
    const text = new TextDecoder().decode(body);
    try {
      return { reply: JSON.parse(text), status, text };
    } catch {
      return { status, text };
    }
  }

  /** Passes on each event until the scope ends or the socket fails. Without WebSocket, as in Node 20, it only waits. */
  async subscribe(parent: Scope, query: string, each: (event: Json) => void): Promise<void> {
    const scope = parent.child();
    if (typeof WebSocket === "function") {
      const socket = new WebSocket(this.http.url("/websocket").href.replace(/^http/, "ws"));
      const heard = scope.watchdog(quietLimit);
      scope.onEnd(() => socket.close());
      socket.onopen = () => socket.send(JSON.stringify(request(0, "subscribe", { query })));
      socket.onclose = socket.onerror = () => scope.end();
      socket.onmessage = ({ data }) => {
        try {
          scope.check();
          heard();
          each(object(object(resultOf(JSON.parse(string(data))).data).value));
        } catch {
          scope.end();
        }
      };
    }
    await new Promise<void>((resolve) => scope.onEnd(resolve));
  }
}

function request(id: number, method: string, params: Json) {
  return { jsonrpc: "2.0", id, method, params };
}

function resultOf(reply: unknown): Json {
  const { result, error } = object(reply);
  if (error) throw new Missing(describe(`the node says: ${string(object(error).data ?? object(error).message)}`));
  if (!result) throw new Error("the reply has no result; is this a CometBFT RPC address?");
  return object(result);
}
