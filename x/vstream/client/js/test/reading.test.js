// The reader's interface, on an honest node.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BadCursorError, connect, decode, json, localStorageCursors, text } from "../dist/index.js";
import { Chain, fail, finish, fork, startProxy, update } from "./support/harness.js";
import { dial, entriesOf, eventually, feed, feedChain, memoryStorage, nextValue, numbered, take, values } from "./support/reading.js";

async function setUp(t, blocks, perBlock, options) {
  const chain = await feedChain(blocks, perBlock);
  const node = await chain.node();
  return { chain, node, client: await dial(t, chain, [node], options) };
}

test("latest gives an entry with the command line's fields, or proves that there is none", async (t) => {
  const { client, chain } = await setUp(t, 3, 2);
  const { time, digest, ...entry } = await client.latest(feed);
  assert.deepEqual(entry, { stream: feed, sequence: 6n, height: 3n, kind: "update", value: new TextEncoder().encode("v6") });
  assert.ok(Math.abs(new Date(time) - Date.now()) < 3600_000);
  assert.match(digest, /^[0-9a-f]{64}$/);
  assert.equal(client.verified.hash, (await chain.root(chain.height)).hash);
  for (const id of ["a/first", "test/feee", "z/last"]) await assert.rejects(client.latest(id), { kind: "not-found" });
});

test("updates skips, since does not, and both wait for a stream and end with it", async (t) => {
  const { client, chain } = await setUp(t, 1, 1);
  const [updates, since] = [client.updates("test/new"), client.since("test/new")];
  const first = nextValue(updates);
  await chain.publish(update("test/new", "a", "b"));
  assert.equal(await first, "b");
  await chain.publish(update("test/new", "c"), fail("test/new", "boom"));
  assert.deepEqual((await entriesOf(updates)).map((entry) => [entry.kind, text(entry)]), [["fail", "boom"]]);
  assert.deepEqual(await values(since), ["a", "b", "c", "boom"]);
  assert.deepEqual(await values(client.since("test/new", { after: 4 })), []);
});

test("history starts where it is told, and crosses forks", async (t) => {
  const { client, chain } = await setUp(t, 4, 3);
  await chain.publish(update(feed, "v13"), fork("test/a", feed, 13, "a14"), update(feed, "v14"));
  await chain.publish(fork("test/b", "test/a", 0, "b15"), update("test/a", "a15"));
  assert.deepEqual(await values(client.history(feed, { fromHeight: 2 })), numbered(6, 1));
  assert.deepEqual(await values(client.history(feed, { fromSequence: 5n })), numbered(5, 1));
  assert.equal((await take(client.history(feed, { fromSequence: 99 }))).error.kind, "not-found");
  assert.equal((await take(client.history("test/a", { fromHeight: 99 }))).error.kind, "bad-request");

  const forks = [];
  const entries = await entriesOf(client.history("test/b", { onFork: (each) => forks.push(each) }));
  assert.deepEqual(entries.map(text), ["b15", "a14", ...numbered(13, 1)]);
  assert.ok(entries.every((entry) => entry.stream === "test/b"));
  assert.deepEqual(forks, [{ stream: "test/b", parent: "test/a", sequence: 14n }, { stream: "test/a", parent: feed, sequence: 13n }]);
  assert.deepEqual(await entriesOf(client.since("test/b"), 15), entries.toReversed());
});

test("a cursor store resumes after the last entry that was handled", async (t) => {
  const { client } = await setUp(t, 3, 3);
  const storage = memoryStorage();
  const cursors = localStorageCursors("app", storage);
  assert.deepEqual(await values(client.since(feed, { cursors }), 5), numbered(1, 5));
  // The loop left while it held v5, which may not have been handled.
  assert.deepEqual(await values(client.since(feed, { cursors }), 2), ["v5", "v6"]);

  const saved = storage.getItem(`app:${feed}`);
  for (const damaged of ["", "null", saved.slice(0, -5), saved.replace('"version":1', '"version":2'), saved.replace('"5"', '"4"'), saved.replace(feed, "a/b")]) {
    storage.setItem(`app:${feed}`, damaged);
    assert.ok((await take(client.since(feed, { cursors }), 1)).error instanceof BadCursorError, damaged);
  }
});

