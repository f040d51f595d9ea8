// Sources that fail, lag, prune and fork, and what is trusted.
import assert from "node:assert/strict";
import { test } from "node:test";
import { connect, StaleError, text, unverifiedRoot } from "../dist/index.js";
import { Chain, finish, fork, startProxy, update } from "./support/harness.js";
import { dial, entriesOf, eventually, feed, feedChain, memoryStorage, nextValue, numbered, take, values } from "./support/reading.js";

const hour = 3600_000;
const range = (gap) => [gap.kind, gap.first, gap.last];

async function latestValue(t, chain, nodes, options) {
  const client = await dial(t, chain, nodes, options);
  return text(await client.latest(feed).finally(() => client.close()));
}

test("bad endpoints are passed over", async (t) => {
  const chain = await feedChain(30);
  const [good, dead, stale, pruned] = await Promise.all([1, 2, 3, 4].map(() => chain.node()));
  const hanging = await startProxy(good);
  const wrong = await (await feedChain(40, 2, { chainId: "other" })).node();
  await Promise.all([dead.stop(), stale.standAt(10), pruned.pruneState(1, 24), pruned.pruneBlocks(25), hanging.set({ name: "stall" })]);

  for (const bad of [dead, stale, pruned, hanging, wrong]) {
    const client = await dial(t, chain, [bad, good]);
    await eventually(async () => (await client.latest(feed)).sequence === 30n); // the good node may be slower than the grace at first
    assert.deepEqual(await values(client.since(feed), 30), numbered(1, 30));
    assert.ok(client.liars.every((liar) => liar.source === wrong.url));
    client.close();
  }
  await assert.rejects(dial(t, chain, [wrong]), { kind: "verification", message: /"other"/ });
  await assert.rejects(dial(t, chain, [dead], { connectTimeout: 1 }), { kind: "unavailable", message: new RegExp(dead.url) });
});

test("a source that hangs only on state is not waited for again", async (t) => {
  const chain = await feedChain(1);
  const hanging = await startProxy(await chain.node());
  await hanging.set({ name: "stall", method: "/store/vstream/key" });
  const client = await dial(t, chain, [hanging, await chain.node()], { requestTimeout: 2000 });
  const asked = async () => (await hanging.counts()).calls["/vstream.v1.Query/Heads"] ?? 0;
  // On a busy machine the good source may be slow too, so one run of quick reads will do.
  for (let stalls = 0, since = 0; (await asked()) < since + 10; ) {
    await client.latest(feed);
    const fired = await hanging.fired("stall");
    if (fired > stalls || fired === 0) [stalls, since] = [fired, await asked()];
    assert.ok(stalls < 5);
  }
});

test("a signal ends a read that waits for a connection", async (t) => {
  const chain = await feedChain(1);
  const proxy = await startProxy(await chain.node());
  const client = await dial(t, chain, [proxy]);
  await proxy.set({ name: "stall" });
  const connections = 6;
  let ended = 0;
  for (let i = 0; i < connections; i++) void take(client.unverifiedStreams(), 1).then(() => ended++);
  await eventually(async () => (await proxy.fired("stall")) === connections);
  await assert.rejects(client.unverifiedStreams("", { signal: AbortSignal.timeout(10) }).next(), { name: "TimeoutError" });
  assert.deepEqual([ended, await proxy.fired("stall")], [0, connections], "it waited until a connection was free");
  await proxy.set();
  assert.equal(text(await client.latest(feed)), "v1");
});

test("history is pieced together from several nodes", async (t) => {
  const chain = await feedChain(60);
  const [old, middle, recent] = await Promise.all([1, 2, 3].map(() => chain.node()));
  await Promise.all([old.standAt(20), middle.standAt(40), middle.pruneState(1, 20), recent.pruneState(1, 40)]);
  const client = await dial(t, chain, [old, middle, recent]);
  assert.deepEqual(await values(client.since(feed), 60), numbered(1, 60));
  assert.deepEqual(client.liars, []);
});

