// The listener client against servers and providers that answer wrongly.
import assert from "node:assert/strict";
import { once } from "node:events";
import { test } from "node:test";
import WebSocket, { WebSocketServer } from "ws";
import { text } from "../dist/index.js";
import { Listeners } from "../dist/listener.js";

const token = "s3cr3t-0123456789";
const entry = { stream: "a/b", sequence: 1, height: 2, time: "2026-01-02T03:04:05Z", kind: "update", value: "v", digest: "ab".repeat(32) };
const batch = { batch: 1, delivery: 1, partition: 0, ends_block: true, entries: [entry] };
const notification = (result) => JSON.stringify({ jsonrpc: "2.0", method: "vstream_subscription", params: { subscription: "s", result } });
const numbered = (number, fields) => notification({ ...batch, batch: number, entries: [{ ...entry, value: `v${number}` }], ...fields });

/** Returns the batches of a server that sends the messages after each subscription, and answers the rest as `answer` says. */
async function consume(t, messages, answer = () => true) {
  const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
  await once(server, "listening");
  server.on("connection", (socket) =>
    socket.on("message", (data) => {
      const { id, method } = JSON.parse(data);
      const subscribes = method === "vstream_subscribe";
      socket.send(JSON.stringify({ id, result: subscribes ? "s" : answer(method, socket) }));
      if (subscribes) for (const message of messages) socket.send(message);
    }),
  );
  const listeners = new Listeners({ servers: [`127.0.0.1:${server.address().port}`], token, WebSocket, onWarning() {} });
  const batches = listeners.consume("x", { signal: t.signal });
  t.after(() => batches.return().then(() => server.close()));
  return batches;
}

test("a malformed message ends the loop with an error that names its fault", async (t) => {
  const spoilt = (fields) => notification({ ...batch, entries: [{ ...entry, ...fields }] });
  for (const [message, fault] of [
    ["<html>", /not a JSON object/],
    ["[]", /not a JSON object/],
    [Buffer.from("{}"), /not a JSON object/],
    ['{"id": 99, "result": true}', /a request that was not made/],
    ['{"method": "vstream_subscription"}', /it is missing/],
    [notification(null), /result is not an object/],
    [notification({ ...batch, entries: undefined }), /result\.entries is missing/],
    [notification({ ...batch, batch: "1" }), /result\.batch is not a whole number/],
    [notification({ ...batch, gaps: [{ stream: "a/b" }] }), /result\.gaps\[0\]\.first_sequence is missing/],
    [spoilt({ sequence: 2 ** 53 }), /entries\[0\]\.sequence is not a whole number/],
    [spoilt({ kind: "other" }), /kind is not update or finish or fail/],
    [spoilt({ value: undefined }), /either value or value_base64/],
    [spoilt({ value_base64: "" }), /either value or value_base64/],
    [spoilt({ value: undefined, value_base64: "*" }), /value_base64/],
    [spoilt({ digest: "ab" }), /digest is not 32 bytes/],
  ]) {
    await assert.rejects((await consume(t, [message])).next(), { name: "ListenerError", kind: "malformed", message: fault });
  }
});

test("what a later server adds is ignored, and gaps are read", async (t) => {
  const gaps = [{ first_height: 2, last_height: 3 }, { stream: "a/b", first_sequence: 4, last_sequence: 5 }];
  const { value } = await (await consume(t, ['{"method": "vstream_news"}', notification({ ...batch, gaps, entries: [], more: 1 })])).next();
  assert.deepEqual(value.gaps, [{ firstHeight: 2n, lastHeight: 3n }, { stream: "a/b", firstSequence: 4n, lastSequence: 5n }]);
});

test("only true confirms an ack, and the batches behind one that is not confirmed are left out", async (t) => {
  const batches = await consume(t, [numbered(1), numbered(2, { previous: 1 }), numbered(3, { partition: 1 })], (method, socket) => {
    if (method !== "vstream_ack") return true;
    for (const message of [numbered(4, { previous: 2 }), numbered(5)]) socket.send(message);
    return "true";
  });
  assert.equal(await (await batches.next()).value.ack(), false);
  for (const value of ["v3", "v5"]) assert.equal(text((await batches.next()).value.entries[0]), value);
});

