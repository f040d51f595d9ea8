// Many streams at one height: by ID, and as a list that no source can shorten.
import assert from "node:assert/strict";
import { test } from "node:test";
import { ProofsRequest, ProofsResponse, StreamsResponse } from "../dist/gen/vstream/server/v1/archive.js";
import { text } from "../dist/index.js";
import { Chain, finish, fork, startProxy, update } from "./support/harness.js";
import { archived, dial, eventually, seeded } from "./support/reading.js";
import { startRelay } from "./support/relay.js";

const shown = ({ entries }) => Object.fromEntries([...entries].map(([id, entry]) => [id, text(entry)]));
const each = (ids, value) => Object.fromEntries(ids.map((id) => [id, value]));
const named = (prefix, count) => Array.from({ length: count }, (_, i) => prefix + String(i).padStart(4, "0"));

/** Returns a chain whose streams have their own IDs as values, with a node and a server. */
async function chainOf(ids) {
  const chain = await Chain.start({ validators: [0, 1] });
  await chain.blocks([{}, { writes: ids.map((id) => update(id, id)) }, {}, {}]);
  const node = await chain.node();
  const server = await chain.server(node);
  await archived(server, chain.height - 1);
  return { chain, node, server };
}

test("a list has exactly the streams under its prefix", async (t) => {
  const ids = ["a/x", "dex/a", "dex/a-1", "dex/a/b", "dex/b", "dex2/a", "vstreamer/a", "z/last"];
  const { chain, node, server } = await chainOf(ids);
  for (const [source, options] of [[node], [server], [node, { noVerify: true }], [server, { noVerify: true }]]) {
    const client = await dial(t, chain, [source], options);
    for (const prefix of ["", "a", "dex", "dex/", "dex/a", "dex/a/", "dex/b", "dex/c", "0", "vstream", "z/", "zz"]) {
      const { entries, changed } = await client.snapshot({ prefix });
      const wanted = ids.filter((id) => id.startsWith(prefix));
      assert.deepEqual([[...entries.keys()], changed.map(text)], [wanted, wanted], prefix);
    }
    const { entries } = await client.snapshot(["z/last", "dex/none", "a/x", "a/x", "vstream/journal"]);
    assert.deepEqual([...entries.keys()], ["a/x", "vstream/journal", "z/last"]);
    assert.deepEqual(entries.get("a/x"), await client.latest("a/x"));
    assert.equal((await client.snapshot([])).entries.size, 0);
  }
});

test("a selection that is wrong is refused, with the right form", async (t) => {
  const { chain, node } = await chainOf(["a/x"]);
  const client = await dial(t, chain, [node]);
  const wrong = [["a/x", /array of IDs/], [undefined, /array of IDs/], [["a"], /namespace\/name/], [{ prefix: "a b" }, /may hold only/], [{ prefix: "vstream/" }, /by its ID/], [named("a/", 4097), /limit is 4096/]];
  for (const [selection, message] of wrong) {
    await assert.rejects(client.snapshot(selection), { kind: "bad-request", message });
    assert.throws(() => client.watchAll(selection), { kind: "bad-request", message });
  }
});

test("a long list is proved in batches", async (t) => {
  const ids = named("big/", 600);
  const { chain, node, server } = await chainOf(ids);
  for (const [source, most] of [[node, 75], [server, 20]]) {
    const proxy = await startProxy(source);
    const client = await dial(t, chain, [proxy]);
    assert.deepEqual([...(await client.snapshot({ prefix: "big/" })).entries.keys()], ids);
    const { requests } = await proxy.counts();
    assert.ok(requests <= most, `${requests} requests`);
  }
});