test("a follower outlasts outages", async (t) => {
  const chain = await feedChain(1);
  const [first, second] = [await chain.node(), await chain.node()];
  const proxy = await startProxy(second);
  const client = await dial(t, chain, [first, proxy], { requestTimeout: 2000, timeout: 1000 });
  const entries = client.since(feed);
  assert.equal(await nextValue(entries), "v1");
  const outages = [
    [first.stop],
    [() => proxy.set({ name: "stall" }), first.start],
    [first.stop, second.stop, proxy.set, second.start],
    [() => proxy.set({ name: "lose-reply", times: 3 })],
    [first.start, () => first.standAt(chain.height)],
  ];
  for (const [i, steps] of outages.entries()) {
    for (const step of steps) await step();
    await chain.publish(update(feed, `v${i + 2}`));
    assert.equal(await nextValue(entries), `v${i + 2}`);
  }
  assert.deepEqual(client.liars, []);
});

test("reads never go backward behind a load balancer", async (t) => {
  const chain = await feedChain(30);
  const [ahead, behind, pruned] = await Promise.all([1, 2, 3].map(() => chain.node()));
  await Promise.all([behind.standAt(20), pruned.pruneState(1, 27)]);
  const balancer = await startProxy(ahead, behind, pruned);
  await balancer.set({ name: "balance" });
  const client = await dial(t, chain, [balancer]);
  for (let i = 0, newest = 0n; i < 10; i++) {
    const { sequence } = await client.latest(feed);
    assert.ok(sequence >= newest);
    newest = sequence;
  }
  assert.deepEqual(await values(client.since(feed), 30), numbered(1, 30));
  assert.deepEqual(client.liars, []);
});

test("many streams share each request and each header", async (t) => {
  const chain = await feedChain(1);
  const proxy = await startProxy(await chain.node());
  const client = await dial(t, chain, [proxy], { pollInterval: 500 });
  const ids = Array.from({ length: 40 }, (_, i) => `test/s${i}`);
  let absent = 0;
  const results = Promise.all(ids.map((id) => values(client.since(id, { onState: ({ status }) => (absent += status === "absent") }))));
  await eventually(() => absent >= ids.length);
  const before = await proxy.counts();
  assert.ok(before.requests < ids.length, `${before.requests} requests`);
  await chain.publish(...ids.map((id) => finish(id, id)));
  assert.deepEqual((await results).flat(), ids);
  assert.ok((await proxy.counts()).calls.commit <= 4, "the root, and at most one for each height read");
});

test("gaps", async (t) => {
  const chain = await feedChain(30, 2);
  const node = await chain.node();
  await node.pruneState(5, 10); // the oldest cells are there, and cannot be linked
  const client = await dial(t, chain, [node]);

  const back = await take(client.history(feed));
  assert.deepEqual([back.entries.map(text), range(back.error)], [numbered(60, 21), ["gap", 1n, 20n]]);
  const forth = await take(client.since(feed, { after: 3 }));
  assert.deepEqual([forth.entries, range(forth.error)], [[], ["gap", 4n, 20n]]);

  const gaps = [];
  assert.deepEqual(await values(client.since(feed, { onGap: (gap) => gaps.push(range(gap)) }), 40), numbered(21, 60));
  assert.deepEqual(gaps, [["gap", 1n, 20n]]);
  assert.deepEqual(await values(client.since(feed, { after: 20n }), 40), numbered(21, 60));
});

test("a backlog past the memory budget is fetched again", async (t) => {
  const chain = await feedChain(200);
  const node = await chain.node();
  const client = await dial(t, chain, [node], { memoryBudget: 20_000 });
  const progress = [];
  assert.deepEqual(await values(client.since(feed, { onProgress: (...report) => progress.push(report) }), 200), numbered(1, 200));
  assert.deepEqual(progress.at(-1), [200n, 200n]);

  // Pruning that overtakes the reader is a gap, which shows that the cells were not kept.
  const entries = client.since(feed);
  assert.equal(await nextValue(entries), "v1");
  await node.pruneState(1, 149);
  const rest = await take(entries, 100);
  assert.deepEqual([rest.error.kind, rest.error.first], ["gap", BigInt(rest.entries.length + 2)]);
});

test("catch-up from a node is batched, whatever the stream's rhythm", async (t) => {
  for (const pause of [() => 0, () => 3, (n) => (n % 40 === 39 ? 100 : 0)]) {
    const chain = await Chain.start({ initialHeight: 1_000_000, validators: [0, 1] });
    const all = numbered(1, 200);
    await chain.blocks([...all.flatMap((value, n) => [{ writes: [update(feed, value)] }, ...Array(pause(n)).fill({})]), {}]);
    const proxy = await startProxy(await chain.node());
    const client = await dial(t, chain, [proxy], { pollInterval: hour });
    assert.deepEqual(await values(client.since(feed), 200), all);
    assert.ok((await proxy.counts()).requests < 100);
    await proxy.set();
    assert.deepEqual(await values(client.history(feed, { fromSequence: 50 }), 1), ["v50"]);
    assert.ok((await proxy.counts()).requests < 20, "bisection, not a walk");
  }
});

