// Headers that must not be believed yet, or ever, and those that cannot be checked.
import assert from "node:assert/strict";
import { test } from "node:test";
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { LightBlock } from "../dist/gen/tendermint/types/types.js";
import { LightBlockResponse } from "../dist/gen/vstream/server/v1/archive.js";
import { BadRequestError, FutureHeightError, text } from "../dist/index.js";
import { Chain, update } from "./support/harness.js";
import { archived, dial, feed, feedChain, memoryStorage, nextValue, take } from "./support/reading.js";
import { startRelay } from "./support/relay.js";

const conflict = { kind: "verification", message: /both are validly signed/ };

/** Returns a chain that has forked, and a reader of it that keeps its trust between runs. */
async function forkedChain(t, nextValidators) {
  const chain = await feedChain(3);
  const branch = await chain.branch();
  await chain.blocks([{ writes: [update(feed, "true")] }, {}, {}, {}]);
  await branch.blocks([{ writes: [update(feed, "false")], nextValidators }, {}]);
  const trustStorage = memoryStorage();
  const read = async (node, options) => {
    const client = await dial(t, chain, [node], { trustStorage, ...options });
    return text(await client.latest(feed).finally(() => client.close()));
  };
  return { chain, branch, read, honest: await chain.node(), forked: await branch.node() };
}

for (const [name, nextValidators, laterBlocks] of [["", undefined, 0], [", with other validators", [50, 4], 0], [", and has gone on", [50, 4], 2]]) {
  test(`a witness exposes a saved header that is from a fork${name}`, async (t) => {
    const { branch, read, honest, forked } = await forkedChain(t, nextValidators);
    assert.equal(await read(forked), "false");
    await branch.advance(laterBlocks);
    await assert.rejects(read(forked, { witnesses: [honest.url] }), conflict);
  });
}

test("a saved header that the witness has is used", async (t) => {
  const { read, honest } = await forkedChain(t);
  assert.deepEqual([await read(honest), await read(honest, { witnesses: [honest.url] })], ["true", "true"]);
});

test("a conflict is remembered, with both headers, until there is a new root", async (t) => {
  const { chain, branch, read, honest, forked } = await forkedChain(t);
  await assert.rejects(read(forked, { witnesses: [honest.url] }), conflict);
  const error = await read(honest).then(assert.fail, (error) => error);
  assert.match(error.message, conflict.message);
  const signed = [error.evidence, error.conflicting].map((bytes) => Buffer.from(LightBlock.decode(bytes).signedHeader.commit.blockId.hash).toString("hex"));
  assert.deepEqual(signed, [(await chain.root(branch.height)).hash, (await branch.root(branch.height)).hash]);
  assert.equal(await read(honest, { trust: await chain.root(branch.height) }), "true");
});

test("under a slow clock, values arrive as their headers come within the drift", async (t) => {
  const hour = 3600_000;
  const chain = await Chain.start();
  // A block an hour, from two hours ago.
  await chain.blocks([2, 1, 0.01, -1, -2, -3].map((age, i) => ({ age: age * hour, writes: [update(feed, `v${i + 1}`)] })));
  const warnings = [];
  const client = await dial(t, chain, [await chain.node()], { timeout: 0, onWarning: (message) => warnings.push(message) });
  const entries = client.since(feed);
  assert.deepEqual([await nextValue(entries), await nextValue(entries), client.verified.height], ["v1", "v2", 3n]);
  await assert.rejects(client.latest(feed), /clock/, "it must not pass off an outdated value as the latest");

  const now = Date.now;
  t.mock.method(Date, "now", () => now() + 2 * hour);
  assert.deepEqual([await nextValue(entries), await nextValue(entries), client.verified.height], ["v3", "v4", 5n]);
  assert.deepEqual([warnings.length, client.liars], [1, []]);
  assert.match(warnings[0], /this machine's clock/);
});

test("a validator's key of another type is not supported, and is no lie", async (t) => {
  const chain = await feedChain(2);
  const node = await chain.node();
  const server = await chain.server(node);
  await archived(server, chain.height - 1);
  // As CometBFT 0.40 has them: the name in JSON, the field in protobuf, and the length.
  const types = [
    ["tendermint/PubKeySecp256k1", 2, 33],
    ["cometbft/PubKeyBls12_381", 3, 96],
    ["cometbft/PubKeyMlDsa65", 4, 1952],
    ["tendermint/PubKeySecp256k1eth", 5, 33],
    ["future/PubKey", 9, 64],
  ];
  for (const [name, field, length] of types) {
    const nested = (number, bytes) => new BinaryWriter().tag(number, 2).bytes(bytes).finish();
    const validatorSet = nested(1, nested(2, nested(field, new Uint8Array(length))));
    const inJson = await startRelay(t, node, async ({ pass }) => new Response((await (await pass()).text()).replaceAll("tendermint/PubKeyEd25519", name)));
    const inProtobuf = await startRelay(t, server, async ({ url, pass }) => {
      if (url !== "/v1/light_block") return undefined;
      const reply = LightBlockResponse.decode(new Uint8Array(await (await pass()).arrayBuffer()));
      return new Response(LightBlockResponse.encode({ ...reply, validatorSet }).finish());
    });
    for (const source of [inProtobuf, inJson]) {
      const client = await dial(t, chain, [source], { timeout: 0 });
      await assert.rejects(client.latest(feed), { kind: "unavailable", message: /this key type is not supported/ }, name);
      assert.deepEqual(client.liars, []);
    }
  }
});

test("a height above the chain's is a bad request that can be told from the others", async (t) => {
  const chain = await feedChain(2);
  const client = await dial(t, chain, [await chain.node()]);
  const { error } = await take(client.history(feed, { fromHeight: 100 }));
  assert.deepEqual([error.height, error.chainHeight, error.kind, error.name], [100n, 4n, "bad-request", "BadRequestError"]);
  assert.ok(error instanceof FutureHeightError && error instanceof BadRequestError);
  assert.ok(!((await take(client.history("no id"))).error instanceof FutureHeightError));
});
