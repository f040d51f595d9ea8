// Reading through a stream server, honest and otherwise.
import assert from "node:assert/strict";
import { once } from "node:events";
import { connect as connectTcp, createServer } from "node:net";
import { test } from "node:test";
import { localStorageCursors, text } from "../dist/index.js";
import { Chain, finish, fork, startProxy, update } from "./support/harness.js";
import { archived, dial, entriesOf, eventually, feed, feedChain, memoryStorage, nextValue, numbered, patience, take, values } from "./support/reading.js";

async function serve(chain, options) {
  const node = await chain.node();
  const server = await chain.server(node, options);
  await archived(server, chain.height - 1);
  return { node, server };
}

test("every read works from a server alone, after its node has pruned", async (t) => {
  const chain = await feedChain(300, 2, { validators: [0, 1] });
  await chain.publish(fork("test/fork", feed, 599, "f600"));
  const { node, server } = await serve(chain);
  await node.pruneState(1, 295);
  const client = await dial(t, chain, [server]);
  assert.equal(text(await client.latest(feed)), "v600");
  await assert.rejects(client.latest("test/none"), { kind: "not-found" });
  assert.deepEqual(await values(client.since(feed, { after: 3 }), 597), numbered(4, 600));
  assert.deepEqual(await values(client.history("test/fork")), ["f600", ...numbered(599, 1)]);
  assert.deepEqual(await values(client.history(feed, { fromHeight: 2 })), numbered(4, 1));
  assert.deepEqual(await values(client.history(feed, { fromSequence: 3 })), numbered(3, 1));
  assert.deepEqual((await entriesOf(client.unverifiedStreams("test/"))).map((head) => head.stream), [feed, "test/fork"]);
});

test("a hundred followers share one watch, which wakes them without a poll", { timeout: patience }, async (t) => {
  const chain = await feedChain(2);
  // A block that the server's poll finds before its event is announced without its changes.
  const { node, server } = await serve(chain, { pollMillis: 3600_000 });
  await eventually(node.subscribers);
  const sockets = [];
  const counter = createServer((socket) => {
    const upstream = connectTcp(new URL(server.url).port, "127.0.0.1");
    sockets.push(socket);
    socket.on("close", () => upstream.destroy()).on("error", () => {});
    socket.pipe(upstream.on("error", () => socket.destroy())).pipe(socket);
  }).listen(0, "127.0.0.1");
  await once(counter, "listening");
  t.after(() => [counter.close(), sockets.forEach((socket) => socket.destroy())]);

  const client = await dial(t, chain, [{ url: `http://127.0.0.1:${counter.address().port}`, isServer: true }], { pollInterval: 3600_000 });
  const ids = Array.from({ length: 100 }, (_, i) => `test/s${i}`);
  let absent = 0;
  const results = Promise.all(ids.map((id) => values(client.since(id, { onState: ({ status }) => (absent += status === "absent") }))));
  await eventually(() => absent >= ids.length);
  await chain.publish(...ids.map((id) => finish(id, id)));
  assert.deepEqual((await results).flat(), ids);
  assert.ok(sockets.length <= 6, `${sockets.length} connections`);
});

test("a server's lies about cells and headers never reach the caller", async (t) => {
  const chain = await feedChain(12, 2);
  const { node, server } = await serve(chain);
  const proxy = await startProxy(server);
  for (const fault of [
    { name: "change-value", answers: "proved", consistent: true },
    { name: "change-value", answers: "unproved", from: 9, to: 9 },
    { name: "change-value", answers: "unproved", from: 9, to: 9, consistent: true },
    { name: "wrap-time", answers: "unproved", from: 9, to: 9 },
    { name: "wrap-end-state", answers: "unproved", from: 9, to: 9 },
    { name: "empty-answer", answers: "proved" },
    { name: "few-signatures", from: 2 },
    { name: "forge-header", from: 2 },
  ]) {
    await proxy.set(fault);
    const { entries, error } = await take((await dial(t, chain, [proxy])).since(feed), 1);
    assert.deepEqual([entries, error?.kind], [[], "verification"], `${fault.name}: ${error}`);
    assert.deepEqual(await values((await dial(t, chain, [proxy, node])).since(feed), 24), numbered(1, 24), fault.name);
  }
});

const dex = { prefixes: ["dex/"] };
const dexValues = ["a1", "a2", "a3", "b1", "b2", "a4", "b3", "a5"];

async function dexChain() {
  const chain = await Chain.start();
  await chain.blocks([
    { writes: [update("dex/a", "a1")] },
    { writes: [update("dex/b", "b1", "b2"), update("dex/a", "a2", "a3"), update("other/x", "x")], late: [update("dex/a", "a4")] },
    { writes: [update("other/x", "y")] },
    { writes: [finish("dex/b", "b3")] },
    { writes: [update("dex/a", "a5")] },
    {},
  ]);
  return chain;
}

