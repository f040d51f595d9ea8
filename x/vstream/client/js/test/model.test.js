// Every read, from a node and from a server, against a plain list of what was published.
import assert from "node:assert/strict";
import { test } from "node:test";
import { text } from "../dist/index.js";
import { Chain, fail, finish, fork, update } from "./support/harness.js";
import { archived, dial, entriesOf, seeded, take } from "./support/reading.js";

const brief = (entry) => ({ sequence: Number(entry.sequence), height: Number(entry.height), kind: entry.kind, value: text(entry) });

/** Returns random blocks, each stream's history, and all entries in the order of a subscription. */
function invent(random, count) {
  const streams = new Map();
  const published = [];
  let made = 0;
  const flush = (height, writeCount) => {
    const added = [];
    const append = (id, kind, values) => {
      for (const value of values) {
        const entry = { sequence: streams.get(id).length + 1, height, kind, value };
        streams.get(id).push(entry);
        added.push({ stream: id, ...entry });
      }
    };
    const writes = Array.from({ length: writeCount }, () => {
      const open = [...streams.keys()].filter((id) => streams.get(id).at(-1).kind === "update");
      const values = Array.from({ length: 1 + random(3) }, () => `v${made++}`);
      const [chosen, fresh, roll] = [open[random(open.length)], `m/s${streams.size}`, random(20)];
      if (chosen && roll < 2) {
        append(chosen, ["finish", "fail"][roll], [values[0]]);
        return [finish, fail][roll](chosen, values[0]);
      }
      const id = chosen && roll > 4 ? chosen : fresh;
      const forks = chosen && id === fresh && roll > 2;
      if (id === fresh) streams.set(id, forks ? [...streams.get(chosen)] : []);
      append(id, "update", values);
      return forks ? fork(id, chosen, 0, ...values) : update(id, ...values);
    });
    published.push(...added.sort((a, b) => Buffer.compare(Buffer.from(a.stream), Buffer.from(b.stream))));
    return writes;
  };
  const blocks = Array.from({ length: count }, (_, i) => ({ writes: flush(i + 1, random(5)), late: flush(i + 1, Number(random(4) === 0)) }));
  return { blocks, streams, published };
}

async function clientsOf(t, chain, options) {
  const node = await chain.node();
  const server = await chain.server(node);
  await archived(server, chain.height - 1);
  return [await dial(t, chain, [node], options), await dial(t, chain, [server], options)];
}

for (const seed of [1, 2]) {
  test(`all reads agree with a model, with seed ${seed}`, async (t) => {
    const random = seeded(seed);
    const { blocks, streams, published } = invent(random, 30);
    const chain = await Chain.start({ validators: [0, 1] });
    await chain.blocks([...blocks, {}, {}]);
    for (const client of await clientsOf(t, chain, { memoryBudget: seed === 1 ? 2000 : undefined })) {
      const read = async (iterator, limit) => (await entriesOf(iterator, limit)).map(brief);
      for (const [id, all] of streams) {
        const after = random(all.length);
        assert.deepEqual(brief(await client.latest(id)), all.at(-1));
        assert.deepEqual(await read(client.since(id, { after }), all.length - after), all.slice(after));
        assert.deepEqual(await read(client.history(id, { fromSequence: after + 1 })), all.slice(0, after + 1).reverse());
        const born = published.find((entry) => entry.stream === id).height;
        const fromHeight = born + random(blocks.length - born + 1);
        assert.deepEqual(await read(client.history(id, { fromHeight })), all.filter((entry) => entry.height <= fromHeight).reverse());
      }
      const fromHeight = 1 + random(10);
      const wanted = published.filter((entry) => entry.height >= fromHeight);
      const matches = await entriesOf(client.subscribe({ prefixes: ["m/"] }, { fromHeight }), wanted.length);
      assert.deepEqual(matches.map((match) => ({ stream: match.stream, ...brief(match) })), wanted);
      assert.deepEqual(client.liars, []);
    }
  });
}

test("the largest cells are proved, walked and subscribed to", async (t) => {
  const largest = "x".repeat(64 << 10);
  const full = (id) => update(id, ...Array(7).fill(largest), largest.slice(1000));
  const chain = await Chain.start({ validators: [0, 1] });
  await chain.blocks([
    { writes: [update("m/a", ...Array(10_000).fill(""))] },
    { writes: [full("m/a")] },
    { writes: [full("m/a"), finish("m/a", largest), full("m/c"), finish("m/c", largest)] },
    {},
  ]);
  for (const client of await clientsOf(t, chain)) {
    assert.equal((await entriesOf(client.since("m/a"))).length, 10_017);
    assert.equal((await take(client.history("m/b"))).error.kind, "not-found"); // its proof holds both neighbours
    const last = (await entriesOf(client.subscribe({ prefixes: ["m/"] }, { fromHeight: 1 }), 10_026)).at(-1);
    assert.deepEqual([last.stream, last.kind, text(last)], ["m/c", "finish", largest]);
  }
});
