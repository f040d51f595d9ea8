// The Go reader's cases of a lying node, through the same proxy.
import assert from "node:assert/strict";
import { test } from "node:test";
import { StreamCell } from "../dist/gen/vstream/v1/cell.js";
import { text } from "../dist/index.js";
import { Scope } from "../dist/scope.js";
import { Address } from "../dist/source/address.js";
import { NodeSource } from "../dist/source/node.js";
import { finish, plant, startProxy, update } from "./support/harness.js";
import { dial, entriesOf, eventually, feed, feedChain, nextValue, numbered, patience, take, values } from "./support/reading.js";

const head = (name, more) => ({ name, answers: "proved", ...more });
const past = (name, more) => ({ name, answers: "unproved", from: 9, to: 9, ...more });
const consistent = { consistent: true };

/** Each case has the kind of error that the liar alone causes, if any, and its faults. */
const lies = {
  "false absence": ["verification", head("false-absence", consistent)],
  "empty proved answer": ["verification", head("empty-answer")],
  "older head": ["verification", head("older-cell", consistent)],
  "too few signatures": ["verification", { name: "few-signatures", from: 2 }],
  "unsigned root": ["verification", { name: "few-signatures", to: 1 }],
  "forged root": ["verification", { name: "forge-header", to: 1 }],
  "empty in mid-history": ["gap", past("empty-answer")],
  "older in mid-history": ["gap", past("older-cell", { height: 5 })],
  "false prior stream": ["gap", past("hint-prior-stream")],
  "another stream's hint": ["verification", past("hint-prior-stream", { other: "vstream/journal" })],
  "dropped value": ["verification", past("drop-value")],
  "dropped value, renumbered": ["gap", past("drop-value", consistent)],
  "false prior height": [undefined, { name: "hint-prior-height", answers: "unproved" }],
  "false prior offset": [undefined, { name: "hint-prior-offset", answers: "unproved" }],
  "false imported flag": [undefined, { name: "hint-imported", answers: "unproved" }],
  "reordered batch": [undefined, { name: "reorder-batch" }],
  "refused batch": [undefined, { name: "refuse-batch", index: 1 }],
  "passing empty answer": [undefined, past("empty-answer", { times: 3 })],
};
for (const more of [{}, consistent]) {
  const suffix = more.consistent ? ", consistent" : "";
  const changes = ["change-value", "repeat-value", "wrap-time", "wrap-end-state"];
  for (const name of [...changes, "other-key", "other-store", "other-height"]) lies[`${name} in the head${suffix}`] = ["verification", head(name, more)];
  for (const name of changes) lies[`${name} in history${suffix}`] = ["verification", past(name, more)];
}
for (const name of ["change-header", "forge-header", "two-way-header"]) {
  lies[name] = ["verification", { name, stream: feed, from: 2 }, head("change-value", consistent)];
}

test("lies never reach the caller", { concurrency: 4 }, async (t) => {
  const chain = await feedChain(20, 2);
  const [upstream, honest] = [await chain.node(), await chain.node()];
  const [stored] = await new NodeSource(new Address(honest.url), { timeout: patience }).prove(new Scope(), 20n, [feed]);
  await chain.blocks([{ writes: [plant(feed, stored.value)] }, { writes: [finish(feed, "v41")] }, {}]);
  const truth = await entriesOf((await dial(t, chain, [honest])).since(feed));
  assert.deepEqual(truth.map(text), numbered(1, 41));

  const check = async (t, kind, faults) => {
    const proxy = await startProxy(upstream);
    const run = async (method, ...nodes) => {
      await proxy.set(...faults);
      const client = await dial(t, chain, nodes);
      const result = await take(client[method](feed));
      if (nodes.length === 1) assert.ok((await proxy.fired(faults[0].name)) > 0, "the fault did not fire");
      return { ...result, liars: client.liars };
    };

    const alone = await run("since", proxy);
    assert.equal(alone.error?.kind, kind, alone.error);
    assert.deepEqual(alone.entries, kind ? [] : truth);
    if (!kind) return;
    if (kind === "verification") assert.deepEqual([alone.liars, alone.error.source], [[alone.error], proxy.url]);

    const back = await run("history", proxy);
    assert.equal(back.error?.kind, kind, back.error);
    assert.deepEqual(back.entries, truth.toReversed().slice(0, back.entries.length));

    const helped = await run("since", proxy, honest);
    assert.ifError(helped.error);
    assert.deepEqual(helped.entries, truth);
    assert.ok(helped.liars.every((liar) => liar.source === proxy.url));
  };
  await Promise.all(Object.entries(lies).map(([name, [kind, ...faults]]) => t.test(name, (t) => check(t, kind, faults))));
});

