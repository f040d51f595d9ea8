// Reading forward by the log's paths, and without them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fromHex, toHex } from "../dist/bytes.js";
import { text } from "../dist/index.js";
import { auditedRoot } from "../dist/journal/merkle.js";
import { decodeLog } from "../dist/journal/path.js";
import { Chain, fork, startProxy, update } from "./support/harness.js";
import { repository } from "./support/needs.js";
import { archived, dial, entriesOf, feed, feedChain, meteredFetch, numbered, servePaths, take, values } from "./support/reading.js";

test("the log's vectors decode, and each path holds for its own leaf alone", () => {
  const vectors = JSON.parse(readFileSync(join(repository, "x/vstream/types/testdata/log.json"), "utf8"));
  assert.ok(vectors.logs.length > 1);
  for (const { first_sequence: first, size, imports, root, stored, paths } of vectors.logs) {
    assert.deepEqual(decodeLog(fromHex(stored)), { first: BigInt(first), size: BigInt(size), imports: imports.map(BigInt), root: fromHex(root) });
    for (const [i, path] of paths.entries()) {
      const rootAt = (index, steps = path) => toHex(auditedRoot(fromHex(vectors.leaves[i]), BigInt(index), BigInt(size), steps.map(fromHex)) ?? new Uint8Array());
      for (let index = 0; index < size; index++) assert.equal(rootAt(index) === root, index === i);
      assert.equal(rootAt(i, [...path, root]), "");
    }
  }
  const peak = "1a20" + "00".repeat(32);
  for (const stored of ["", "0802", "08011001", `08011003${peak}`, `08011001${peak}220102`, `08011002${peak}22020101`]) {
    assert.throws(() => decodeLog(fromHex(stored)), /malformed/, stored);
  }
});

test("a long backlog", async (t) => {
  const length = 1200;
  const valueAt = (i) => `v${i + 1}`.padEnd(1000);
  const all = Array.from({ length }, (_, i) => valueAt(i));
  const chain = await Chain.start({ validators: [0, 1] });
  await chain.blocks([...all.map((value) => ({ writes: [update(feed, value)] })), {}, {}]);
  const { node, server } = await servePaths(chain);

  for (const [name, source] of [["a server", server], ["a node", node]]) {
    await t.test(`starts at once from ${name}, and comes whole`, async (t) => {
      const fetch = meteredFetch();
      assert.deepEqual(await values((await dial(t, chain, [source], { fetch })).since(feed), 1), [all[0]]);
      assert.ok(fetch.bytes < (length * 1000) / 4, `${fetch.bytes} bytes`);
      const progress = [];
      const client = await dial(t, chain, [source], { memoryBudget: 1 << 20 });
      assert.deepEqual(await values(client.since(feed, { after: 2, onProgress: (...report) => progress.push(report) }), length - 2), all.slice(2));
      assert.deepEqual(progress.at(-1), [BigInt(length - 2), BigInt(length - 2)]);
      assert.ok(progress.every(([verified], i) => i === 0 || verified > progress[i - 1][0]));
    });
  }

  await t.test("comes whole from a node under a root that is too new for old proofs", async (t) => {
    const client = await dial(t, chain, [node], { trust: await chain.root(chain.height) });
    assert.deepEqual(await values(client.since(feed, { after: 600 }), 600), all.slice(600));
  });

  await t.test("is not read on the way to an old entry, under a root that is too new for old proofs", async (t) => {
    for (const from of [{ fromSequence: 3 }, { fromHeight: 3 }]) {
      const fetch = meteredFetch();
      const client = await dial(t, chain, [server], { fetch, trust: await chain.root(chain.height) });
      assert.deepEqual(await values(client.history(feed, from)), all.slice(0, 3).reverse());
      assert.ok(fetch.bytes < (length * 1000) / 4, `${fetch.bytes} bytes`);
    }
  });

  await t.test("is not read before a subscription's first match, under an old root or a new one", async (t) => {
    const proxy = await startProxy(server);
    await proxy.set({ name: "change-value", answers: "unproved", stream: "vstream/journal", from: length - 1, to: length - 1, times: 1 });
    for (const root of [0, chain.height]) {
      // The budget keeps the page that is fetched ahead from reaching the end.
      const client = await dial(t, chain, [proxy], { trust: await chain.root(root), memoryBudget: 1 << 20 });
      assert.deepEqual(await values(client.subscribe({ streams: [feed] }, { fromHeight: 7 }), 1), [all[6]]);
      client.close();
    }
    assert.equal(await proxy.fired("change-value"), 0);
  });
});

test("a deep fork takes few requests, and each ancestor is cut at its branch", async (t) => {
  const depth = 100;
  const chain = await feedChain(1, 2, { validators: [0, 1] });
  const id = (i) => (i === 0 ? feed : `test/fork${i}`);
  await chain.blocks([...Array.from({ length: depth }, (_, i) => ({ writes: [fork(id(i + 1), id(i), i + 1, `v${i + 2}`, "left behind")] })), {}]);
  const proxy = await startProxy((await servePaths(chain)).server);
  const client = await dial(t, chain, [proxy], { pollInterval: 3600_000 });
  assert.deepEqual(await values(client.since(id(depth)), 1), ["v1"]);
  assert.ok((await proxy.counts()).requests <= 20, JSON.stringify(await proxy.counts()));
  assert.deepEqual(await values(client.since(id(depth)), depth + 2), [...numbered(1, depth + 1), "left behind"]);
  assert.deepEqual(await values(client.since(id(depth), { after: 50 }), 2), numbered(51, 52));

  const forks = Array.from({ length: depth }, (_, i) => ({ stream: id(i + 1), parent: id(i), sequence: BigInt(i + 1) })).reverse();
  assert.deepEqual([await client.forks(id(depth)), await client.forks(feed)], [forks, []]);
  const recent = await dial(t, chain, [proxy], { trust: await chain.root(chain.height) });
  for (const from of [{ fromSequence: 50 }, { fromHeight: 52 }]) {
    const met = [];
    assert.deepEqual(await values(recent.history(id(depth), { ...from, onFork: (each) => met.push(each) })), numbered(50, 1));
    assert.deepEqual(met, forks);
  }
});

