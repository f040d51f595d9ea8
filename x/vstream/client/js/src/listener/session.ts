import { describe } from "../errors.js";
import { ignore, Scope } from "../scope.js";
import { confirmation, delivery, type Delivery, object, type Reader, text } from "./answers.js";
import { durationOf, encodeRequest } from "./requests.js";
import type { Server, Socket } from "./server.js";
import type { Batch } from "./types.js";

/** A page cannot see a WebSocket's pings, so a call is made so often, in milliseconds. */
const pingInterval = 5000;
/** The connection is dead after so many with nothing heard. A count, unlike a clock, allows for a handler that blocks and for a tab that sleeps. */
const maxUnheard = 3;
/** How long the last answers may take once the loop is aborted, in milliseconds. */
const abortTimeout = 2000;

/** The batches of a partition that follow on each other. When one comes back, the server sends all the later ones again. */
interface Run {
  void: boolean;
  /** The newest that has arrived. */
  last: number;
}

/** One WebSocket with one subscription. */
export class Session {
  /** Ends with the connection, and says why. */
  private readonly alive = new Scope();
  private readonly socket: Socket;
  private readonly opened: Promise<void>;
  private readonly waiting = new Map<unknown, (reply: unknown) => void>();
  private lastId = 0;
  private unheard = 0;
  private subscription = "";

  private readonly runs = new Map<number, Run>();
  private arrived: { batch: Delivery; run: Run }[] = [];
  private wake: () => void = ignore;
  /** The batches that the application has and has not answered. */
  private readonly held = new Map<number, Run>();

  constructor(private readonly server: Server) {
    const { alive } = this;
    const socket = (this.socket = server.socket());
    const lose = (reason: string) => alive.end(server.error("unavailable", reason));
    this.opened = new Promise((resolve) => socket.addEventListener("open", () => resolve()));
    socket.addEventListener("close", () => lose("the connection has closed"));
    socket.addEventListener("error", (event) => lose(`the connection has failed${"message" in event ? `: ${describe(event.message)}` : ""}`));
    socket.addEventListener("message", (event) => {
      try {
        if (!alive.ended) this.receive("data" in event ? event.data : undefined);
      } catch (error) {
        alive.end(error);
      }
    });
    const heartbeat = setInterval(() => {
      if (++this.unheard > maxUnheard) lose("it has fallen silent");
      else if (this.subscription) this.call("ping", [], confirmation).catch(ignore);
    }, Math.min(pingInterval, server.settings.timeout / (maxUnheard + 1)));
    alive.onEnd(() => {
      clearInterval(heartbeat);
      socket.close();
      socket.terminate?.();
    });
  }

  /** Resolves with false if no connection came about, for which a page is told no reason. */
  async open(scope: Scope): Promise<boolean> {
    return scope.race(this.alive.race(this.opened).then(() => true, () => false));
  }

  /** Why the connection has ended. */
  get loss(): unknown {
    return this.alive.reason;
  }

  async subscribe(scope: Scope, name: string): Promise<void> {
    this.subscription = await scope.race(this.call("subscribe", [name, true], text));
  }

  /** Returns the next batch that can still be acknowledged. */
  async next(scope: Scope): Promise<Batch> {
    for (;;) {
      scope.check();
      // A batch that has outlived its connection may have gone to another subscriber.
      this.alive.check();
      const next = this.arrived.shift();
      if (!next) await scope.race(this.alive.race(new Promise<void>((resolve) => (this.wake = resolve))));
      else if (!next.run.void) return this.hand(next.batch, next.run);
    }
  }

  /**
   * Closes the connection once the answers that were sent are through. A batch that the application
   * has left unanswered counts as a failed delivery, unless the loop was `aborted`.
   */
  async leave(aborted: boolean): Promise<void> {
    const unread = [...this.held.values()].every((run) => run.void);
    if (this.subscription && !this.alive.ended) {
      if (aborted) this.alive.watchdog(abortTimeout);
      await (unread || aborted ? this.call("unsubscribe", [this.subscription, unread], confirmation) : this.call("ping", [], confirmation)).catch(ignore);
    }
    this.alive.end(this.server.error("unavailable", "the loop has ended"));
  }

  private hand(batch: Delivery, run: Run): Batch {
    const { batch: id, entries, gaps, delivery, partition, endsBlock, replay } = batch;
    const send = (method: string, ...params: unknown[]) =>
      this.call(method, [this.subscription, id, ...params], confirmation).catch((error: unknown) => {
        this.server.settings.warn(`the ${method} of a batch is not confirmed, so it may come again: ${describe(error)}`);
        return false;
      });
    let answer: { method: string; confirmed: Promise<boolean> } | undefined;
    const once = (method: string, act: () => Promise<boolean>) => {
      this.held.delete(id);
      answer ??= { method, confirmed: act() };
      return answer.method === method ? answer.confirmed : Promise.resolve(false);
    };
    this.held.set(id, run);
    return {
      ...{ entries, gaps, delivery, partition, endsBlock, replay },
      ack: () =>
        once("ack", async () => {
          const confirmed = await send("ack");
          run.void ||= !confirmed;
          return confirmed;
        }),
      nack: (reason, { outage } = {}) =>
        once("nack", () => {
          run.void = true;
          return send("nack", reason === undefined ? null : describe(reason), outage === true);
        }),
      extend: (millis) => (answer ? Promise.resolve(false) : send("extend", durationOf("the time", millis))),
    };
  }

  private async call<T>(method: string, params: unknown[], read: Reader<T>): Promise<T> {
    this.alive.check();
    const id = ++this.lastId;
    try {
      const reply = new Promise((resolve) => this.waiting.set(id, resolve));
      this.socket.send(encodeRequest(id, method, params));
      return this.server.result(method, await this.alive.race(reply), read);
    } finally {
      this.waiting.delete(id);
    }
  }

  private receive(data: unknown): void {
    this.unheard = 0;
    let message;
    try {
      message = object(JSON.parse(text(data)));
    } catch {
      throw this.server.error("malformed", "it has sent a message that is not a JSON object");
    }
    if (message.method === "vstream_subscription") return this.arrive(this.server.result("subscribe", message.params, delivery));
    const waiter = this.waiting.get(message.id);
    if (waiter) return waiter(message);
    // An error with no ID is about the connection, and an unknown notification may be a later server's.
    if (message.error) this.server.result("a request", message, confirmation);
    if (typeof message.method !== "string") throw this.server.error("malformed", "it has answered a request that was not made");
  }

  private arrive(batch: Delivery): void {
    let run = this.runs.get(batch.partition);
    if (!run || batch.previous !== run.last) {
      if (run) run.void = true;
      // One that follows a batch which never came would overtake that one's entries.
      this.runs.set(batch.partition, (run = { void: batch.previous !== undefined, last: 0 }));
      this.arrived = this.arrived.filter((each) => !each.run.void);
      for (const [id, { void: isVoid }] of this.held) if (isVoid) this.held.delete(id);
    }
    run.last = batch.batch;
    this.arrived.push({ batch, run });
    this.wake();
  }
}