test("reading across a restart from an export", async (t) => {
  const old = await feedChain(8, 2);
  const oldClient = await dial(t, old, [await old.node()]);
  const cursors = (await entriesOf(oldClient.since(feed), 16)).map((entry) => oldClient.cursor(entry));
  for (const initialHeight of [1, old.height + 1]) {
    const chain = await Chain.start({ chainId: "restarted", initialHeight, exportOf: old.chain });
    await chain.advance(3);
    await chain.blocks([{ writes: [update(feed, "v17")] }, { writes: [fork("test/fork", feed, 16, "f17")] }]);
    await chain.advance(12);
    const client = await dial(t, chain, [await chain.node()]);

    const back = await take(client.history(feed));
    assert.deepEqual([back.entries.map(text), range(back.error)], [numbered(17, 15), ["gap", 1n, 14n]]);
    assert.deepEqual(await values(client.history("test/fork"), 3), ["f17", "v16", "v15"]);
    assert.deepEqual(await values(client.since(feed, { after: cursors[14] }), 2), ["v16", "v17"]);
    for (const fromHeight of [initialHeight, initialHeight + 1]) assert.deepEqual(await values(client.history(feed, { fromHeight }), 1), ["v16"]);
    assert.deepEqual(range((await take(client.since(feed, { after: cursors[3], onGap() {} }), 1)).error), ["gap", 5n, 14n]);
    assert.deepEqual(await values(client.subscribe({ prefixes: [""] }, { fromHeight: 1 }), 2), ["v17", "f17"]);
  }
});

// An export keeps the genesis time, so the new chain's first block is older than the imported cells.
test("history from a pruned height keeps what was imported", async (t) => {
  const chain = await Chain.start({ exportOf: (await feedChain(8)).chain });
  await chain.blocks([{ age: hour }]);
  await chain.advance(12);
  await chain.publish(update(feed, "v9"));
  const node = await chain.node();
  await node.pruneState(1, 9);
  assert.deepEqual(await values((await dial(t, chain, [node])).history(feed, { fromHeight: 4 }), 1), ["v8"]);
});

test("an imported stream is not read again at each block", async (t) => {
  const blocks = 10;
  const chain = await Chain.start({ exportOf: (await feedChain(3 * blocks)).chain });
  await chain.advance(3);
  const proxy = await startProxy(await chain.node());
  const client = await dial(t, chain, [proxy], { pollInterval: 100 });
  let reads = 0;
  const store = client.watch(feed);
  t.after(store.subscribe(({ status }) => (reads += status === "live")));
  await eventually(() => reads);
  await chain.publish(update(feed, "new"));
  await eventually(() => store.state.entry.height === 4n);
  reads = 0;
  const polls = async () => (await proxy.counts()).calls["/vstream.v1.Query/Heads"];
  for (let i = 0; i < blocks; i++) {
    await chain.advance();
    const before = await polls();
    await eventually(async () => (await polls()) > before + 1);
  }
  assert.ok(reads < blocks - 1, `${reads} reads`); // audits make some
});

test("validators may change completely", async (t) => {
  const chain = await feedChain(1);
  for (const nextValidators of [[2, 4], [10, 3], [100, 130], [300, 1]]) await chain.blocks([{ nextValidators }, {}, {}, {}, {}, {}]);
  assert.equal(await latestValue(t, chain, [await chain.node()]), "v1");
});