test("a source cannot hide a stream", async (t) => {
  const ids = named("dex/", 5);
  const { chain, node, server } = await chainOf(ids);
  const lies = [[{ name: "hide-stream", stream: ids[2] }], [{ name: "hide-stream" }], [{ name: "skip-neighbour" }, true], [{ name: "skip-neighbour", skip: 3 }, true], [{ name: "skip-neighbour", consistent: true }, true]];
  for (const source of [node, server]) {
    const proxy = await startProxy(source);
    for (const [fault, caught] of lies) {
      const list = async (...sources) => {
        await proxy.set(fault);
        return [...(await (await dial(t, chain, sources)).snapshot({ prefix: "dex/" })).entries.keys()];
      };
      if (caught) await assert.rejects(list(proxy), { kind: "verification", message: /its proof of the list/ }, JSON.stringify(fault));
      else assert.deepEqual(await list(proxy), ids);
      assert.ok((await proxy.fired(fault.name)) > 0, "the fault did not fire");
      assert.deepEqual(await list(proxy, node), ids);
    }
  }
});

test("nor can it make a reader hold unchecked proofs of streams that it invents", async (t) => {
  const { chain, server } = await chainOf(["dex/a", "dex/z"]);
  let invented = 0;
  const liar = await startRelay(t, server, async ({ url, body, pass }) => {
    if (url === "/v1/streams") return new Response(StreamsResponse.encode({ streams: named("dex/m", 500).map((id) => ({ id })) }).finish());
    if (url !== "/v1/proofs") return undefined;
    const { keys } = ProofsRequest.decode(body);
    const { proofs } = ProofsResponse.decode(new Uint8Array(await (await pass()).arrayBuffer()));
    const padded = proofs.map((proof, i) => (keys[i]?.startsWith("dex/m") && ++invented ? { ...proof, value: new Uint8Array(1000) } : proof));
    return new Response(ProofsResponse.encode({ proofs: padded }).finish());
  });
  await assert.rejects((await dial(t, chain, [liar])).snapshot({ prefix: "dex/" }), { kind: "verification", message: /its proof of the list after "dex\/m0000/ });
  assert.ok(invented <= 100, `${invented} proofs came before the first was checked`);
});

test("nor can it keep a new stream from a follower", async (t) => {
  const { chain, node, server } = await chainOf(["dex/a"]);
  const others = named("other/", 30).map((id) => update(id, "x"));
  const [listing, tree] = [await startProxy(node), await startProxy(server)];
  await listing.set({ name: "hide-stream", stream: "dex/b" });
  await tree.set({ name: "hide-leaf", stream: "dex/b" });
  const stores = [];
  for (const source of [listing, tree]) stores.push((await dial(t, chain, [source], { pollInterval: 10 })).watchAll({ prefix: "dex/" }));
  for (const store of stores) store.subscribe(() => {});
  await eventually(() => stores.every(({ state }) => state.status === "live"));

  await chain.publish(update("dex/b", "new"), update("dex/c", "new"), ...others);
  await eventually(() => stores[0].state.entries.size === 3 && stores[1].state.status === "verification-failed");
  assert.match(stores[1].state.error.message, /it hides the part of its tree/);
  assert.deepEqual(shown(stores[1].state), { "dex/a": "dex/a" });
});

test("a store changes by whole blocks, on any source", async (t) => {
  const ids = named("book/", 8);
  const { chain, node, server } = await chainOf(ids);
  const truth = new Map();
  let state = Object.fromEntries(ids.map((id) => [id, id]));
  for (let height = 2; height <= chain.height; height++) truth.set(height, state);

  const seen = [];
  const stores = [];
  for (const source of [node, server]) {
    const client = await dial(t, chain, [source], { pollInterval: 10 });
    for (const selection of [{ prefix: "book/" }, ids, ids.slice(0, 2)]) {
      const store = client.watchAll(selection);
      store.subscribe((now) => now.entries && seen.push([selection, now]));
      stores.push(store);
    }
  }
  const random = seeded(7);
  for (let round = 0; round < 25; round++) {
    const changed = [...ids.slice(0, 2), ids[2 + random(6)], ...(round % 5 === 0 ? [`book/new${round}`] : [])];
    // The last comes in a flush of its own.
    const writes = changed.map((id) => update(id, "skipped", `r${round}`));
    await chain.blocks([{ writes: [...writes.slice(1), update("other/x", "x")], late: writes.slice(0, 1) }]);
    truth.set(chain.height, (state = { ...state, ...each(changed, `r${round}`) }));
    if (round % 3 === 0) await eventually(() => stores.every((store) => store.state.verifiedHeight >= chain.height - 1));
  }
  truth.set(await chain.advance(), state);
  await eventually(() => stores.every((store) => store.state.verifiedHeight === BigInt(chain.height - 1)));

  for (const [selection, now] of seen) {
    const wanted = Object.entries(truth.get(Number(now.verifiedHeight))).filter(([id]) => selection.prefix ?? selection.includes(id));
    assert.deepEqual(Object.entries(shown(now)), wanted.sort(([a], [b]) => (a < b ? -1 : 1)));
  }
});

test("snapshots say what changed, and through a server cost only that", async (t) => {
  const ids = named("big/", 200);
  const { chain, server } = await chainOf(ids);
  const proxy = await startProxy(server);
  const snapshots = (await dial(t, chain, [proxy])).snapshots({ prefix: "big/" });
  const first = (await snapshots.next()).value;
  await proxy.set();
  await chain.publish(update("other/x", "x"));
  await chain.publish(finish(ids[7], "done"), fork("big/0007.fork", ids[9], 1, "forked"));
  const second = (await snapshots.next()).value;
  assert.deepEqual(second.changed.map(({ stream, sequence, kind }) => [stream, sequence, kind]), [[ids[7], 2n, "finish"], ["big/0007.fork", 2n, "update"]]);
  assert.deepEqual([...second.entries.keys()], [...ids, "big/0007.fork"].sort());
  assert.equal(second.entries.get(ids[0]), first.entries.get(ids[0]));
  assert.equal(text(first.entries.get(ids[7])), ids[7], "an earlier snapshot stays as it was");
  assert.equal((await proxy.counts()).calls["/v1/streams"], undefined);

  // Far behind, it lists again.
  await chain.blocks([...Array.from({ length: 70 }, (_, i) => ({ writes: [update(ids[0], `v${i}`)] })), {}]);
  await archived(server, chain.height - 1);
  for await (const { entries } of snapshots) if (text(entries.get(ids[0])) === "v69") break;
  assert.ok((await proxy.counts()).calls["/v1/streams"] > 0);
});

test("more stores than a server pushes to fetch no whole blocks", async (t) => {
  const { chain, server } = await chainOf(["other/x"]);
  const proxy = await startProxy(server);
  const client = await dial(t, chain, [proxy]);
  const folders = ["a/", "b/", "c/", "d/"];
  const stores = folders.map((prefix) => client.watchAll({ prefix }));
  for (const store of stores) store.subscribe(() => {});
  await eventually(() => stores.every(({ state }) => state.status === "live"));
  for (const value of ["1", "2"]) {
    await proxy.set(); // all may have hoped for a feed in the first round
    await chain.publish(...folders.map((prefix) => update(prefix + "x", value)));
    await eventually(() => stores.every(({ state }, i) => shown(state)[folders[i] + "x"] === value));
  }
  assert.equal((await proxy.counts()).calls["/v1/blocks"], undefined);
});

test("a server of the first release cannot list, and says so at once; all else works", async (t) => {
  const ids = named("dex/", 6);
  const { chain, node, server } = await chainOf(ids);
  const refuse = (code) => Response.json({ code, message: "unknown" }, { status: 400 });
  let refusals = 0;
  const old = await startRelay(t, server, ({ url, text, body }) => {
    if (url === "/v1/proofs" && ProofsRequest.decode(body).keys.length > 0) return refuse(3);
    return url === "/v1/subscribe" && text.includes("partial") && ++refusals ? refuse("INVALID_ARGUMENT") : undefined;
  });
  const client = await dial(t, chain, [old]);
  await assert.rejects(client.snapshot({ prefix: "dex/" }), { kind: "unavailable", message: /cannot prove a list; upgrade it, or add a node/ });
  assert.equal((await (await dial(t, chain, [old, node])).snapshot({ prefix: "dex/" })).entries.size, 6);

  const snapshots = client.snapshots(ids);
  await snapshots.next();
  await chain.publish(update(ids[3], "new"));
  assert.deepEqual([(await snapshots.next()).value.changed.map(text), refusals], [["new"], 1]);
});
