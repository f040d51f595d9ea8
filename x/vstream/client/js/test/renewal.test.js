// Trust that outlives the root that a page was shipped with.
import assert from "node:assert/strict";
import { test } from "node:test";
import { quorumRoot, text } from "../dist/index.js";
import { Chain, startProxy, update } from "./support/harness.js";
import { archived, dial, eventually, feed, feedChain, memoryStorage, nextValue, patience } from "./support/reading.js";

const hour = 3600_000;
const day = 24 * hour;

/** Returns a chain whose first block is 20 days old. */
async function oldChain() {
  const chain = await Chain.start();
  await chain.blocks([{ age: 20 * day }, { age: 19 * day, writes: [update(feed, "v1")] }, {}, {}, {}]);
  return chain;
}

/** Returns a trust function that gives the first block, and later what `renew` does. It counts the renewals. */
function shipped(chain, renew = () => chain.root(chain.height)) {
  const trust = ({ expired }) => (expired ? renew(++trust.renewals) : chain.root(1));
  return Object.assign(trust, { renewals: 0 });
}

async function latest(t, chain, sources, options) {
  const client = await dial(t, chain, sources, options);
  return text(await client.latest(feed).finally(() => client.close()));
}

test("an expired root is renewed once, by a quorum, and later runs go on from the saved header", async (t) => {
  const chain = await oldChain();
  const nodes = [await chain.node(), await chain.node()];
  await assert.rejects(latest(t, chain, [nodes[0]]), { kind: "trust-expired" });

  const trust = shipped(chain, () => quorumRoot({ chainId: "simchain", nodes: nodes.map(({ url }) => url), quorum: 2, requestTimeout: patience }));
  const trustStorage = memoryStorage();
  const client = await dial(t, chain, nodes, { trust, trustStorage });
  assert.deepEqual((await Promise.all([feed, feed, feed].map((id) => client.latest(id)))).map(text), ["v1", "v1", "v1"]);
  client.close();
  await chain.publish(update(feed, "v2"));
  assert.deepEqual([await latest(t, chain, nodes, { trust, trustStorage }), trust.renewals], ["v2", 1]);
});

test("a follower that slept through the trusting period goes on, though the function fails at first", async (t) => {
  const chain = await feedChain(2);
  const trust = shipped(chain, (renewals) => (renewals === 1 ? Promise.reject(new Error("offline")) : chain.root(chain.height)));
  const entries = (await dial(t, chain, [await chain.node()], { trust })).since(feed, { after: 1 });
  assert.equal(await nextValue(entries), "v2");

  const now = Date.now;
  t.mock.method(Date, "now", () => now() + 15 * day);
  await chain.blocks([{ age: -15 * day, writes: [update(feed, "v3")] }, { writes: [update(feed, "v4")] }, {}]);
  assert.deepEqual([await nextValue(entries), await nextValue(entries), trust.renewals], ["v3", "v4", 2]);
});

test("a function that has nothing better leaves the error, and its root is checked like any other", async (t) => {
  const chain = await oldChain();
  const node = await chain.node();
  const read = (renew, options) => latest(t, chain, [node], { trust: shipped(chain, renew), ...options });
  await assert.rejects(read(() => chain.root(1)), { kind: "trust-expired" });
  await assert.rejects(read(() => chain.root(2)), { kind: "trust-expired" });
  await assert.rejects(read(() => undefined), { kind: "bad-request", message: /no trust root/ });
  await assert.rejects(read(async () => ({ ...(await chain.root(4)), chainId: "other" })), { kind: "bad-request", message: /"other"/ });
  await assert.rejects(read(async () => ({ ...(await chain.root(4)), height: 5 })), { kind: "verification", message: /is not the trust root/ });
  await assert.rejects(read(() => assert.fail("offline"), { timeout: 0 }), { kind: "unavailable", message: /the trust function failed: offline/ });
});

test("a root that is pruned is renewed only if every source lacks it", async (t) => {
  const chain = await feedChain(6);
  const [pruned, full] = [await chain.node(), await chain.node()];
  await pruned.pruneBlocks(5);
  await assert.rejects(latest(t, chain, [pruned], { timeout: 0 }), { kind: "unavailable", message: /a newer trust root may be needed/ });

  const trust = shipped(chain);
  const client = await dial(t, chain, [pruned, full], { trust });
  await client.latest("vstream/journal");
  assert.equal(trust.renewals, 0);
  assert.deepEqual([await latest(t, chain, [pruned], { trust }), trust.renewals], ["v6", 1]);
  await full.standAt(1);
  assert.deepEqual([await latest(t, chain, [pruned, full], { trust }), trust.renewals], ["v6", 2], "one that is stuck is not waited for");
});

test("a saved header serves after the sources have pruned it", async (t) => {
  const chain = await feedChain(3);
  const node = await chain.node();
  const trustStorage = memoryStorage();
  assert.equal(await latest(t, chain, [node], { trustStorage }), "v3");
  await chain.blocks([{}, {}, {}, { writes: [update(feed, "v4")] }, {}]);
  await node.pruneBlocks(chain.height - 1);
  const [[key, saved]] = trustStorage.items;
  assert.equal(await latest(t, chain, [node], { trustStorage, timeout: 0 }), "v4");

  trustStorage.setItem(key, JSON.stringify({ ...JSON.parse(trustStorage.getItem(key)), block: JSON.parse(saved).block }));
  await assert.rejects(latest(t, chain, [node], { trustStorage }), { kind: "bad-request", message: /its block is another/ });
});

