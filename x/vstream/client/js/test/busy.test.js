// A reader's cost follows what it reads, however much else the chain does.
import assert from "node:assert/strict";
import { test } from "node:test";
import { WebSocket } from "ws";
import { text } from "../dist/index.js";
import { leafBytes } from "../dist/journal/leaves.js";
import { merkleRoot } from "../dist/journal/merkle.js";
import { checkNothingHidden, treeRoot } from "../dist/journal/tree.js";
import { Budget } from "../dist/walk/budget.js";
import { Chain, startProxy, update } from "./support/harness.js";
import { archived, dial, eventually, meteredFetch, nextValue, numbered, patience, seeded, take, values } from "./support/reading.js";

const named = (count) => Array.from({ length: count }, (_, i) => `busy/${String(i).padStart(4, "0")}`);
const block = (ids, value) => ({ writes: ids.map((id) => update(id, value)) });

async function busyChain(ids, ...history) {
  const chain = await Chain.start({ validators: [0, 1] });
  await chain.blocks([{}, ...history.map((value) => block(ids, value)), {}]);
  const node = await chain.node();
  const server = await chain.server(node);
  await eventually(() => node.subscribers());
  await archived(server, chain.height - 1);
  return { chain, node, server };
}

test("one stream among 500 that change costs a few kilobytes a block", async (t) => {
  const ids = named(500);
  const { chain, node, server } = await busyChain(ids, "v1");
  const [watched, pushed, polled] = [meteredFetch(), meteredFetch(), meteredFetch()];
  const original = { fetch, WebSocket: globalThis.WebSocket };
  const dialWith = (source, fetch) => dial(t, chain, [source], { fetch, pollInterval: 3000, staleAfter: 3 * patience });
  const readers = [(await dialWith(server, watched)).since(ids[7]), (await dialWith(server, pushed)).subscribe({ streams: [ids[7]] }, { fromHeight: 2 }), (await dialWith(node)).since(ids[7])];

  // A node is heard over a WebSocket only with the global fetch.
  let announcements = 0;
  globalThis.WebSocket = class extends WebSocket {
    constructor(url) {
      super(url).on("message", (data) => ([polled.bytes, announcements] = [polled.bytes + data.length, announcements + 1]));
    }
  };
  const fromNode = meteredFetch(original.fetch);
  t.mock.method(globalThis, "fetch", (url, init) => (String(url).startsWith(node.url) ? fromNode : original.fetch)(url, init));
  t.after(() => (globalThis.WebSocket = original.WebSocket));

  const expect = async (value) => assert.deepEqual(await Promise.all(readers.map(nextValue)), [value, value, value]);
  await expect("v1");
  await eventually(() => announcements > 0);
  for (const meter of [watched, pushed, polled, fromNode]) meter.bytes = 0;
  for (const value of numbered(2, 4)) await Promise.all([expect(value), chain.blocks([block(ids, value), {}])]);
  for (const bytes of [watched.bytes, pushed.bytes, polled.bytes + fromNode.bytes]) assert.ok(bytes > 0 && bytes / 6 < 10_000, `${bytes} bytes in six blocks`);
});

test("a crowd of followers share their requests, even those that fall behind", async (t) => {
  const ids = named(64);
  const { chain, server } = await busyChain(ids, "v1");
  const proxy = await startProxy(server);
  let held;
  const holding = async (url, init) => {
    if (url.endsWith("/v1/watch")) await held;
    return fetch(url, init);
  };
  const client = await dial(t, chain, [proxy], { fetch: holding, pollInterval: patience, staleAfter: 3 * patience });
  const readers = ids.map((id) => client.since(id));
  const expect = async (value) => assert.deepEqual(new Set(await Promise.all(readers.map(nextValue))), new Set([value]));
  await expect("v1");

  // One answer of the watch tells of several blocks, and the last cannot be proved yet.
  let release;
  held = new Promise((resolve) => (release = resolve));
  await chain.advance();
  await archived(server, chain.height - 1);
  await proxy.set();
  await chain.blocks(numbered(2, 5).map((value) => block(ids, value)));
  await archived(server, chain.height - 1);
  release();
  for (const value of numbered(2, 4)) await expect(value);
  const { requests, calls } = await proxy.counts();
  assert.ok(requests <= 30, JSON.stringify(calls));
});

