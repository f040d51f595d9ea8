// The provider faults that every reader has to get through. The file says how to run a case.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { inspect } from "node:util";
import { text } from "../dist/index.js";
import { Chain, startProxy, update } from "./support/harness.js";
import { repository } from "./support/needs.js";
import { archived, dial, eventually, numbered, patience } from "./support/reading.js";

const suite = JSON.parse(readFileSync(join(repository, "testutil/faultproxy/testdata/suite.json"), "utf8"));
const block = (value) => ({ writes: suite.streams.map((id) => update(id, value)) });

async function upstreams(chain, run, prunedBelow) {
  const [full, pruned] = [await chain.node(), prunedBelow && (await chain.node())];
  if (pruned) await pruned.pruneState(1, prunedBelow - 1);
  let sources = pruned ? [full, pruned] : [full];
  if (run === "server") {
    sources = await Promise.all(sources.map((node) => chain.server(node)));
    await archived(sources[0], chain.height - 1);
    if (pruned) await eventually(async () => Number((await (await fetch(`${sources[1].url}/v1/status`)).json()).archive_height) >= chain.height - 1);
  }
  if (pruned) await pruned.pruneBlocks(prunedBelow);
  return sources;
}

function withKey(url, { in: place, other: key } = {}) {
  const address = { path: `${url}/${key}`, query: `${url}/?apikey=${key}`, user: url.replace("//", `//${key}@`) }[place] ?? url;
  return { address, headers: place === "header" ? { [address]: { "X-Api-Key": key } } : undefined };
}

async function check(t, run, { faults, backlog = suite.backlog, pruned_below, max_requests = Infinity, request_timeout_millis = patience }) {
  const chain = await Chain.start({ validators: [0, 1] });
  const all = numbered(1, backlog + suite.live);
  await chain.blocks([...all.slice(0, backlog).map(block), {}]);
  const sources = await upstreams(chain, run, pruned_below);
  const proxy = await startProxy(...sources);
  await proxy.set(...faults);

  const keyFault = faults.find(({ name }) => name === "require-key");
  const { address, headers } = withKey(proxy.url, keyFault);
  const said = [];
  const say = (what) => said.push(inspect(what, { depth: null }));
  const client = await dial(t, chain, [{ ...proxy, url: address }], { headers, onWarning: say, pollInterval: 500, requestTimeout: request_timeout_millis });
  const readers = [];
  if (run !== "ingest") readers.push([client.since(suite.streams[0], { onState: say }), 1]);
  if (run !== "node") readers.push([client.subscribe({ prefixes: ["test/"] }, { fromHeight: 1, onState: say }), suite.streams.length]);
  const expect = (values) =>
    Promise.all(
      readers.map(async ([entries, streams]) => {
        for (const value of values) {
          for (const id of suite.streams.slice(0, streams)) {
            const { value: entry } = await entries.next();
            assert.deepEqual([entry.stream, text(entry)], [id, value]);
          }
        }
      }),
    );
  const produce = async () => {
    for (const next of [...all.slice(backlog).map(block), {}, {}]) await chain.blocks([next]).then(() => delay(suite.block_millis));
  };

  await expect(all.slice(0, backlog));
  const { requests } = await proxy.counts();
  assert.ok(requests <= max_requests, `${requests} requests`);
  await Promise.all([expect(all.slice(backlog)), produce()]);
  client.close();
  if (run === "server") await Promise.all(sources.map((server) => server.stop()));

  assert.deepEqual(client.liars, []);
  // Node 20 opens no WebSocket, a cache has nothing to repeat to a follower, and a loaded machine may stay under a rate.
  const fault = faults.find(({ name }) => name !== "drop-events");
  const mayNotFire = fault.method === "subscribe" || ["cache-info", "cache-replies", "token-bucket"].includes(fault.name);
  assert.ok(mayNotFire || (await proxy.fired(fault.name)) > 0, "the fault did not fire");
  assert.equal(await proxy.fired("require-key"), 0);
  if (keyFault) assert.ok(!said.join().includes(keyFault.other), said.join("\n"));
}

/** A subscription to a node asks what a stream server's ingest does, so it takes those runs where they add something. */
function runsOf({ runs, pruned_below }) {
  return runs.filter((run) => run !== "ingest" || !runs.includes("node") || pruned_below);
}

test("the fault suite", { concurrency: 8 }, async (t) => {
  await Promise.all(suite.cases.flatMap((each) => runsOf(each).map((run) => t.test(`${each.name}: ${run}`, (t) => check(t, run, each)))));
});
