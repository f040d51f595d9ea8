// Cursors in files, and on a subscription's matches.
import assert from "node:assert/strict";
import fs, { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { localStorageCursors, text } from "../dist/index.js";
import { fileCursors, fileStorage } from "../dist/node.js";
import { Chain, update } from "./support/harness.js";
import { dial, entriesOf, feed, feedChain, numbered, values } from "./support/reading.js";

function newFolder(t) {
  const parent = mkdtempSync(join(tmpdir(), "vstream-cursors-"));
  t.after(() => rmSync(parent, { recursive: true }));
  return join(parent, "not yet there");
}

test("a later run resumes from the folder, with its cursor and its trust", async (t) => {
  const chain = await feedChain(3, 2);
  const node = await chain.node();
  const folder = newFolder(t);
  const run = async (count) => {
    const client = await dial(t, chain, [node], { trustStorage: fileStorage(folder), timeout: 0 });
    return values(client.since(feed, { cursors: fileCursors(folder) }), count).finally(() => client.close());
  };
  assert.deepEqual(await run(3), numbered(1, 3));
  await node.pruneBlocks(3);
  assert.deepEqual(await run(4), numbered(3, 6), "the entry that was being handled comes again");
  assert.equal(readdirSync(folder).length, 2);
});

test("each stream has a file of its own, and the last save wins", async (t) => {
  const folder = newFolder(t);
  const store = fileCursors(folder);
  const ids = ["a/b", "a/B", "a/b_", "a/b.", "a/" + "x".repeat(253), "b/" + "x".repeat(253)];
  await Promise.all(ids.flatMap((stream, i) => [1, 2, 10 + i].map((n) => store.save({ stream, sequence: BigInt(n) }))));
  for (const [i, id] of ids.entries()) assert.equal((await fileCursors(folder).load(id)).sequence, BigInt(10 + i));
  assert.deepEqual([readdirSync(folder).length, await store.load("a/none")], [ids.length, undefined]);
});

test("a damaged file or a failed save is an error, never the start", async (t) => {
  const folder = newFolder(t);
  const store = fileCursors(folder);
  await store.save({ stream: feed, sequence: 7n });
  const path = join(folder, readdirSync(folder)[0]);
  const saved = readFileSync(path, "utf8");
  writeFileSync(path, "\ufeff" + saved.replace("\n", "\r\n"));
  assert.equal((await store.load(feed)).sequence, 7n);
  for (const damaged of ["", saved.slice(0, 20)]) {
    writeFileSync(path, damaged);
    await assert.rejects(store.load(feed), (error) => error.name === "BadCursorError" && error.message.includes(path));
  }
  rmSync(folder, { recursive: true });
  await assert.rejects(store.save({ stream: feed, sequence: 8n }), { code: "ENOENT" });
});

test("a save syncs the folder once the file has its name", { skip: process.platform === "win32" }, async (t) => {
  const folder = newFolder(t);
  const synced = [];
  const record = (descriptor) => fs.fstatSync(descriptor).isDirectory() && synced.push(readdirSync(folder).filter((name) => name.endsWith(".json")).length);
  const handle = await fs.promises.open(tmpdir());
  await handle.close();
  t.mock.method(Object.getPrototypeOf(handle), "sync", async function () {
    record(this.fd);
  });
  t.mock.method(fs, "fsyncSync", record);
  syncBuiltinESMExports();
  t.after(() => [t.mock.restoreAll(), syncBuiltinESMExports()]);

  await fileCursors(folder).save({ stream: feed, sequence: 1n });
  fileStorage(folder).setItem("vstream-conflict:simchain", "{}");
  assert.deepEqual(synced, [1, 2]);
});

test("without localStorage, the error names the store to use", { skip: "localStorage" in globalThis }, () => {
  assert.throws(() => localStorageCursors(), { kind: "bad-request", message: /fileCursors/ });
});

test("a subscription resumes after any match's cursor, or a checkpoint's", async (t) => {
  const chain = await Chain.start();
  const writes = [update("dex/a", "a1", "a2"), update("dex/b", "b1"), update("other/x", "x")];
  await chain.blocks([{}, { writes, late: [update("dex/a", "a3")] }, {}, { writes: [update("dex/a", "a4")] }, { writes: [update("dex/b", "b2")] }, {}]);
  const client = await dial(t, chain, [await chain.node()]);
  const dex = { prefixes: ["dex/"] };
  const checkpoints = new Map();
  const all = await entriesOf(client.subscribe(dex, { fromHeight: 1, onCheckpoint: (height, cursor) => void checkpoints.set(height, cursor) }), 6);
  assert.deepEqual(all.map(text), ["a1", "a2", "b1", "a3", "a4", "b2"]);
  for (const [i, { cursor }] of all.slice(0, -1).entries()) assert.deepEqual(await entriesOf(client.subscribe(dex, { after: cursor }), 5 - i), all.slice(i + 1));
  assert.deepEqual(await values(client.subscribe(dex, { after: checkpoints.get(3n) }), 2), ["a4", "b2"]);

  await assert.rejects(client.subscribe({ prefixes: ["dex/a"] }, { after: all[0].cursor }).next(), { name: "BadCursorError", message: /other filters/ });
  await assert.rejects(client.subscribe(dex, { after: all[0] }).next(), { name: "BadCursorError" });
});
