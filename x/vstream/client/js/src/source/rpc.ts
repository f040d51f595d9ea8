// CometBFT's JSON-RPC, without trusting the node.
import { utf8 } from "../bytes.js";
import type { Scope } from "../scope.js";
import type { Address } from "./address.js";
import { Balancer } from "./balancer.js";
import { errorAnswer, type Json, object, parse, string } from "./json.js";
import { Declined, meaningOf, means } from "./meaning.js";
import { Portion } from "./portion.js";
import { Missing } from "./source.js";
import { quietLimit, Transport, type TransportOptions } from "./transport.js";

const batchSize = 10; // the most that a node takes by default
const parallelism = 6; // the most that a browser opens to one host
/** Providers that take no batches, or only small ones, say so in many words under these statuses. */
const batchRefusals = [200, 400, 403, 405, 422];

/** How many calls are worth making at once. */
export const width = batchSize * parallelism * 2;

export interface Call {
  method: string;
  /** The height that it is about, which joins its parameters. Without one it is about the newest. */
  height?: bigint;
  params?: Json;
  /** Makes a query's response the result whatever its code, for a caller that must read the application's error whole. */
  raw?: boolean;
}

/** A call's result, or for a query its response. */
export type Result = Json | Missing;

export class Rpc {
  readonly balancer = new Balancer();
  private readonly transport: Transport;
  private readonly batches = new Portion(batchSize);
  /** No two requests are alike, in this run or another, so that a cache of whole requests keeps nothing for us. */
  private lastId = Math.floor(Math.random() * 2 ** 30);

  constructor(address: Address, options: TransportOptions) {
    this.transport = new Transport(address, options, parallelism);
  }

  /** Makes one call, whose reply may have `limit` bytes. */
  async call(scope: Scope, call: Call, limit: number): Promise<Json> {
    const [result = {}] = await this.callEach(scope, [call], limit);
    if (result instanceof Missing) throw result;
    return result;
  }

  /** Makes calls, and again those that are denied. */
  callEach(scope: Scope, calls: Call[], limitEach: number): Promise<Result[]> {
    return this.balancer.insist(calls, (some) => this.callOnce(scope, some, limitEach));
  }

  /** Makes calls in batches sent side by side. While those get somewhere they wait out any pause, since starting again would undo that. */
  async callOnce(parent: Scope, calls: Call[], limitEach: number): Promise<Result[]> {
    const scope = parent.child();
    const results = new Map<Call, Result>();
    const ask = async (batch: Call[]) => {
      for (let answered = 0; ; answered = results.size, await scope.sleep(this.transport.pace.pause)) {
        try {
          await this.send(scope, batch, limitEach, results);
          return batch.map((call) => results.get(call) ?? {});
        } catch (error) {
          if (!means(error, "busy") || results.size === answered) throw error;
        }
      }
    };
    return this.batches.all(calls, ask).finally(() => scope.end());
  }

  /** Sends those of the calls that have no result yet in one request, and keeps each result even if another call fails. */
  private async send(scope: Scope, calls: Call[], limitEach: number, results: Map<Call, Result>): Promise<void> {
    const open = () => calls.filter((call) => !results.has(call));
    let sent = new Map<unknown, Call>();
    const body = () => {
      sent = new Map(open().map((call) => [++this.lastId, call]));
      const requests = [...sent].map(([id, call]) => request(id, call));
      return utf8(JSON.stringify(requests.length === 1 ? requests[0] : requests));
    };
    const read = (bytes: Uint8Array, status: number) => {
      const text = new TextDecoder().decode(bytes);
      const reply = parse(text);
      if (sent.size > 1 && !Array.isArray(reply)) {
        const answer = errorAnswer(reply, status, text);
        if (batchRefusals.includes(status) && meaningOf(answer) !== "busy") throw new Declined("too-large", "it takes no such batch");
        const error = this.transport.errorFor(calls[0]?.method ?? "", answer, "CometBFT's");
        throw error instanceof Missing ? new Error(error.message) : error;
      }
      const replies: unknown[] = Array.isArray(reply) ? reply : [reply];
      let failure: Declined | undefined;
      for (const [id, call] of sent) {
        const own = sent.size === 1 ? replies[0] : replies.find((each) => object(each).id === id);
        const result = own || sent.size === 1 ? this.resultOf(call, own, status, text) : new Declined("too-large", "it answers only part of a batch");
        if (!(result instanceof Declined)) results.set(call, result);
        else if (!means(failure, "busy")) failure = result;
      }
      if (failure) throw failure;
    };
    if (open().length > 0) await this.transport.post(scope, { path: "", type: "application/json", body, read, limit: limitEach * calls.length });
  }

  private resultOf({ method, params, raw }: Call, reply: unknown, status: number, text: string): Result | Declined {
    const { result, error } = object(reply);
    if (error || !result) return this.transport.errorFor(method, error ? errorAnswer(reply, status, text) : { status, text }, "CometBFT's");
    if (method !== "abci_query") return object(result);
    const response = object(object(result).response);
    if (raw) return response;
    const answer = { status, from: "query", code: Number(response.code ?? 0), text: string(response.log) } as const;
    return answer.code !== 0 || meaningOf(answer) === "absent" ? this.transport.errorFor(string(params?.path), answer, "CometBFT's") : response;
  }

  /** Passes on each event until the scope ends or the socket fails. Where there can be no socket, it only waits. */
  async subscribe(parent: Scope, query: string, each: (event: Json) => void): Promise<void> {
    await this.transport.pace.ready(parent);
    const scope = parent.child();
    const socket = this.transport.socket("/websocket");
    if (socket) {
      const heard = scope.watchdog(quietLimit);
      scope.onEnd(() => socket.close());
      socket.onopen = () => socket.send(JSON.stringify(request(++this.lastId, { method: "subscribe", params: { query } })));
      socket.onclose = socket.onerror = () => scope.end();
      socket.onmessage = ({ data }) => {
        try {
          scope.check();
          heard();
          const { result } = object(JSON.parse(string(data)));
          if (result) each(object(object(object(result).data).value));
          else scope.end();
        } catch {
          scope.end();
        }
      };
    }
    await new Promise<void>((resolve) => scope.onEnd(resolve));
  }
}

function request(id: unknown, { method, height, params }: Call) {
  return { jsonrpc: "2.0", id, method, params: { ...params, height: height?.toString() } };
}