test("backlogs share one budget, and none waits for another", async (t) => {
  const budget = new Budget(1 << 20);
  const taker = () =>
    budget.spend(async function* (share) {
      for (;;) {
        const limit = share.limit();
        share.hold(limit);
        yield limit >> 10;
      }
    });
  const [a, b] = [taker(), taker()];
  const limits = [];
  for (const reader of [a, b, a, b]) limits.push((await reader.next()).value);
  await a.return();
  assert.deepEqual([...limits, (await b.next()).value], [1024, 16, 512, 512, 1024]);

  const ids = named(5);
  const history = numbered(1, 60);
  const { chain, node, server } = await busyChain(ids, ...history);
  for (const source of [node, server]) {
    const client = await dial(t, chain, [source], { memoryBudget: 40_000 });
    const readers = ids.map((id) => client.since(id));
    for (const value of history) for (const reader of readers) assert.equal(await nextValue(reader), value);
  }
});

test("a server cannot hide a wanted leaf in a partial tree", async (t) => {
  const ids = named(40);
  const { chain, node, server } = await busyChain(ids, "v1");
  const proxy = await startProxy(server);
  const cases = [[{ streams: [ids[0]] }, ids[0], 1], [{ streams: [ids[39]] }, ids[39], 1], ...[10, 15, 19].map((i) => [{ prefixes: ["busy/001"] }, ids[i], 10])];
  for (const [filter, stream, count] of cases) {
    const subscribe = async (...sources) => (await dial(t, chain, sources)).subscribe(filter, { fromHeight: 2 });
    await proxy.set();
    assert.equal((await values(await subscribe(proxy), count)).length, count);
    await proxy.set({ name: "hide-leaf", stream });
    const { entries, error } = await take(await subscribe(proxy), count);
    assert.deepEqual([entries, error?.kind], [[], "verification"], stream);
    assert.match(error.message, /it hides the part of its tree/);
    assert.deepEqual((await take(await subscribe(proxy, node), count)).entries.map(text), Array(count).fill("v1"));
  }
});

test("a partial tree passes only if it is whole and shows every wanted leaf", () => {
  const random = seeded(9);
  const name = () => "a/" + Array.from({ length: 1 + random(3) }, () => "abc"[random(3)]).join("");
  const verdicts = new Set();
  for (let round = 0; round < 2000; round++) {
    const leaves = [...new Set(Array.from({ length: 1 + random(12) }, name))].sort().map((id) => ({ id, firstSequence: 1n, digest: new Uint8Array(32) }));
    const [id, prefix] = [name(), name()];
    const names = { filters: [{ streams: [id], prefixes: [prefix] }] };
    const wanted = (leaf) => leaf.id === id || leaf.id.startsWith(prefix);
    // The honest server shows the wanted leaves, and those on either side of each place where one could be.
    const beside = (leaf, i) => [id, prefix].some((place) => (leaves[i - 1]?.id ?? "") < place && place < (leaves[i + 1]?.id ?? "~"));
    const honest = random(2);
    const shown = leaves.filter((leaf, i) => (honest ? wanted(leaf) || beside(leaf, i) || leaves[i - 1]?.id.startsWith(prefix) : random(3)));
    const prune = (part, depth) => {
      if (!part.some((leaf) => shown.includes(leaf))) return [{ depth, hash: merkleRoot(part.map(leafBytes)) }];
      const split = 2 ** Math.ceil(Math.log2(part.length) - 1);
      return part.length === 1 ? [{ depth, leaf: part[0] }] : [...prune(part.slice(0, split), depth + 1), ...prune(part.slice(split), depth + 1)];
    };
    const nodes = prune(leaves, 0);
    assert.deepEqual(treeRoot(nodes), merkleRoot(leaves.map(leafBytes)));
    for (const broken of [nodes.slice(1), [...nodes, nodes[0]], [{ ...nodes[0], depth: nodes[0].depth + 1 }, ...nodes.slice(1)]]) assert.throws(() => treeRoot(broken));

    const hidesOne = leaves.some((leaf) => wanted(leaf) && !shown.includes(leaf));
    if (hidesOne) assert.throws(() => checkNothingHidden(nodes, names), /it hides/);
    else if (honest) checkNothingHidden(nodes, names);
    verdicts.add(hidesOne);
  }
  assert.equal(verdicts.size, 2);
});