test("a liar is reported with evidence, and not asked again", async (t) => {
  const chain = await feedChain(10);
  const [proxy, honest] = [await startProxy(await chain.node()), await chain.node()];
  await honest.pruneState(1, 7);
  await proxy.set({ name: "change-value", answers: "unproved", to: 7, ...consistent });
  const client = await dial(t, chain, [proxy, honest]);
  assert.equal((await take(client.history(feed))).error.kind, "gap");
  assert.equal(client.liars.length, 1);
  const evidence = StreamCell.decode(client.liars[0].evidence);
  assert.equal(evidence.sequence, 7n);
  assert.notEqual(Buffer.from(evidence.values[0]).toString(), "v7");

  await proxy.set();
  await honest.unprune();
  assert.deepEqual(await values(client.history(feed)), numbered(10, 1));
  assert.equal((await proxy.counts()).calls?.["/store/vstream/key"], undefined);
});

test("an older cell does not pass for the one at a height", async (t) => {
  const chain = await feedChain(20);
  const proxy = await startProxy(await chain.node());
  // By a proof at the height, and by the walk.
  for (const trust of [await chain.root(1), await chain.root(chain.height)]) {
    const read = async (limit) => take((await dial(t, chain, [proxy], { trust })).history(feed, { fromHeight: 10 }), limit);
    await proxy.set({ name: "older-cell", from: 10, to: 10, ...consistent });
    const { entries, error } = await read();
    assert.deepEqual(entries, []);
    assert.match(error.kind, /^(gap|verification)$/);

    await proxy.set({ name: "hint-imported", answers: "unproved" });
    assert.ok((await read(1)).entries.every((entry) => text(entry) === "v10"), "a false flag must not move the boundary");
  }
});

test("endless and huge replies are cut off", async (t) => {
  const chain = await feedChain(5);
  const node = await chain.node();
  for (const name of ["endless-reply", "huge-reply"]) {
    const proxy = await startProxy(node);
    await proxy.set({ name, method: "/store/vstream/key" });
    await assert.rejects((await dial(t, chain, [proxy], { timeout: 0 })).latest(feed), { kind: "unavailable", message: /longer than the limit/ });
    assert.deepEqual(await values((await dial(t, chain, [proxy, node])).history(feed)), numbered(5, 1));
  }
});

test("false heads cannot hold a reader back", async (t) => {
  for (const faults of [[{ name: "far-height" }], [{ name: "hide-change" }, { name: "hide-events" }]]) {
    const chain = await feedChain(3);
    const node = await chain.node();
    const proxy = await startProxy(node);
    await proxy.set(...faults);
    const client = await dial(t, chain, faults.length === 1 ? [proxy, node] : [proxy], { pollInterval: 5 });
    const later = client.since(feed, { after: await client.latest(feed) });
    for (const value of ["v4", "v5"]) {
      await chain.publish(update(feed, value));
      assert.equal(await nextValue(later), value);
    }
    await eventually(() => proxy.fired(faults[0].name));
    client.close();
  }
});

test("one source cannot hide a committed value from latest", async (t) => {
  const chain = await feedChain(3);
  await chain.blocks([{ writes: [update(feed, "v4")] }]);
  const liar = await startProxy(await chain.node());
  await liar.set({ name: "hide-change" });
  const client = await dial(t, chain, [liar, await chain.node()], { timeout: 200 });
  // On a busy machine the honest report may miss its grace.
  const thrice = async () => [await client.latest(feed), await client.latest(feed), await client.latest(feed)];
  await assert.rejects(thrice, /the chain has stopped/);
});

// A flipped bit may land in a hint, which changes nothing. Any other must be an error.
test("each flipped byte is refused or harmless", async (t) => {
  const chain = await feedChain(3, 2, { validators: [0, 1] });
  const proxy = await startProxy(await chain.node());
  const trust = await chain.root(chain.height);
  const read = async () => take((await dial(t, chain, [proxy], { trust, timeout: 0 })).history(feed));
  const truth = (await read()).entries;
  assert.equal(truth.length, 6);

  for (const flip of [{ name: "flip-proof-byte" }, head("flip-cell-byte"), past("flip-cell-byte", { from: 2, to: 2 })]) {
    // The tests of parity with Go cover the bytes in between.
    for (let index = 0; ; index += 3) {
      await proxy.set({ ...flip, index });
      const { entries, error } = await read();
      if (!(await proxy.fired(flip.name))) {
        assert.ok(index > 100 && !error);
        break;
      }
      if (flip.answers === "unproved") assert.notEqual(error?.kind, "not-found");
      else assert.deepEqual([error?.kind, entries], ["verification", []], `byte ${index}`);
      assert.deepEqual(entries, error ? truth.slice(0, entries.length) : truth, `byte ${index}`);
    }
  }
});
