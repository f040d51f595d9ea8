// The faults that every publisher has to get through. The file says how to run a case.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { text } from "../dist/index.js";
import { binary, startDev } from "./support/dev.js";
import { startProxy } from "./support/harness.js";
import { needs, repository } from "./support/needs.js";
import { forPublishing } from "./support/publishing.js";
import { patience } from "./support/reading.js";

const suite = JSON.parse(readFileSync(join(repository, "testutil/faultproxy/testdata/write-suite.json"), "utf8"));

test("the suite of faults for publishers", { ...needs(existsSync(binary), 'vstreamd, which "make build" builds'), concurrency: true }, async (t) => {
  const chain = await forPublishing(t, await startDev(t, "--no-server"), suite.cases.length);
  await Promise.all(suite.cases.map((each) => t.test(each.name, (t) => check(t, chain, each))));
});

async function check(t, chain, { nodes, expect = "published", value_bytes = 0, timeout_millis = patience, request_timeout_millis = patience }) {
  const height = await chain.height();
  const proxies = await Promise.all(nodes.map(() => startProxy(chain.node)));
  for (const [i, faults] of nodes.entries()) await proxies[i].set(...faults.map((fault) => (fault.name === "lag" ? { ...fault, height } : fault)));
  const publisher = await chain.connect(t, chain.account(), { nodes: proxies.map(({ url }) => url), timeout: timeout_millis, requestTimeout: request_timeout_millis });

  const write = (name, round) => ({ name, value: `${name}-${round}`.padEnd(value_bytes, ".") });
  const rounds = Array.from({ length: suite.rounds }, (_, i) => i + 1);
  const results = [];
  const run = async () => {
    for (const round of rounds) results.push(await Promise.all([publisher.publishAtomic([write("a", round), write("b", round)]), publisher.publish(write("c", round))]));
  };
  if (expect === "published") await run();
  else await assert.rejects(run, ({ kind }) => results.length === 0 && ["refused", "unavailable"].includes(kind));

  assert.ok((await proxies[0].fired(nodes[0][0].name)) > 0);
  for (const proxy of proxies) await proxy.set();
  await chain.blocks(3);
  const streams = await Promise.all(["a", "b", "c"].map((name) => chain.entries(`${publisher.address}/${name}`)));
  if (expect !== "published") return assert.deepEqual(streams, [[], [], []]);

  assert.deepEqual(streams.map((entries) => entries.map(text)), ["a", "b", "c"].map((name) => rounds.map((round) => write(name, round).value)));
  const [a, b] = streams.map((entries) => entries.map(({ height }) => height));
  assert.deepEqual(a, b);
  const place = ({ stream, sequence, height }) => ({ stream, sequence, height });
  assert.deepEqual(results.flat(2).map(place), rounds.flatMap((round) => streams.map((entries) => place(entries[round - 1]))));
}
