// Go and TypeScript must give one verdict on real proofs, headers, cells and filters, and on mutations of each.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fromBase64, fromUtf8, toBase64, utf8 } from "../dist/bytes.js";
import { Matcher } from "../dist/filter/matcher.js";
import { CommitmentProof } from "../dist/gen/ics23.js";
import { ProofOps } from "../dist/gen/tendermint/crypto/proof.js";
import { LightBlock } from "../dist/gen/tendermint/types/types.js";
import { StreamCell } from "../dist/gen/vstream/v1/cell.js";
import { Scope } from "../dist/scope.js";
import { Address } from "../dist/source/address.js";
import { NodeSource } from "../dist/source/node.js";
import { fromMillis } from "../dist/time.js";
import { checkBlock } from "../dist/verify/block.js";
import { Cell, entriesOf } from "../dist/cell.js";
import { streamKey } from "../dist/id.js";
import { checkProof } from "../dist/verify/proof.js";
import { step } from "../dist/verify/step.js";
import { call, Chain, fail, finish, fork, update } from "./support/harness.js";
import { repository } from "./support/needs.js";
import { patience, seeded } from "./support/reading.js";

const scope = new Scope();
const ids = Array.from({ length: 12 }, (_, i) => `m/s${String(2 * i + 10)}`);
const chain = await Chain.start();
await chain.blocks([
  { writes: ids.map((id) => update(id, id)) },
  { writes: [update("m/s10", "", Uint8Array.of(255, 0), "\ufeffé"), finish("m/s12", "done"), fail("m/s14", "boom"), fork("m/fork", "m/s16", 0, "f")] },
  {},
  { nextValidators: [1, 5] },
  {},
  { nextValidators: [20, 3] },
  {},
]);
const source = new NodeSource(new Address((await chain.node()).url), { timeout: patience });
const lightBlock = (height) => source.lightBlock(scope, BigInt(height));

/** Flips a bit, or drops, adds or replaces a byte. */
function mutateBytes(random, bytes) {
  const copy = [...bytes];
  const at = random(copy.length);
  [() => (copy[at] ^= 1 << random(8)), () => (copy[at] ^= 1 << random(8)), () => copy.splice(at, 1), () => copy.splice(at, random(2), random(256))][random(4)]();
  return Uint8Array.from(copy);
}

/** Changes one field of a message, which stays well-formed protobuf. */
function mutateField(random, codec, bytes) {
  const message = codec.decode(bytes.slice());
  const places = [];
  const visit = (parent) => {
    for (const [key, value] of Object.entries(parent)) {
      if (value !== undefined) places.push([parent, key, value]);
      if (typeof value === "object" && !(value instanceof Uint8Array)) visit(value);
    }
  };
  visit(message);
  const [parent, key, value] = places[random(places.length)];
  const pick = (...choices) => choices[random(choices.length)];
  if (value instanceof Uint8Array) parent[key] = pick(mutateBytes(random, value), mutateBytes(random, value), new Uint8Array());
  else if (typeof value === "bigint") parent[key] = pick(value + 1n, 0n, value ^ (1n << 40n));
  else if (typeof value === "number") parent[key] = pick(value + 1, 0, value + 256);
  else if (typeof value === "string") parent[key] = pick(value + "x", value + "/", "");
  else if (typeof value === "boolean") parent[key] = !value;
  else if (Array.isArray(value)) parent[key] = pick(value.slice(1), value.slice(0, -1), [...value, ...value.slice(-1)], value.toReversed());
  else if (Array.isArray(parent)) parent[key] = parent[0];
  else parent[key] = undefined;
  return codec.encode(message).finish();
}

const mutate = (random, codec, bytes) => (random(2) ? mutateBytes(random, bytes) : mutateField(random, codec, bytes));
const times = (count, make) => Array.from({ length: count }, make);

