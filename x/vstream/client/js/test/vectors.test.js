// The verifying core, against public test vectors and the examples of the specification.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { fromHex, toHex, utf8 } from "../dist/bytes.js";
import { CommitmentProof } from "../dist/gen/ics23.js";
import { signedHeader, validatorSet } from "../dist/source/json.js";
import { formatTime, fromTimestamp, parseTime } from "../dist/time.js";
import { checkBlock, checkValidators } from "../dist/verify/block.js";
import { nextDigest } from "../dist/cell.js";
import { iavlSpec, provenRoot, simpleSpec } from "../dist/verify/ics23.js";
import { journalRoot } from "../dist/journal/leaves.js";
import { checkCommit, step } from "../dist/verify/step.js";
import { vectors, withVectors } from "./support/needs.js";

const read = (...path) => JSON.parse(readFileSync(join(vectors, ...path), "utf8"));

function files(folder, suffix = ".json") {
  const names = readdirSync(join(vectors, folder)).filter((name) => name.endsWith(suffix));
  assert.ok(names.length > 0, `${folder} is empty`);
  return names;
}

test("ICS-23 proofs lead to their roots, and prove nothing else", withVectors, () => {
  for (const [folder, spec, otherSpec] of [["ics23/iavl", iavlSpec, simpleSpec], ["ics23/tendermint", simpleSpec, iavlSpec]]) {
    for (const name of files(folder)) {
      const vector = read(folder, name);
      const [proof, key, value] = [vector.proof, vector.key, vector.value].map(fromHex);
      assert.equal(toHex(provenRoot(spec, proof, key, value)), vector.root, name);
      assert.throws(() => provenRoot(otherSpec, proof, key, value), undefined, name);
      assert.throws(() => provenRoot(spec, proof, key, utf8("another value")), undefined, name);

      const { exist, nonexist } = CommitmentProof.decode(proof);
      if (exist) assert.throws(() => provenRoot(spec, proof, key, new Uint8Array()), undefined, name);
      for (const side of ["left", "right"].filter((each) => nonexist?.[each])) {
        assert.throws(() => provenRoot(spec, proof, nonexist[side].key, value), /not between/, name);
        const oneSided = CommitmentProof.encode({ nonexist: { ...nonexist, [side]: undefined } }).finish();
        assert.throws(() => provenRoot(spec, oneSided, key, value), /room for another leaf|no neighbours/, name);
      }
    }
  }
});

test("model-based light-client runs get their verdicts", withVectors, () => {
  for (const name of files("light-client")) {
    const { initial, input } = read("light-client", name);
    const trust = (block) => {
      const { header } = signedHeader(block.signed_header);
      const validators = checkValidators(validatorSet(block.next_validator_set.validators));
      return { header, height: header.height, time: fromTimestamp(header.time), validators };
    };
    let trusted = initial;
    for (const [i, { block, now, verdict }] of input.entries()) {
      let got;
      try {
        const from = trust(trusted);
        const message = { signedHeader: signedHeader(block.signed_header), validatorSet: validatorSet(block.validator_set.validators) };
        const clock = { now: parseTime(now), trustingPeriod: BigInt(initial.trusting_period), drift: 0n };
        got = step(from, checkBlock(message, from.header.chainId), clock) === "verified" ? "SUCCESS" : "NOT_ENOUGH_TRUST";
      } catch (error) {
        assert.ok(!(error instanceof TypeError), error);
        got = "INVALID";
      }
      assert.equal(got, verdict, `${name}, step ${i}`);
      if (got === "SUCCESS") trusted = block;
    }
  }
});

test("real headers hash to their commits, and their signatures hold", withVectors, () => {
  const blocks = files("headers", "-commit.json").map((name) => {
    const signed = signedHeader(read("headers", name).result.signed_header);
    const validators = validatorSet(read("headers", name.replace("-commit", "-validators")).result.validators);
    const block = checkBlock({ signedHeader: signed, validatorSet: validators }, signed.header.chainId);
    checkCommit(block);

    const forged = structuredClone(block);
    forged.commit.signatures.find((vote) => vote.blockIdFlag === 2).timestamp.nanos ^= 1;
    assert.throws(() => checkCommit(forged), /is wrong/);
    return block;
  });
  for (const earlier of blocks) {
    for (const later of blocks.filter((block) => block.header.chainId === earlier.header.chainId && block.height > earlier.height)) {
      const clock = { now: later.time + 1n, trustingPeriod: 10n ** 18n, drift: 0n };
      const signed = new Set(later.commit.signatures.filter((vote) => vote.blockIdFlag === 2).map((vote) => toHex(vote.validatorAddress)));
      const power = earlier.validators.signers.reduce((sum, signer) => sum + (signed.has(signer.address) ? signer.power : 0n), 0n);
      const follows = later.height === earlier.height + 1n || 3n * power > earlier.validators.totalPower;
      assert.equal(step(earlier, later, clock), follows ? "verified" : "too-far", `from ${earlier.height} to ${later.height}`);
      assert.throws(() => step(later, earlier, clock), /not later/);
      assert.throws(() => step(earlier, later, { ...clock, trustingPeriod: 1n }), { kind: "trust-expired" });
    }
  }
});

test("digests and the journal's root are those of the specification", () => {
  const time = 1700000000000000000n;
  const first = nextDigest(new Uint8Array(32), 1n, 5n, time, 1, utf8("a"));
  const second = nextDigest(first, 2n, 5n, time, 1, utf8(""));
  assert.equal(toHex(first), "90f62e9e8df59b7a80bd4896052a03d1ac0996552c830b6615ffd633c9c1692d");
  assert.equal(toHex(nextDigest(second, 3n, 9n, 1700000020500000001n, 2, utf8("done"))), "aa196b70953517131f56199053957e05d1d852dc713e7ee311b1d6b0cee8a8d3");
  const root = journalRoot([
    { id: "oracle/b", firstSequence: 1n, digest: nextDigest(new Uint8Array(32), 1n, 5n, time, 3, utf8("boom")) },
    { id: "oracle/a", firstSequence: 1n, digest: second },
  ]);
  assert.equal(toHex(root), "a2cd0ad26188413c1c294738fd9c50c4752d28093d72bf7e0c27138e5c3e531f");
});

test("times keep their nanoseconds", () => {
  for (const time of ["2023-11-14T22:13:40.500000001Z", "2023-11-14T22:13:40Z", "1969-12-31T23:59:59.5Z", "0001-01-01T00:00:00Z"]) {
    assert.equal(formatTime(parseTime(time)), time);
  }
});