test("a batch whose predecessor never came is left out, with all that follows it", async (t) => {
  const batches = await consume(t, [numbered(2, { previous: 1 }), numbered(3), numbered(5, { previous: 4 }), numbered(6, { previous: 5 }), numbered(7, { partition: 1 })]);
  // Batch 3 may be handed on before the others show it to be void.
  const { value } = await batches.next();
  const { entries } = text(value.entries[0]) === "v3" ? (await batches.next()).value : value;
  assert.equal(text(entries[0]), "v7");
});

test("an answer to a POST is told from a provider's, and no error has the token", async () => {
  const error = (code, message, status = 200) => Response.json({ error: { code, message } }, { status });
  for (const [reply, kind, message] of [
    [() => new Response("<html>"), "malformed", /answer to getListener is malformed/],
    [() => Response.json({ id: 1 }), "malformed", /result is missing/],
    [() => Response.json({ result: { name: "x", filters: [], options: { batch_size: 1, ack_timeout: 30 } } }), "malformed", /result\.options\.ack_timeout is not a duration/],
    [() => Response.json({ error: "no" }), "malformed", /not an object/],
    [() => new Response("x".repeat(9 << 20)), "unavailable", /longer than the limit/],
    [() => new Response("Bad Gateway", { status: 502 }), "unavailable", /HTTP 502/],
    [() => new Response("too large", { status: 413 }), "bad-request", /HTTP 413/],
    [() => error(-32002, "no such route", 404), "unavailable", /no such route/],
    [() => error(-32005, "rate limit exceeded"), "limit", /rate limit/],
    [() => error(-32006, "the database\x1b[2J is away"), "unavailable", /database \[2J is away/],
    [() => error(-32001, `${token} is wrong`, 401), "unauthorized", /\*\*\* is wrong/],
    [() => Promise.reject(new Error(`no way to ${token}`)), "unavailable", /no way to \*\*\*/],
  ]) {
    await assert.rejects(new Listeners({ servers: ["http://127.0.0.1"], token, fetch: async () => reply() }).get("x"), { name: "ListenerError", kind, message });
  }
});

test("a call that may have taken effect is not made again, and a page that repeats is an error", async () => {
  const calls = [];
  const fetch = async (url, { body }) => {
    const { method } = JSON.parse(Buffer.from(body));
    calls.push(`${new URL(url).port} ${method}`);
    if (url.includes(":1/") || method === "vstream_deleteListener") throw new Error("the connection is lost");
    return Response.json({ result: method === "vstream_ping" || [{ id: 1, entry, reason: "nack", parked_at: entry.time, replaying: false }] });
  };
  const listeners = new Listeners({ servers: [1, 2, 3].map((port) => `http://127.0.0.1:${port}`), token, fetch });
  await assert.rejects(listeners.delete("x"), { kind: "unavailable" });
  assert.deepEqual(calls, ["1 vstream_ping", "2 vstream_ping", "2 vstream_deleteListener"]);
  const parked = listeners.parked("x");
  await parked.next();
  await assert.rejects(parked.next(), { kind: "malformed", message: /same page/ });
});

test("mistakes in the options are named", () => {
  for (const [options, message] of [
    [{ servers: [] }, /at least one URL/],
    [{ servers: ["ftp://x"] }, /http or https/],
    [{ token: undefined }, /one word/],
    [{ token: `Bearer ${token}` }, /one word/],
    [{ requestTimeout: "5s" }, /from 1 up/],
    [{ headers: { other: {} } }, /none of the addresses/],
  ]) {
    assert.throws(() => new Listeners({ servers: ["http://127.0.0.1"], token, ...options }), { name: "BadRequestError", message });
  }
});