test("a function that gives a new root each time fills no storage, and inherits no other root's header", async (t) => {
  const [chain, reset] = [await feedChain(6), await feedChain(2, 1, { validators: [50, 4] })];
  const trustStorage = memoryStorage();
  for (const [on, height, value] of [[chain, 1, "v6"], [chain, 2, "v6"], [reset, 1, "v2"]]) {
    assert.equal(await latest(t, on, [await on.node()], { trust: () => on.root(height), trustStorage, timeout: 0 }), value);
  }
  assert.equal(trustStorage.items.size, 1);
});

test("a conflict outlasts a function's next root, until its key is removed", async (t) => {
  const chain = await feedChain(3);
  const branch = await chain.branch();
  for (const each of [chain, branch]) await each.publish(update(feed, each === chain ? "true" : "false"));
  const [honest, forked] = [await chain.node(), await branch.node()];
  const trustStorage = memoryStorage();
  const read = (height, options) => latest(t, chain, [honest], { trust: () => chain.root(height), trustStorage, ...options });
  await assert.rejects(read(1, { witnesses: [forked.url] }), { message: /both are validly signed/ });
  await assert.rejects(read(2), { kind: "verification", message: /"vstream-conflict:simchain", so remove it/ });
  trustStorage.items.delete("vstream-conflict:simchain");
  assert.equal(await read(2), "true");
});

test("a run that resumed from storage and renewed its trust still judges a fork with other validators", async (t) => {
  const chain = await feedChain(3);
  const [honest, trustStorage] = [await chain.node(), memoryStorage()];
  let renewed;
  const trust = shipped(chain, () => chain.root(renewed));
  assert.equal(await latest(t, chain, [honest], { trust, trustStorage }), "v3");

  const now = Date.now;
  t.mock.method(Date, "now", () => now() + 15 * day);
  renewed = await chain.blocks([{ age: -15 * day }]);
  const branch = await chain.branch();
  await chain.blocks([{ writes: [update(feed, "true")] }, {}, {}]);
  await branch.blocks([{ writes: [update(feed, "false")], nextValidators: [50, 4] }, {}, {}]);
  const witnesses = [(await branch.node()).url];
  await assert.rejects(latest(t, chain, [honest], { trust, trustStorage, witnesses, timeout: 0 }), { kind: "verification", message: /both are validly signed/ });
});

test("a quick liar can neither age a quorum's root nor keep a slow source from voting", async () => {
  const chain = await feedChain(20);
  const branch = await chain.branch(10);
  await branch.advance(chain.height - 10);
  const [honest, old, slow] = [await chain.node(), await chain.node(), await startProxy(await chain.node())];
  await old.standAt(3);
  await slow.set({ name: "delay", millis: 1300 });
  const ask = (liar) => quorumRoot({ chainId: "simchain", nodes: [liar.url, honest.url, slow.url], quorum: 2, requestTimeout: patience, onWarning() {} });
  const { hash } = await chain.root(chain.height);
  for (const root of await Promise.all([old, await branch.node()].map(ask))) assert.equal(root.hash, hash);
});

test("a quorum outvotes, and waits for, no single source", async (t) => {
  const chain = await feedChain(3);
  const branch = await chain.branch();
  await chain.advance(3);
  await branch.blocks([{ writes: [update(feed, "false")] }, {}, {}, {}, {}]);
  const [a, b, forked, forkedToo] = [await chain.node(), await chain.node(), await branch.node(), await branch.node()];
  const server = await chain.server(a);
  await archived(server, chain.height - 1);
  const [far, hanging] = [await startProxy(forked), await startProxy(a)];
  await far.set({ name: "far-height" });
  await hanging.set({ name: "stall" });
  t.after(() => hanging.set());
  const foreign = await (await feedChain(9, 1, { chainId: "other" })).node();

  const warnings = [];
  const ask = (quorum, sources, more) => {
    const urls = (servers) => sources.filter(({ isServer = false }) => isServer === servers).map(({ url }) => url);
    return quorumRoot({ chainId: "simchain", nodes: urls(false), servers: urls(true), quorum, requestTimeout: patience, onWarning: (message) => warnings.push(message), ...more });
  };
  const truth = async (height) => ({ ...(await chain.root(height)), height: BigInt(height) });
  for (const sources of [[a, server], [foreign, a, b], [far, a, b], [hanging, a, b]]) assert.deepEqual(await ask(2, sources), await truth(chain.height));
  assert.deepEqual(await ask(2, [a, b], { height: 2 }), await truth(2));
  await eventually(async () => (await ask(2, [forked, a, b])) && warnings.some((message) => message.startsWith(`${forked.url} is outvoted`)));
  await b.standAt(chain.height - 1);
  assert.deepEqual(await ask(2, [far, a, b]), await truth(chain.height - 1));

  await assert.rejects(ask(2, [a, forked]), { kind: "unavailable", message: /no 2 sources agree/ });
  await assert.rejects(ask(3, [a, b, foreign]), { kind: "unavailable", message: /serves the chain "other"/ });
  await assert.rejects(ask(2, [a, server, forked, forkedToo], { height: chain.height }), { kind: "verification", message: /as many have/ });
  for (const quorum of [1, 3, "2", undefined]) await assert.rejects(ask(quorum, [a, b]), { kind: "bad-request", message: /from 2 to the number of sources/ });
  for (const url of [a.url, a.url + "/other-key"]) await assert.rejects(ask(2, [a, { url }]), { kind: "bad-request", message: /named twice/ });
});