test("a saved header keeps trust alive, and keeps a later client from going backward", async (t) => {
  const chain = await Chain.start();
  await chain.blocks([{ age: 3 * hour }, { writes: [update(feed, "v1")] }, {}, {}, {}, {}]);
  const node = await chain.node();
  const trustStorage = memoryStorage();
  const read = (options) => latestValue(t, chain, [node], { trustStorage, trustingPeriod: 2 * hour, ...options });
  await assert.rejects(read(), { kind: "trust-expired" });
  assert.equal(await read({ trustingPeriod: 4 * hour }), "v1");

  await chain.publish(update(feed, "v2"));
  await node.pruneBlocks(6);
  assert.equal(await read(), "v2");
  await node.unprune();
  await node.standAt(5);
  await assert.rejects(read({ timeout: 0 }), { kind: "unavailable", message: /behind/ });

  const [key] = trustStorage.items.keys();
  trustStorage.setItem(key, "{");
  await assert.rejects(read(), { kind: "bad-request", message: new RegExp(key) });
});

test("a saved header in format 1 opens", async (t) => {
  const chain = await feedChain(4);
  const [root, newer] = [await chain.root(1), await chain.root(5)];
  const trustStorage = memoryStorage();
  trustStorage.setItem(`vstream-trust:simchain:1:${root.hash}`, `{"version":1,"height":"5","hash":"${newer.hash}","time":"2023-11-14T22:13:40.5Z"}`);
  const node = await chain.node();
  await node.pruneBlocks(4);
  assert.equal(await latestValue(t, chain, [node], { trust: root, trustStorage, timeout: 0 }), "v4");
});

test("a reset chain fails verification", async (t) => {
  const chain = await feedChain(10);
  const reset = await feedChain(20, 1, { validators: [50, 4] });
  await assert.rejects(latestValue(t, chain, [await reset.node()]), { kind: "verification", message: /reset/ });

  // One that shares the root, and is below the trusted height, is not taken for a lagging one.
  const trustStorage = memoryStorage();
  await latestValue(t, chain, [await chain.node()], { trustStorage });
  const again = await chain.branch(1);
  await again.advance(3);
  await assert.rejects(latestValue(t, chain, [await again.node()], { trustStorage }), { kind: "verification", message: /the chain was reset/ });
});

test("witnesses and second sources reveal a fork", async (t) => {
  const chain = await feedChain(3);
  const branch = await chain.branch();
  await chain.publish(update(feed, "true"));
  await branch.publish(update(feed, "false"));
  const [honest, forked, lagging] = [await chain.node(), await branch.node(), await chain.node()];
  await lagging.standAt(3);
  const forger = await startProxy(honest);
  await forger.set({ name: "forge-header", from: 2 });
  const conflict = { kind: "verification", message: /both are validly signed/ };

  await assert.rejects(latestValue(t, chain, [forked], { witnesses: [honest.url] }), conflict);
  const client = await dial(t, chain, [forked, honest]);
  await eventually(() => client.latest(feed).then(() => false, Boolean)); // a second node is compared in passing, so it may come late
  await assert.rejects(client.latest(feed), conflict);

  assert.equal(await latestValue(t, chain, [honest], { witnesses: [forger.url, lagging.url, honest.url] }), "true");
  await assert.rejects(latestValue(t, chain, [honest], { witnesses: [lagging.url], requestTimeout: 3000, timeout: 1000 }), { kind: "unavailable", message: /no witness confirms/ });
});

test("header times", async (t) => {
  const old = await feedChain(1, 1, { clockOffset: -hour });
  const node = await old.node();
  assert.equal(await latestValue(t, old, [node], { maxAge: 2 * hour }), "v1");
  await assert.rejects(latestValue(t, old, [node], { maxAge: 60_000 }), StaleError);

  const early = await feedChain(1, 1, { clockOffset: hour });
  const client = await dial(t, early, [await early.node()], { timeout: 0 });
  await assert.rejects(client.latest(feed), /check this machine's clock/);
  assert.deepEqual(client.liars, []);
});

test("only noVerify turns verification off", async (t) => {
  const chain = await feedChain(2);
  await chain.blocks([{ writes: [update(feed, "v3")] }]);
  const node = await chain.node();
  await assert.rejects(connect({ nodes: [node.url] }), { kind: "bad-request", message: /no trust root/ });
  assert.deepEqual(await unverifiedRoot({ nodes: [node.url], height: 2 }), { ...(await chain.root(2)), height: 2n });
  await assert.rejects(latestValue(t, chain, [node], { timeout: 0 }), { kind: "unavailable", message: /chain has stopped/ });
  const client = await dial(t, chain, [node], { noVerify: true, trust: undefined });
  assert.deepEqual(await values(client.history(feed)), numbered(3, 1));
  assert.equal(client.verified, undefined);
});
