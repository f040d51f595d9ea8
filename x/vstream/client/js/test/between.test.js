// Starting and ending by time.
import assert from "node:assert/strict";
import { test } from "node:test";
import { localStorageCursors, text } from "../dist/index.js";
import { periodOf } from "../dist/period.js";
import { formatTime, parseTime } from "../dist/time.js";
import { Chain, fork, startProxy, update } from "./support/harness.js";
import { dial, entriesOf, eventually, feed, feedChain, memoryStorage, numbered, seeded, servePaths, take, values } from "./support/reading.js";

const minute = 60_000;
const shifted = (time, nanos) => formatTime(parseTime(time) + BigInt(nanos));

test("times are taken as people type them, and an ambiguous one is refused", () => {
  const taken = {
    "2026-01-02T00:00:00Z": ["2026-01-02", " 2026-01-02\r\n", "2026-01-02Z", "2026-01-02 utc", "2026-01-01T19:00-05:00", new Date(Date.UTC(2026, 0, 2))],
    "2026-01-02T09:04:00Z": ["2026-01-02t09:04:00z", "2026-01-02  9:04 UTC", "2026-01-02\u00a009:04:00 GMT", "2026-01-02 10:04:00 +0100", "2026-01-02 10:04:00+01", "2026-01-02T14:34+05:30"],
    "2026-01-02T09:04:05.000000006Z": ["2026-01-02T09:04:05.000000006Z", "2026-01-02T09:04:05,000000006+00:00"],
  };
  for (const [wanted, forms] of Object.entries(taken)) for (const since of forms) assert.equal(formatTime(periodOf({ since }).since), wanted, since);

  const refused = {
    "such as": ["", "01/02/2026", "2026", "20260102", 1767312000, null, "15:04Z", "yesterday", "2026-01-02 15:04 CST", "2026-01-02T15:04+24:00", "2026-01-02T15:04:05", "2026-01-02-15", "2026-01-02 +01:00"],
    "no such date": ["2026-02-30", "2026-13-01", "2026-01-02T24:00Z", "2026-01-02T23:59:60Z"],
    "between 1970": ["0001-01-01", "9999-12-31", new Date(-1)],
    "no time": [new Date("soon")],
  };
  for (const [reason, forms] of Object.entries(refused)) {
    for (const until of forms) assert.throws(() => periodOf({ until }), { kind: "bad-request", message: new RegExp(`^until is .*${reason}`) }, String(until));
  }
  assert.throws(() => periodOf({ since: "2026-01-02", until: "2026-01-02" }), /not before/);
});

/** Holds following and history to the definition, for seeded periods around the entries' times. */
async function checkPeriods(client, id, rounds) {
  const truth = (await entriesOf(client.history(id))).reverse();
  const random = seeded(truth.length);
  const indexAt = (time) => truth.findIndex((entry) => parseTime(entry.time) >= parseTime(time)) >>> 0;
  for (let round = 0; round < rounds; round++) {
    const [since, end] = [0, 1].map(() => shifted(truth[random(truth.length)].time, random(3) - 1)).sort((a, b) => Number(parseTime(a) - parseTime(b)));
    const until = shifted(end, since === end ? 1 : 0);
    const wanted = truth.slice(indexAt(since), indexAt(until));
    assert.deepEqual(await entriesOf(client.since(id, { since, until })), wanted, `${since} to ${until}`);
    assert.deepEqual(await entriesOf(client.history(id, { since, until })), wanted.reverse(), `${since} to ${until}`);
  }
  assert.deepEqual(client.liars, []);
}

const aged = (id, first, last, age) => numbered(first, last).map((value, i) => ({ writes: [update(id, value, `${value}b`)], age: (age - i) * minute }));

test("a period is exact across a fork and the log's start, with paths and without", async (t) => {
  const chain = await Chain.start({ format1: true, validators: [0, 1] });
  await chain.blocks(aged(feed, 1, 6, 100));
  await chain.startLog();
  await chain.blocks([...aged(feed, 7, 14, 0).map(({ writes }) => ({ writes })), { writes: [fork("test/fork", feed, 27, "f")] }]);
  await chain.blocks([...numbered(15, 22).map((value) => ({ writes: [update("test/fork", value), update(feed, "parent")] })), {}]);
  const { node, server } = await servePaths(chain, 6);
  const old = await startProxy(server);
  await old.set({ name: "no-paths" });
  await checkPeriods(await dial(t, chain, [server]), "test/fork", 12);
  for (const source of [node, old]) await checkPeriods(await dial(t, chain, [source]), "test/fork", 4);
});