test("a cursor in format 1 opens", () => {
  const storage = memoryStorage();
  const [digest, time] = ["ab".repeat(32), "2023-11-14T22:13:40.5Z"];
  storage.setItem("vstream-cursor:a/b", `{"version":1,"chain_id":"c","stream":"a/b","sequence":"7","digest":"${digest}","time":"${time}"}`);
  assert.deepEqual(localStorageCursors(undefined, storage).load("a/b"), { stream: "a/b", sequence: 7n, digest, chainId: "c", time });
});

test("a subscription's cursor in format 1 opens", async (t) => {
  const { client } = await setUp(t, 3, 2);
  const storage = memoryStorage();
  storage.setItem("vstream-cursor:vstream/journal", '{"version":1,"chain_id":"simchain","stream":"vstream/journal","sequence":"1","subscription":"4d53c9205b5d47dd:0:test/feed:3"}');
  const filters = [{ streams: [feed] }, { prefixes: ["b/", "a/"], kinds: ["finish"], where: [{ field: "a.b", op: "in", value: [1, "x"] }] }];
  assert.deepEqual(await values(client.subscribe(filters, { cursors: localStorageCursors(undefined, storage) }), 3), numbered(4, 6));
});

test("a cursor from a chain that was reset is refused, even if it is ahead", async (t) => {
  const before = await setUp(t, 6, 1);
  const entries = await entriesOf(before.client.since(feed), 6);
  const { client } = await setUp(t, 4, 1);
  for (const after of [entries[1], entries[3], entries[5]]) {
    assert.ok((await take(client.since(feed, { after }), 1)).error instanceof BadCursorError);
  }
});

test("a signal, return and close each end a read that is waiting", async (t) => {
  const { client } = await setUp(t, 1, 1);
  const waiting = async (options) => {
    let status;
    const entries = client.since("test/none", { ...options, onState: (state) => ({ status } = state) });
    const outcome = entries.next().catch((error) => error);
    await eventually(() => status === "absent");
    return { entries, outcome };
  };
  const controller = new AbortController();
  const [aborted, returned, closed] = [await waiting({ signal: controller.signal }), await waiting(), await waiting()];
  controller.abort();
  assert.equal((await aborted.outcome).name, "AbortError");
  await assert.rejects(client.latest(feed, { signal: controller.signal }), { name: "AbortError" });
  await returned.entries.return();
  assert.equal((await returned.outcome).done, true);
  client.close();
  assert.equal((await closed.outcome).kind, "closed");
  await assert.rejects(client.latest(feed), { kind: "closed" });
});

test("watch goes through the states that a page shows", async (t) => {
  const chain = await Chain.start();
  await chain.blocks([3, 2, 1].map((hours) => ({ age: hours * 3600_000 })));
  const proxy = await startProxy(await chain.node());
  const client = await dial(t, chain, [proxy], { staleAfter: 1800_000 });
  const stores = ["test/a", "test/b", "test/c"].map((id) => client.watch(id));
  const shown = stores.map(() => []);
  for (const [i, store] of stores.entries()) {
    store.subscribe(({ status, entry }) => {
      const line = entry ? `${status} ${text(entry)}` : status;
      if (shown[i].at(-1) !== line) shown[i].push(line);
    });
  }
  const reach = (...statuses) => eventually(() => stores.every((store, i) => store.state.status === (statuses[i] ?? statuses[0])));

  await reach("stale");
  await chain.advance();
  await reach("absent");
  await chain.publish(update("test/a", "1"), update("test/b", "1"), update("test/c", "1"));
  await reach("live");
  assert.equal(stores[0].state.verifiedHeight, BigInt(chain.height - 1));
  await proxy.set({ name: "drop-connection" });
  await reach("reconnecting");
  await proxy.set();
  await reach("live");
  await chain.publish(finish("test/a", "2"), fail("test/b", "2"));
  await reach("finished", "failed", "live");
  await proxy.set({ name: "change-value", consistent: true });
  await chain.publish(update("test/c", "2"));
  await reach("finished", "failed", "verification-failed");

  const common = ["loading", "stale", "absent", "live 1", "reconnecting 1", "live 1"];
  assert.deepEqual(shown, ["finished 2", "failed 2", "verification-failed 1"].map((last) => [...common, last]));
  assert.equal(stores[2].state.error.source, proxy.url);
});