test("subscriptions, however many, give what a node gives, and outlast a restart of the server", async (t) => {
  const chain = await dexChain();
  const { node, server } = await serve(chain);
  const truth = await entriesOf((await dial(t, chain, [node])).subscribe(dex, { fromHeight: 1 }), dexValues.length);
  assert.deepEqual(truth.map(text), dexValues);

  const client = await dial(t, chain, [server]);
  const subscriptions = Array.from({ length: 7 }, () => client.subscribe(dex, { fromHeight: 1 }));
  for (const entry of truth) {
    for (const subscription of subscriptions) assert.deepEqual((await subscription.next()).value, entry);
  }
  await chain.publish(update("dex/c", "c1"));
  for (const subscription of subscriptions) assert.equal(await nextValue(subscription), "c1");
  await server.stop();
  await chain.publish(update("dex/c", "c2"));
  await archived(await chain.server(node, { url: server.url }), chain.height - 1);
  for (const subscription of subscriptions) assert.equal(await nextValue(subscription), "c2");
  assert.deepEqual(client.liars, []);
});

test("a subscription that starts further back than the server pushes still catches up", async (t) => {
  const chain = await dexChain();
  const { server } = await serve(chain, { maxBehind: 2 });
  const refused = await fetch(`${server.url}/v1/subscribe?prefix=dex/&from_height=1`);
  assert.equal((await refused.json()).code, "OUT_OF_RANGE");
  assert.deepEqual(await values((await dial(t, chain, [server])).subscribe(dex, { fromHeight: 1 }), dexValues.length), dexValues);
});

test("a subscription's cursor resumes after any match, on any source", async (t) => {
  const chain = await dexChain();
  const { node, server } = await serve(chain);
  const clients = [await dial(t, chain, [server]), await dial(t, chain, [node])];
  const cursors = localStorageCursors("dex", memoryStorage());
  // Each run leaves while it holds its second match, which is then the next run's first.
  for (let i = 1; i < dexValues.length - 1; i++) {
    assert.deepEqual(await values(clients[i % 2].subscribe(dex, { cursors, fromHeight: 2 }), 2), dexValues.slice(i, i + 2));
  }

  const refusal = (message) => ({ name: "BadCursorError", message });
  await assert.rejects(clients[0].subscribe({ prefixes: ["dex/a"] }, { cursors }).next(), refusal(/other filters/));
  await assert.rejects(clients[0].since("vstream/journal", { cursors }).next(), refusal(/a subscription's/));
  const reset = await feedChain(2);
  await assert.rejects((await dial(t, reset, [await reset.node()])).subscribe(dex, { cursors }).next(), refusal(/reset/));
});

test("a subscription starts with the next block, and keeps that start though nothing has matched", async (t) => {
  const chain = await feedChain(2);
  await chain.blocks([{ writes: [update(feed, "committed")] }]);
  const client = await dial(t, chain, [await chain.node()]);
  const cursors = localStorageCursors("feed", memoryStorage());
  const leave = new AbortController();
  const first = client.subscribe({ streams: [feed] }, { cursors, signal: leave.signal, onCheckpoint: (height) => leave.abort(height) });
  assert.equal((await take(first)).error, BigInt(chain.height));
  await chain.publish(update(feed, "next"));
  assert.deepEqual(await values(client.subscribe({ streams: [feed] }, { cursors }), 1), ["next"]);
});

test("a subscription is exact, whatever the server does to it", { concurrency: 4 }, async (t) => {
  const chain = await dexChain();
  const { node, server } = await serve(chain);
  const lies = ["change-entry", "change-kind", "invent-entry", "repeat-entry", "reorder-entries", "omit-entry", "omit-stream", "repeat-stream", "omit-leaf", "omit-block", "early-checkpoint"];
  const outcomes = {
    ...Object.fromEntries(lies.map((name) => [name, "verification"])),
    ...Object.fromEntries(["claim-gap", "reorder-leaves", "repeat-block", "missing-checkpoints", "endless-event", "cut-event"].map((name) => [name, undefined])),
  };
  const check = async (t, name, kind) => {
    const proxy = await startProxy(server);
    const read = async (...sources) => {
      await proxy.set({ name, from: 2, to: 2, times: kind ? 0 : 1 });
      const client = await dial(t, chain, sources, name === "missing-checkpoints" ? { requestTimeout: 3000 } : {});
      const { entries, error } = await take(client.subscribe(dex, { fromHeight: 1 }), dexValues.length);
      return [entries.map(text), error?.kind];
    };
    assert.deepEqual(await read(proxy), [kind ? ["a1"] : dexValues, kind]);
    assert.ok((await proxy.fired(name)) > 0, "the fault did not fire");
    assert.deepEqual(await read(proxy, node), [dexValues, undefined]);
  };
  await Promise.all(Object.entries(outcomes).map(([name, kind]) => t.test(name, (t) => check(t, name, kind))));
});

test("a node's address in place of a server's, or the reverse, is explained", async (t) => {
  const chain = await feedChain(2);
  const { node, server } = await serve(chain);
  await assert.rejects(dial(t, chain, [{ url: node.url, isServer: true }], { connectTimeout: 1 }), { kind: "unavailable", message: /stream server's/ });
  await assert.rejects(dial(t, chain, [{ url: server.url }], { connectTimeout: 1 }), { kind: "unavailable", message: /CometBFT/ });
});