test("it walks on a chain of format 1, and before the log's first leaf", async (t) => {
  const chain = await feedChain(20, 1, { format1: true });
  const old = await chain.server(await chain.node());
  await archived(old, chain.height - 1);
  assert.deepEqual(await values((await dial(t, chain, [old])).since(feed), 20), numbered(1, 20));
  await old.stop();

  await chain.startLog();
  await chain.blocks([...numbered(21, 40).map((value) => ({ writes: [update(feed, value)] })), {}]);
  const proxy = await startProxy((await servePaths(chain, 20)).server);
  const client = await dial(t, chain, [proxy], { memoryBudget: 20_000 });
  assert.deepEqual(await values(client.since(feed), 40), numbered(1, 40));
  assert.ok((await proxy.counts()).calls["/v1/path"] > 0);
  assert.deepEqual(client.liars, []);
});

test("history that a server lacks is one exact gap, or comes from a node", async (t) => {
  const chain = await feedChain(40);
  const [pruned, archive] = [await chain.node(), await chain.node()];
  await pruned.pruneState(1, 10);
  const server = await chain.server(pruned);
  await entriesOf((await dial(t, chain, [server])).history(feed), 30);
  const gaps = [];
  const onGap = ({ first, last }) => gaps.push([first, last]);
  assert.deepEqual(await values((await dial(t, chain, [server])).since(feed, { onGap }), 30), numbered(11, 40));
  assert.deepEqual(gaps, [[1n, 10n]]);
  assert.deepEqual(await values((await dial(t, chain, [server, archive])).since(feed), 40), numbered(1, 40));
});

test("a server that lies about paths", async (t) => {
  const [copy, other, child] = ["test/copy", "test/other", "test/child"];
  const chain = await Chain.start({ validators: [0, 1] });
  const writes = (value) => [update(feed, value), update(copy, value), update(other, `not ${value}`)];
  await chain.blocks(numbered(1, 12).map((value) => ({ writes: writes(value) })));
  await chain.blocks([{ writes: [fork(child, feed, 12, "v13")] }, ...numbered(14, 20).map((value) => ({ writes: [update(child, value), ...writes("later")] })), {}]);
  const { node, server } = await servePaths(chain);
  const proxy = await startProxy(server);
  const read = async (t, fault, id, sources) => {
    await proxy.set(fault, ...(fault.method?.includes("/v1/history") ? [{ name: "post-only" }] : [])); // a page that a cache can hold has no path
    const client = await dial(t, chain, sources);
    const { entries, error } = await take(client.since(id), 12);
    assert.ok(entries.every((entry) => entry.stream === id));
    return [entries.map(text), error?.kind, client.liars.length];
  };

  const anyPath = [
    ...["change-leaf-path", "change-log-path", "change-journal-sequence", "change-path-time", "other-log-size", "earlier-path", "later-path"].map((name) => ({ name })),
    { name: "earlier-path", consistent: true },
    ...[other, copy].flatMap((stream) => [false, true].map((consistent) => ({ name: "other-publisher", other: stream, consistent }))),
  ];
  const lies = [
    ...anyPath.flatMap((fault) => [
      { ...fault, method: "/v1/history", stream: feed },
      ...(fault.name === "later-path" ? [] : [{ ...fault, method: "/v1/path", stream: feed }]), // there a later path is an honest answer
      { ...fault, method: "/v1/ancestry", stream: fault.name === "earlier-path" ? feed : child }, // the child has no earlier entry
    ]),
    { name: "other-parent", other },
    { name: "shift-branch" },
    { name: "shift-branch", consistent: true },
    { name: "change-log" },
    { name: "deny-log" },
  ];
  for (const fault of lies) {
    await t.test(JSON.stringify(fault), async (t) => {
      assert.deepEqual(await read(t, fault, child, [proxy]), [[], "verification", 1]);
      assert.deepEqual((await read(t, fault, child, [proxy, node])).slice(0, 2), [numbered(1, 12), undefined]);
    });
  }

  await t.test("is caught when it invents a branch from a stream with other values, or from the stream itself", async (t) => {
    for (const parent of [other, feed]) assert.deepEqual(await read(t, { name: "invent-branch", other: parent, stream: feed }, feed, [proxy]), [[], "verification", 1]);
  });

  await t.test("changes nothing by withholding paths, or by naming a copy as the parent", async (t) => {
    for (const fault of [{ name: "no-paths" }, { name: "no-paths", method: "/v1/path,/v1/ancestry,/v1/history" }, { name: "withhold-log" }, { name: "other-parent", other: copy }]) {
      assert.deepEqual(await read(t, fault, child, [proxy]), [numbered(1, 12), undefined, 0], fault.name);
      assert.ok((await proxy.fired(fault.name)) > 0, fault.name);
    }
  });
});