test("subscribe works on a plain node, and notices what the node hides", async (t) => {
  const chain = await Chain.start();
  await chain.blocks([
    { writes: [update("dex/a", "1")] },
    { writes: [update("dex/b", "2", "30"), update("dex/a", "40"), update("other/x", "50")], late: [update("dex/a", "60")] },
    { writes: [fork("dex/c", "dex/b", 0, "70"), finish("dex/b", "3")] },
    {},
  ]);
  const node = await chain.node();
  const client = await dial(t, chain, [node]);
  const filters = [{ prefixes: ["dex/"], where: [{ field: ".", op: ">=", value: 10 }] }, { streams: ["dex/b"], kinds: ["finish"] }];
  const log = [];
  const matches = client.subscribe(filters, { fromHeight: 2, onCheckpoint: (height) => void log.push(height) });
  for await (const match of matches) {
    log.push(`${match.stream} ${match.sequence} ${text(match)} ${match.filters}`);
    if (text(match) === "70") await chain.publish(update("dex/new", "80"));
    if (text(match) === "80") break;
  }
  assert.deepEqual(log, [1n, "dex/a 2 40 0", "dex/b 2 30 0", "dex/a 3 60 0", 2n, "dex/b 3 3 1", "dex/c 3 70 0", 3n, 4n, "dex/new 1 80 0"]);

  const proxy = await startProxy(node);
  // A listing makes up for the events of block 1, but not of block 2 with its two flushes.
  for (const [fault, kind] of [[{ name: "hide-events", to: 2 }, "gap"], [{ name: "change-value", answers: "unproved", stream: "dex/b", consistent: true }, "verification"]]) {
    await proxy.set(fault);
    const { entries, error } = await take((await dial(t, chain, [proxy])).subscribe(filters, { fromHeight: 1 }), 1);
    assert.deepEqual([entries, error.kind, error.stream], [[], kind, kind === "gap" ? "vstream/journal" : undefined]);
  }
  await proxy.set({ name: "hide-events", to: 2 });
  const gaps = [];
  const skipping = (await dial(t, chain, [proxy])).subscribe(filters, { fromHeight: 1, onGap: (gap) => gaps.push([gap.first, gap.last]) });
  assert.deepEqual([await values(skipping, 2), gaps], [["3", "70"], [[2n, 3n]]]);
});

test("streams are listed page by page", async (t) => {
  const { client, chain } = await setUp(t, 1, 1);
  const ids = Array.from({ length: 450 }, (_, i) => `many/s${1000 + i}`);
  await chain.publish(...ids.map((id) => update(id, "x")));
  assert.deepEqual((await entriesOf(client.unverifiedStreams("many/"))).map((head) => head.stream), ids);
});

test("decoders name the entry that they refuse", () => {
  const entry = (value, kind = "update") => ({ stream: feed, sequence: 3n, kind, value: Uint8Array.from(Buffer.from(value)) });
  assert.deepEqual(json(entry('{"a":1}')), { a: 1 });
  assert.equal(decode(entry("abc"), { decode: (bytes) => bytes.length }), 3);
  assert.equal(text(entry("\ufeffa")), "\ufeffa");
  assert.throws(() => json(entry("{")), { kind: "decode", message: /sequence 3 of test\/feed/ });
  assert.throws(() => text(entry([0xff])), { kind: "decode" });
  assert.throws(() => json(entry("1", "fail")), /the stream failed: 1/);
});

test("bad arguments are refused with the reason", async (t) => {
  const { client, chain, node } = await setUp(t, 1, 1);
  const refusal = (message) => ({ kind: "bad-request", message });
  for (const id of ["", "feed", "a//b", "a/..", "a/", "a/é", "a/b\n", "a/" + "x".repeat(254), undefined]) await assert.rejects(client.latest(id), refusal(/stream ID/));
  for (const after of [-1, 1.5, 2 ** 53, "x"]) await assert.rejects(client.since(feed, { after }).next(), refusal(/whole number/));
  await assert.rejects(client.history(feed, { fromHeight: 0 }).next(), refusal(/fromHeight/));
  await assert.rejects(client.subscribe({ prefix: ["a/"] }).next(), refusal(/"prefix" is unknown/));

  const good = { nodes: [node.url], trust: await chain.root() };
  for (const [options, message] of [
    [{ nodes: [] }, /no source/],
    [{ nodes: node.url }, /arrays/],
    [{ nodes: ["ftp://user:secret@127.0.0.1"] }, /^(?!.*secret).*URL/],
    [{ trust: { ...good.trust, hash: "ab" } }, /64 hex digits/],
    [{ trust: { ...good.trust, height: 0 } }, /height/],
    [{ pollInterval: NaN }, /pollInterval/],
  ]) {
    await assert.rejects(connect({ ...good, ...options }), refusal(message));
  }
});