test("a first block's old time after a restart from an export hides nothing", async (t) => {
  const before = await Chain.start({ validators: [0, 1] });
  await before.blocks([...aged(feed, 1, 6, 100), { age: 90 * minute }]);
  const oldNode = await before.node();
  const { time: since } = (await entriesOf((await dial(t, before, [oldNode])).history(feed, { fromSequence: 11 }), 1))[0];

  // Only the last cell comes through an export. The new chain's first block has the genesis time, which is long ago.
  const chain = await Chain.start({ exportOf: before.chain, chainId: "second", initialHeight: 20, validators: [0, 1] });
  const id = "test/fork";
  await chain.blocks([{ writes: [fork(id, feed, 12, "first block")] }, ...aged(id, 8, 12, 50), {}]);
  const node = await chain.node();
  const server = await chain.server(node);
  await eventually(async () => Number((await (await fetch(`${server.url}/v1/status`)).json()).archive_height) >= chain.height - 1);
  for (const source of [node, server]) {
    const client = await dial(t, chain, [source]);
    const gaps = [];
    assert.deepEqual(await values(client.since(id, { since, onGap: (gap) => gaps.push(gap.last) }), 4), ["v6", "v6b", "first block", "v8"]);
    assert.deepEqual(gaps, [10n], "what is missing before the first entry found may belong to the period");
    assert.deepEqual(await values(client.since(id, { since: new Date(Date.now() - 60 * minute) }), 1), ["v8"]);
    const { entries, error } = await take(client.history(id, { since }));
    assert.deepEqual([entries.length, error?.kind], [13, "gap"]);
  }
});

test("a follower with until ends by itself, and one that starts later waits", async (t) => {
  const chain = await feedChain(3);
  const node = await chain.node();
  for (const options of [{}, { noVerify: true }]) {
    const client = await dial(t, chain, [node], options);
    const { sequence } = await client.latest(feed);
    const [since, until] = [2000, 4000].map((ahead) => new Date(Date.now() + ahead));
    let live = 0;
    const onState = ({ status }) => (live += status === "live");
    const followed = values(client.since(feed, { since, until, onState }));
    const absent = values(client.since("test/none", { until }));
    await eventually(() => live > 0);
    const at = (time) => Date.now() - time || 1;
    await chain.blocks([{ writes: [update(feed, "early")], age: at(since - 1000) }, { writes: [update(feed, "inside")], age: at(+since + 1000) }, { age: at(+since + 1500) }]);
    await eventually(async () => (await client.latest(feed)).sequence === sequence + 2n);
    await chain.blocks([{ age: at(+until + 1000) }, { age: at(+until + 1100) }]);
    assert.deepEqual([await followed, await absent], [["inside"], []]);
    await eventually(() => Date.now() > +until + 1100);
  }
});

test("a period and a cursor, a start or a subscription", async (t) => {
  const chain = await feedChain(12);
  const { node, server } = await servePaths(chain);
  for (const source of [server, node]) {
    const client = await dial(t, chain, [source]);
    const truth = (await entriesOf(client.history(feed))).reverse();
    const period = { since: truth[3].time, until: truth[8].time };
    assert.deepEqual(await values(client.since(feed, { ...period, after: truth[5] })), numbered(7, 8));
    assert.deepEqual(await values(client.since(feed, { ...period, after: 5 })), numbered(6, 8));
    assert.deepEqual(await values(client.since(feed, { ...period, after: 1 })), numbered(4, 8));
    assert.deepEqual(await values(client.history(feed, { ...period, fromSequence: 6 })), numbered(6, 4));
    assert.deepEqual(await values(client.history(feed, { ...period, fromHeight: 11 })), numbered(8, 4));
    assert.deepEqual(await values(client.history(feed, { since: new Date(Date.now() + minute) })), []);

    const filter = { streams: [feed] };
    const cursors = localStorageCursors("period", memoryStorage());
    assert.deepEqual(await values(client.subscribe(filter, { ...period, cursors }), 3), numbered(4, 6));
    assert.deepEqual(await values(client.subscribe(filter, { ...period, cursors })), numbered(6, 8));
    assert.deepEqual(await values(client.subscribe(filter, { cursors }), 2), numbered(9, 10), "the end must not move the cursor");
    assert.deepEqual(await values(client.subscribe(filter, { until: truth[3].time, fromHeight: 2 })), numbered(2, 3));
    await assert.rejects(client.subscribe(filter, { since: "01/02/2026" }).next(), { kind: "bad-request" });
  }
});

test("a false time boundary is caught, or changes nothing", async (t) => {
  const chain = await feedChain(12);
  const { server } = await servePaths(chain);
  const truth = (await entriesOf((await dial(t, chain, [server])).history(feed))).reverse();
  const period = { since: truth[4].time, until: truth[8].time };
  const proxy = await startProxy(server);
  for (const [fault, kind] of [
    [{ name: "change-path-time" }, "verification"],
    [{ name: "earlier-path" }, "verification"],
    [{ name: "earlier-path", consistent: true }, "verification"],
    [{ name: "later-path", consistent: true }, "verification"],
    [{ name: "later-path", index: 2 }, undefined], // as if it had no path for those in between
    [{ name: "no-paths" }, undefined],
  ]) {
    for (const [read, wanted] of [["since", numbered(5, 8)], ["history", numbered(8, 5)]]) {
      await proxy.set({ ...fault, method: "/v1/path" });
      const { entries, error } = await take((await dial(t, chain, [proxy]))[read](feed, period));
      assert.deepEqual([entries.map(text), error?.kind], [kind ? [] : wanted, kind], `${read}, ${JSON.stringify(fault)}: ${error}`);
      assert.ok((await proxy.fired(fault.name)) > 0, fault.name);
    }
  }
});
