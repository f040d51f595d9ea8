import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { text } from "../dist/index.js";
import { maxReceiptBytes, OtherRootError, prove, verifyReceipt } from "../dist/receipts.js";
import { call, Chain, fail, fork, startProxy, update } from "./support/harness.js";
import { packageRoot, repository } from "./support/needs.js";
import { archived, dial, entriesOf, feed, feedChain, numbered, seeded, servePaths } from "./support/reading.js";

const { cases } = JSON.parse(readFileSync(join(repository, "x/vstream/client/testdata/receipts/vectors.json"), "utf8"));
const bytesOf = (vector) => (vector.receipt_base64 ? Buffer.from(vector.receipt_base64, "base64") : Buffer.from(vector.receipt ?? ""));
const checkerOf = ({ hash, chain_id: chainId, height, now, trusting_period_seconds: period }) => ({
  trust: { hash, chainId, height },
  now: new Date(now),
  trustingPeriod: period * 1000,
});

/** Reads an entry as commands print it. */
function fromLine(line) {
  const { stream, sequence, height, time, kind, value, value_base64: base64, digest } = typeof line === "string" ? JSON.parse(line) : line;
  const bytes = Uint8Array.from(value === undefined ? Buffer.from(base64, "base64") : Buffer.from(value));
  return { stream, sequence: BigInt(sequence), height: BigInt(height), time, kind, value: bytes, digest };
}

function verdict(receipt, checker) {
  try {
    return verifyReceipt(receipt, checker).entry;
  } catch (error) {
    if (error instanceof OtherRootError) return "root";
    return { verification: "invalid", "trust-expired": "expired" }[error.kind] ?? assert.fail(error);
  }
}

test("the vectors have their verdicts", () => {
  assert.ok(cases.length > 10);
  for (const vector of cases) assert.deepEqual(verdict(bytesOf(vector), checkerOf(vector)), vector.refused ?? fromLine(vector.entry), vector.name);
});

test("a receipt that is changed in a bit is refused, or proves the same entry", () => {
  const random = seeded(14);
  const sound = cases.filter((vector) => !vector.refused && vector.receipt.includes("earlier_headers")).slice(0, 2);
  assert.ok(sound.length > 0);
  for (const vector of sound) {
    for (let round = 0; round < 600; round++) {
      const bytes = bytesOf(vector);
      const at = round < 300 ? round : random(bytes.length); // the entry is at the start
      bytes[at] ^= 1 << random(8);
      const result = verdict(bytes, checkerOf(vector));
      if (typeof result !== "string") assert.deepEqual(result, fromLine(vector.entry), `${vector.name}, byte ${at}`);
    }
  }
});

test("a receipt's size is bounded, and a wrong argument is no verdict", () => {
  const vector = cases.find(({ refused }) => !refused);
  const padded = (size) => Buffer.concat([bytesOf(vector), Buffer.alloc(size - bytesOf(vector).length, " ")]);
  assert.deepEqual(verdict(padded(maxReceiptBytes), checkerOf(vector)), fromLine(vector.entry));
  for (const large of [padded(maxReceiptBytes + 1), "é".repeat(maxReceiptBytes / 2 + 1)]) assert.throws(() => verifyReceipt(large, checkerOf(vector)), /larger than the limit/);
  assert.equal(verdict("[".repeat(100_000) + "]".repeat(100_000), checkerOf(vector)), "invalid");
  for (const checker of [undefined, { trust: { hash: "00" } }, { ...checkerOf(vector), now: 5 }]) {
    assert.throws(() => verifyReceipt(vector.receipt, checker), { kind: "bad-request" });
  }
  assert.throws(() => verifyReceipt(JSON.parse(vector.receipt), checkerOf(vector)), { kind: "bad-request" });
});