/** Compares the verdicts, and returns them. */
async function compare(method, cases, judge) {
  const wanted = await call(method, cases);
  for (const [i, each] of cases.entries()) {
    let [got, reason] = ["refused", "no error"];
    try {
      got = judge(each);
    } catch (error) {
      reason = error.message;
    }
    assert.deepEqual(got, wanted[i], `case ${i} of ${method}: Go says ${JSON.stringify(wanted[i])}, and TypeScript ${JSON.stringify(got)} (${reason})`);
  }
  assert.ok(wanted.includes("refused") && wanted.some((verdict) => verdict !== "refused"));
  return wanted;
}

test("proofs", async () => {
  const random = seeded(1);
  const asked = [...ids, "a/first", ...ids.map((id) => id + "x"), "z/last"];
  const { appHash } = (await lightBlock(3)).signedHeader.header;
  const proofs = await source.prove(scope, 2n, asked);
  const real = proofs.map((proof, i) => ({ id: asked[i], appHash, value: proof.value, ops: ProofOps.encode(proof).finish() }));
  const withData = (each, index, change) => {
    const { ops } = ProofOps.decode(each.ops);
    ops[index].data = change(ops[index].data);
    return { ...each, ops: ProofOps.encode({ ops }).finish() };
  };
  const mutated = real.flatMap((each) => [
    ...times(20, () => ({ ...each, ops: mutate(random, ProofOps, each.ops) })),
    ...times(60, () => withData(each, Number(random(4) === 0), (data) => mutate(random, CommitmentProof, data))),
    { ...each, value: mutateBytes(random, each.value) },
    { ...each, value: new Uint8Array() },
  ]);

  // Genuine leaves make a proof of absence only where they are neighbours.
  const leaves = [undefined, ...proofs.slice(0, ids.length).map((proof) => CommitmentProof.decode(proof.ops[0].data).exist)];
  const absent = real.find((each) => each.id === "m/s20x");
  const spliced = leaves.flatMap((left) =>
    leaves.map((right) => withData(absent, 0, () => CommitmentProof.encode({ nonexist: { key: new Uint8Array(), left, right } }).finish())),
  );

  const verdicts = await compare("proofs", [...real, ...mutated, ...spliced], ({ appHash, id, value, ops }) => {
    checkProof(appHash, streamKey(id), { value, ...ProofOps.decode(ops) });
    return "verified";
  });
  assert.ok(!verdicts.slice(0, real.length).includes("refused"));
  assert.equal(verdicts.slice(-spliced.length).filter((verdict) => verdict === "verified").length, 1);
});

test("cells, and their entries as the command line prints them", async () => {
  const random = seeded(2);
  const real = (await source.prove(scope, 2n, [...ids.slice(0, 4), "m/fork", "vstream/journal"])).map((proof) => proof.value);
  const cases = [...real, ...real.flatMap((raw) => times(400, () => mutate(random, StreamCell, raw)))];
  const verdicts = await compare("cells", cases, (raw) =>
    entriesOf("a/b", Cell.decode(raw)).map(({ sequence, height, value, ...rest }) => ({
      ...rest,
      sequence: Number(sequence),
      height: Number(height),
      ...(fromUtf8(value) === undefined ? { value_base64: toBase64(value) } : { value: fromUtf8(value) }),
    })),
  );
  assert.ok(!verdicts.slice(0, real.length).includes("refused"));
});

function judgeHeader({ trusted, untrusted, now, period }) {
  const [from, to] = [trusted, untrusted].map((raw) => checkBlock(LightBlock.decode(raw), "simchain"));
  return step(from, to, { now: fromMillis(now), trustingPeriod: fromMillis(period), drift: 0n });
}

test("headers", async () => {
  const random = seeded(3);
  const encoded = async (height) => LightBlock.encode(await lightBlock(height)).finish();
  const [now, period] = [Date.now() + 1000, 3600_000];
  const real = [];
  for (const [from, to] of [[1, 2], [1, 4], [4, 5], [2, 6], [6, 7], [1, 7], [3, 2]]) {
    real.push({ trusted: await encoded(from), untrusted: await encoded(to), now, period });
  }
  const mutated = real.slice(0, -1).flatMap((each) => [
    ...times(150, () => ({ ...each, untrusted: mutate(random, LightBlock, each.untrusted) })),
    { ...each, now: now + period },
    { ...each, now: now - period },
  ]);
  const verdicts = await compare("headers", [...real, ...mutated], judgeHeader);
  assert.deepEqual(verdicts.slice(0, real.length), [...Array(5).fill("verified"), "too-far", "refused"]);
});