test("the verifier has no code that could open a connection", async () => {
  const stdin = { contents: 'export { verifyReceipt } from "./dist/receipts.js";', resolveDir: packageRoot };
  const { outputFiles } = await build({ stdin, bundle: true, minify: true, format: "esm", write: false });
  assert.match(outputFiles[0].text, /not for this trust root/);
  assert.doesNotMatch(outputFiles[0].text, /\bfetch\b|WebSocket|XMLHttpRequest|import\(/);
});

test("proving", async (t) => {
  const [copy, child, odd] = ["test/copy", "test/child", "test/odd"];
  const chain = await Chain.start({ validators: [0, 2] });
  await chain.blocks(numbered(1, 6).map((value) => ({ writes: [update(feed, value), update(copy, value)] })));
  const oddValues = ["", '\uFEFF"\n  "height": "7" <é😀>\u2028', Uint8Array.of(0xff, 0)];
  await chain.blocks([
    { writes: [fork(child, feed, 6, "v7"), update(odd, ...oddValues)], late: [fail(odd, "why")], nextValidators: [2, 2] },
    { writes: [fork("test/grandchild", child, 7, "v8")] },
    ...Array(4).fill({}),
  ]);
  const { node, server } = await servePaths(chain);
  const trust = await chain.root();
  const client = await dial(t, chain, [server]);

  await t.test("Go and TypeScript verify each other's receipts, across a change of all validators", async (t) => {
    const withNode = await dial(t, chain, [server, node]);
    for (const id of [odd, "vstream/journal"]) {
      for (const entry of await entriesOf(client.history(id), 4)) {
        const ours = await prove(entry.sequence % 2n ? client : withNode, id, entry.sequence);
        const theirs = await call("prove", { chain: chain.chain, server: server.url, id, sequence: Number(entry.sequence) });
        assert.deepEqual([ours.entry, verifyReceipt(ours.text, { trust }).entry, verifyReceipt(theirs, { trust }).entry], [entry, entry, entry]);
        const verdicts = await call("receipts", [trust, ours.header].map(({ hash }) => ({ receipt: ours.text, hash: Buffer.from(hash, "hex") })));
        assert.deepEqual(verdicts.map(fromLine), [entry, entry]);
      }
    }
  });

  await t.test("an inherited entry has its publisher's receipt, and the way there as a hint", async () => {
    const receipt = await prove(client, "test/grandchild", 3);
    assert.deepEqual([receipt.entry.stream, text(receipt.entry), JSON.parse(receipt.text).ancestry_hint], [feed, "v3", ["test/grandchild", child]]);
  });

  await t.test("a stream that copies another's digests is not taken for the publisher", async (t) => {
    const [original, copied] = [await prove(client, feed, 3), await prove(client, copy, 3)];
    assert.equal(original.entry.digest, copied.entry.digest);
    assert.equal(verdict(copied.text.replace(copy, feed), { trust }), "invalid");
    const proxy = await startProxy(server);
    await proxy.set({ name: "invent-branch", other: copy });
    assert.deepEqual((await prove(await dial(t, chain, [proxy]), feed, 3)).entry, original.entry);
    for (const consistent of [false, true]) {
      await proxy.set({ name: "other-publisher", other: copy, consistent });
      await assert.rejects(prove(await dial(t, chain, [proxy]), feed, 3), { kind: "verification" });
      await assert.rejects(prove(await dial(t, chain, [proxy, node]), feed, 3), { kind: "verification" });
      assert.deepEqual((await prove(await dial(t, chain, [proxy, server]), feed, 3)).entry, original.entry);
    }
  });

  await t.test("says why there is no receipt", async (t) => {
    await assert.rejects(prove(client, feed, 7), { kind: "not-found" });
    await assert.rejects(prove(client, "test/none", 1), { kind: "not-found" });
    await assert.rejects(prove(client, feed, 0), { kind: "bad-request" });
    await assert.rejects(prove(await dial(t, chain, [node]), feed, 1), { kind: "bad-request", message: /stream server/ });
    const proxy = await startProxy(server);
    await proxy.set({ name: "no-paths" });
    for (const sources of [[proxy], [proxy, node]]) await assert.rejects(prove(await dial(t, chain, sources), feed, 1), { name: "NoPathError" });

    const old = await feedChain(3, 1, { format1: true });
    const oldServer = await old.server(await old.node());
    await archived(oldServer, old.height - 1);
    await assert.rejects(prove(await dial(t, old, [oldServer]), feed, 1), { name: "NoPathError", message: /format 2/ });
    await old.startLog();
    await old.advance(2);
    await assert.rejects(prove(await dial(t, old, [(await servePaths(old, 3)).server]), feed, 1), { name: "NoPathError", message: /older than the log/ });
  });
});