test("headers of large validator sets, at the edges of one third and two thirds", async () => {
  const large = await Chain.start({ validators: [0, 150] });
  // Of the first set, 51 and then 50 are left.
  await large.blocks([{ nextValidators: [99, 151] }, {}, { nextValidators: [100, 201] }, {}]);
  const node = new NodeSource(new Address((await large.node()).url), { timeout: patience });
  const [first, ...later] = await Promise.all([1n, 3n, 4n].map((height) => node.lightBlock(scope, height)));
  const signedBy = (block, count) => {
    const absent = { blockIdFlag: 1, validatorAddress: new Uint8Array(), signature: new Uint8Array() };
    const { commit } = block.signedHeader;
    const signatures = commit.signatures.map((vote, i) => (i < count ? vote : absent));
    return { ...block, signedHeader: { ...block.signedHeader, commit: { ...commit, signatures } } };
  };
  const [trusted, now, period] = [LightBlock.encode(first).finish(), Date.now() + 60_000, 3600_000];
  const blocks = [...later, signedBy(later[0], 100), signedBy(later[1], 135), signedBy(later[1], 134)];
  const verdicts = await compare("headers", blocks.map((block) => ({ trusted, untrusted: LightBlock.encode(block).finish(), now, period })), judgeHeader);
  assert.deepEqual(verdicts, ["verified", "too-far", "refused", "too-far", "refused"]);
});

const table = JSON.parse(readFileSync(join(repository, "x/vstream/client/filter/testdata/cases.json"), "utf8"));
const withClauses = (...clauses) => `{"prefixes":["a/"],"where":[${clauses.join()}]}`;

test("the Go filter package's table of cases", () => {
  for (const { name, clause, holds, fails } of table.clauses) {
    const matcher = new Matcher(withClauses(clause));
    for (const value of holds) assert.deepEqual(matcher.match("a/x", "update", utf8(value)), [0], `${name}: ${value}`);
    for (const value of fails) assert.deepEqual(matcher.match("a/x", "update", utf8(value)), [], `${name}: ${value}`);
  }
  for (const { name, filters, entries } of table.matches) {
    for (const form of [filters, JSON.parse(filters)]) {
      for (const { stream, kind, value, value_base64: binary, filters: matched } of entries) {
        assert.deepEqual(new Matcher(form).match(stream, kind, binary ? fromBase64(binary) : utf8(value)), matched, name);
      }
    }
  }
  for (const { filters } of table.refused) assert.throws(() => new Matcher(filters), { kind: "bad-request" }, filters);
  for (const { filters, reason } of table.mistaken) assert.throws(() => new Matcher(filters), (error) => error.kind === "bad-request" && error.message.includes(reason), filters);
});

test("filters", async () => {
  const random = seeded(4);
  const pick = (choices) => choices[random(choices.length)];
  const edit = (text) => {
    const at = random(text.length);
    return text.slice(0, at) + pick([...'0159-+.e"\\[]{},:a =<', ""]) + text.slice(at + random(2));
  };
  const cases = table.clauses.flatMap(({ clause, holds, fails }) => {
    const originals = [...holds, ...fails];
    const values = [...originals, ...originals.map(edit)].map((value) => utf8(value.toWellFormed()));
    values.push(...values.map((value) => mutateBytes(random, value)));
    const texts = [withClauses(clause), ...times(30, () => withClauses(edit(clause))), ...table.clauses.map((other) => withClauses(clause, other.clause))];
    return texts.map((filters) => ({ filters: filters.toWellFormed(), values }));
  });
  for (const { filters } of [...table.matches, ...table.refused, ...table.mistaken]) cases.push(...times(10, () => ({ filters: edit(filters), values: [utf8('{"a":1}')] })));
  await compare("filters", cases, ({ filters, values }) => {
    const matcher = new Matcher(filters);
    return values.map((value) => matcher.match("a/x", "update", value));
  });
});
