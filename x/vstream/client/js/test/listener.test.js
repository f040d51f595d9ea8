// The listener client against a real server, in Node and in Chromium.
import assert from "node:assert/strict";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as delay } from "node:timers/promises";
import { inspect } from "node:util";
import { build } from "esbuild";
import WebSocket from "ws";
import { text } from "../dist/index.js";
import { Listeners } from "../dist/listener.js";
import { launch } from "./support/browser.js";
import { binary, run, startCommand, startDev, temporaryFolder } from "./support/dev.js";
import { call } from "./support/harness.js";
import { findChromium, needs, packageRoot } from "./support/needs.js";
import { forPublishing } from "./support/publishing.js";
import { eventually, numbered, patience } from "./support/reading.js";

test("the listener client", { ...needs(existsSync(binary), 'vstreamd, which "make build" builds'), concurrency: 8 }, async (t) => {
  const chain = await forPublishing(t, await startDev(t), 1);
  const publisher = await chain.connect(t, chain.account());
  const token = readFileSync(join(chain.home, "config/server-token"), "utf8");

  /** Gives a test a listener on streams of its own. */
  const setUp = async (t, name, { values = [], options, ...client } = {}) => {
    const warnings = [];
    const open = (more) => new Listeners({ servers: [chain.server.url], token, WebSocket, requestTimeout: patience, onWarning: (message) => warnings.push(message), ...client, ...more });
    const publish = (stream, values) => Promise.all(values.map((value) => publisher.publish({ name: `${name}/${stream}`, value })));
    const [listeners, prefix] = [open(), `${publisher.address}/${name}/`];
    await Promise.all([publish("a", values), listeners.create({ name, filters: { prefixes: [prefix] }, fromHeight: 1, options: { retryDelay: 10, ackTimeout: patience, ...options } })]);
    const consume = (from = listeners) => {
      const stop = new AbortController();
      const batches = from.consume(name, { signal: stop.signal });
      t.after(() => {
        stop.abort();
        return batches.return();
      });
      return Object.assign(batches, { take: async () => (await batches.next()).value });
    };
    return { listeners, name, prefix, open, publish, consume, warnings, status: async () => (await listeners.get(name)).status };
  };
  await Promise.all(
    Object.entries(tests).map(([title, run], i) => t.test(title, title.includes("Chromium") ? needs(findChromium(), "Chromium") : {}, (t) => run(t, (options) => setUp(t, `test${i}x`, options), chain, token))),
  );
});

/** Starts a second stream server, with an archive of its own and the same token. Its port is `base`. */
async function startServer(t, chain, ...more) {
  const base = await call("ports");
  let server;
  t.after(() => server.stop());
  const flags = ["--db", join(temporaryFolder(t), "archive.db"), "--http-address", `127.0.0.1:${base}`, "--grpc-address", `127.0.0.1:${base + 1}`, ...more];
  const start = () => (server = startCommand("serve", "--home", chain.home, "--node", chain.node.url, "--log_level", "error", ...flags)).ready;
  await start();
  return { base, start, kill: () => server.stop("SIGKILL") };
}

const valuesOf = (batch) => batch.entries.map(text);
const all = async (items) => {
  const list = [];
  for await (const item of items) list.push(item);
  return list;
};

const tests = {
  async "listeners are made, changed, listed and removed, and no number is rounded"(t, setUp) {
    const { listeners, name, prefix } = await setUp();
    const where = [{ field: "size", op: ">", value: 12345678901234567890123n }, { field: "maxPrice", op: "in", value: [1.5, "x", null] }];
    const options = { batchSize: 7, ackTimeout: 90_500, onGap: "report", maxDeliveries: 3, window: 4, partitions: 2, retryDelay: 20, maxRetryDelay: 3_600_000 };
    const definition = { name: `${name}.1`, filters: [{ prefixes: [prefix], where }], fromHeight: 2n ** 53n + 1n, options };
    const { status, ...made } = await listeners.create(definition);
    assert.deepEqual(made, { ...definition, started: true });
    assert.equal(typeof status.checkpoint, "bigint");
    await listeners.create({ ...definition, filters: made.filters });
    await assert.rejects(listeners.create({ ...definition, fromHeight: 3 }), { name: "ListenerError", kind: "conflict" });

    const updated = await listeners.update(definition.name, { options: { window: 2 }, filters: `{"streams": ["${prefix}a"], "where": [{"field": "p", "op": "<", "value": 0.10000000000000000001}]}` });
    assert.deepEqual([updated.options, updated.filters[0].where[0].value], [{ ...options, window: 2 }, "0.10000000000000000001"]);
    assert.equal((await listeners.update(definition.name, { options: { partitions: 3 }, reset: 0 })).options.partitions, 3);
    assert.deepEqual([(await listeners.stop(name)).started, (await listeners.start(name)).started], [false, true]);

    const filters = { prefixes: [prefix] };
    assert.equal((await listeners.create({ name: `${name}.2`, filters, since: "2100-01-02 15:04 +01:00" })).since, "2100-01-02T14:04:00Z");
    await listeners.create({ name: `${name}.3`, filters, fromNext: true });
    await listeners.delete(definition.name);
    assert.deepEqual((await all(listeners.list())).map((each) => each.name).filter((each) => each.startsWith(name)), [name, `${name}.2`, `${name}.3`]);
    await assert.rejects(listeners.get(definition.name), { kind: "not-found" });
    await assert.rejects(listeners.create({ name: "x", filters, options: { windw: 2 } }), { kind: "bad-request", message: /windw/ });
    await assert.rejects(listeners.create({ name: "x", filters, options: { ackTimeout: "30s" } }), { name: "BadRequestError", message: /milliseconds/ });
    await assert.rejects(listeners.create({ name: "x", filters: { ...filters, where: [{ field: "p", op: "==", value: NaN }] } }), { name: "BadRequestError" });
  },

  async "entries are the reader's, and a loop that ends cleanly goes on where it was"(t, setUp, chain) {
    const { listeners, name, prefix, status } = await setUp({ values: ["", "é\u2028\ufeff", Uint8Array.of(255, 0), "v4"], options: { batchSize: 1, window: 4 } });
    const batches = [];
    for (let runs = 0; runs < 4; runs++) {
      for await (const batch of listeners.consume(name)) {
        batches.push(batch);
        void batch.ack();
        break;
      }
    }
    const expected = await chain.entries(`${prefix}a`);
    assert.deepEqual(batches.flatMap(({ entries }) => entries), expected);
    assert.deepEqual(batches.map(({ delivery, endsBlock }) => [delivery, endsBlock]), [[1, false], [1, false], [1, false], [1, true]]);
    assert.deepEqual(await Promise.all(batches.map((batch) => batch.ack())), [true, true, true, true]);
    assert.equal((await status()).redeliveries, 0);

    await listeners.create({ name: `${name}.later`, filters: { prefixes: [prefix] }, after: { stream: `${prefix}a`, sequence: 3 } });
    for await (const batch of listeners.consume(`${name}.later`)) {
      assert.deepEqual(valuesOf(batch), ["v4"]);
      break;
    }
  },

  async "a nack gives its reason, and no later batch of the window overtakes"(t, setUp) {
    const { consume, status } = await setUp({ values: numbered(1, 6), options: { batchSize: 1, window: 8 } });
    const batches = consume();
    const seen = [];
    for (let batch; seen.length < 7; ) {
      seen.push(`${valuesOf((batch = await batches.take()))} ${batch.delivery}`);
      if (seen.length !== 2) void batch.ack();
      else {
        assert.equal(await batch.nack("the disk is full"), true);
        assert.equal(await batch.ack(), false);
        assert.match((await status()).lastError, /the disk is full/);
      }
    }
    assert.deepEqual(seen.slice(0, 3), ["v1 1", "v2 1", "v2 2"]);
    assert.deepEqual(seen.slice(3).map((each) => each.split(" ")[0]), numbered(3, 6));
  },

  async "an entry that keeps failing is parked, replayed or discarded, and an outage parks nothing"(t, setUp) {
    const { listeners, name, prefix, consume } = await setUp({ values: numbered(1, 4), options: { batchSize: 1, maxDeliveries: 1 } });
    const batches = consume();
    for (let i = 0; i < 3; i++) await (await batches.take()).nack("it is down", { outage: true });
    assert.deepEqual(await all(listeners.parked(name)), []);
    let batch;
    while (valuesOf((batch = await batches.take()))[0] !== "v3") await batch.nack("no such order");
    await listeners.skip(name, `${prefix}a`, 3);
    assert.equal(await batch.ack(), false);
    assert.deepEqual(valuesOf((batch = await batches.take())), ["v4"]);
    await batch.ack();

    const parked = await all(listeners.parked(name));
    assert.deepEqual(parked.map(({ entry, reason }) => `${text(entry)} ${reason}`), ["v1 nack: no such order", "v2 nack: no such order", "v3 skip"]);
    await listeners.discard(name, [parked[0].id]);
    await listeners.replay(name, [parked[2].id]);
    batch = await batches.take();
    assert.deepEqual([valuesOf(batch), batch.replay, await batch.ack()], [["v3"], true, true]);
    await listeners.replay(name);
    assert.deepEqual(valuesOf(await batches.take()), ["v2"]);
  },

  async "a slow handler extends its time, and without that its batch and those after it come again"(t, setUp) {
    const { listeners, name, consume, publish, status, warnings } = await setUp({ values: ["v1"], options: { batchSize: 1, window: 4, ackTimeout: 1000 } });
    const batches = consume();
    let batch;
    // On a loaded machine, a batch may time out before it is extended.
    while (!(await (batch = await batches.take()).extend(patience)));
    await delay(1500);
    assert.deepEqual([valuesOf(batch), await batch.ack()], [["v1"], true]);

    const { redeliveries } = await status();
    await publish("a", ["v2", "v3"]);
    batch = await batches.take();
    await eventually(async () => (await status()).redeliveries > redeliveries);
    await listeners.update(name, { options: { ackTimeout: patience } });
    assert.deepEqual([valuesOf(batch), await batch.extend(), await batch.ack()], [["v2"], false, false]);
    assert.match(warnings.at(-1), /the ack of a batch is not confirmed/);
    assert.deepEqual(valuesOf(await batches.take()), ["v2"]);
  },

  async "consumers share the partitions, and each stream keeps its order"(t, setUp) {
    const { listeners, name, publish, status } = await setUp({ options: { batchSize: 2, window: 3, partitions: 4 } });
    const [seen, counts, stop] = [new Map(), [0, 0], new AbortController()];
    const consumers = counts.map(async (_, i) => {
      for await (const batch of listeners.consume(name, { signal: stop.signal })) {
        await delay(10);
        for (const entry of batch.entries) seen.set(entry.stream, [...(seen.get(entry.stream) ?? []), text(entry)]);
        counts[i] += batch.entries.length;
        if (counts[0] + counts[1] === 60) stop.abort(new Error("enough"));
        assert.equal(await batch.ack(), true);
      }
    });
    const ended = Promise.all(consumers.map((consumer) => assert.rejects(consumer, /enough/)));
    await eventually(async () => (await status()).subscribers === 2);
    await Promise.all(numbered(1, 12).map((stream) => publish(stream, numbered(1, 5))));
    await ended;
    assert.deepEqual([...seen.values()], Array(12).fill(numbered(1, 5)));
    assert.ok(counts.every((count) => count > 0));
  },

  async "a handler that throws counts against its batch, and an abort does not count toward parking"(t, setUp) {
    const { listeners, name, status } = await setUp({ values: ["v1"], options: { maxDeliveries: 2 } });
    for (let i = 0; i < 3; i++) {
      const stop = new AbortController();
      await assert.rejects(async () => {
        for await (const batch of listeners.consume(name, { signal: stop.signal })) stop.abort(new Error(`stopped at ${valuesOf(batch)}`));
      }, /stopped at v1/);
    }
    assert.equal((await status()).parked, 0);
    const failing = async () => {
      for await (const batch of listeners.consume(name, { signal: parked.signal })) throw new Error(`no use for ${valuesOf(batch)}`);
    };
    const parked = new AbortController();
    void eventually(async () => (await status()).parked === 1).finally(() => parked.abort());
    let failures = 0;
    while (await failing().catch(({ message }) => message === "no use for v1")) failures++;
    assert.ok(failures >= 2);
    assert.equal((await all(listeners.parked(name)))[0].reason, "disconnect");
  },

  async "a named token keeps to its scope, and what no retry can cure ends the loop"(t, setUp, chain, token) {
    const { listeners, name, prefix, open, consume, warnings } = await setUp({ values: ["v1"] });
    const { token: scoped, ...described } = await listeners.createToken({ name, role: "consume", listeners: name, prefixes: [prefix] });
    assert.deepEqual((await listeners.tokens()).find((each) => each.name === name), described);
    const consumer = open({ token: scoped });
    await assert.rejects(consumer.delete(name), { kind: "forbidden" });
    await assert.rejects(consumer.consume("other").next(), { kind: "not-found" });
    const batches = consume(consumer);
    assert.equal(await (await batches.take()).ack(), true);
    await listeners.revokeToken(name);
    await assert.rejects(batches.next(), { kind: "unauthorized" });
    await assert.rejects(consumer.get(name), { kind: "unauthorized" });

    const waiting = assert.rejects(consume().next(), { kind: "not-found" });
    await listeners.delete(name);
    await waiting;
    const shown = inspect([listeners, consumer, warnings], { depth: 20 });
    assert.ok(!shown.includes(scoped) && !shown.includes(token.trim()));
  },

  async "a provider's key goes beside the token, which is in no URL, and a silent connection is replaced"(t, setUp, chain, token) {
    const [requests, pairs] = [[], []];
    const proxy = createServer((client) => {
      const upstream = connect(new URL(chain.server.url).port, "127.0.0.1");
      client.once("data", (head) => requests.push(String(head)));
      client.on("error", () => {}).pipe(upstream.on("error", () => {})).pipe(client);
      pairs.push([client, upstream]);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    t.after(() => [proxy.close(), pairs.flat().forEach((socket) => socket.destroy())]);
    const url = `http://127.0.0.1:${proxy.address().port}/v1/rpc`;
    const { name, open, consume, warnings } = await setUp({ values: ["v1"] });
    const keyed = (requestTimeout) => open({ servers: [url], headers: { [url]: { Authorization: "Bearer providers-key" } }, requestTimeout });
    await keyed(patience).get(name);
    const batches = consume(keyed(2000));
    await batches.take();
    assert.ok(requests.some((request) => /upgrade: websocket/i.test(request)));
    for (const request of requests) assert.match(request, /^(GET|POST) \/v1\/rpc HTTP[^]*authorization: Bearer providers-key/i);

    // The server learns of the loss, and the client hears nothing.
    for (const [client, upstream] of pairs) [client.unpipe(), upstream.unpipe(), upstream.destroy()];
    assert.deepEqual(valuesOf(await batches.take()), ["v1"]);
    assert.match(warnings.join(), /fallen silent; connecting again/);
    assert.ok(!warnings.join().includes(token.trim()));
  },

  async "an ack outlives a server that is killed, and the loop passes a dead one"(t, setUp, chain) {
    const { base, start, kill } = await startServer(t, chain, "--listener-lease", "1s");
    const { consume, warnings } = await setUp({ values: numbered(1, 4), servers: [base + 2, base].map((port) => `http://127.0.0.1:${port}`), options: { batchSize: 1, window: 4 } });
    const batches = consume();
    assert.equal(await (await batches.take()).ack(), true);
    const held = await batches.take();
    await kill();
    assert.deepEqual([valuesOf(held), await held.ack()], [["v2"], false]);
    const next = batches.take();
    await start();
    assert.deepEqual(valuesOf(await next), ["v2"]);
    assert.match(warnings.join(), /connecting again/);
    await batches.return();
  },

  async "a program with Node's own WebSocket consumes, and exits when its loop ends"(t, setUp, chain, token) {
    const { name } = await setUp({ values: ["v1"] });
    const program = `import { text } from "@vstream/client";
      import { Listeners } from "@vstream/client/listener";
      const { SERVER, TOKEN } = process.env;
      for await (const batch of new Listeners({ servers: [SERVER], token: TOKEN, headers: { [SERVER]: { "X-Api-Key": "key" } } }).consume("${name}")) {
        console.log(text(batch.entries[0]), await batch.ack());
        break;
      }`;
    const node = (flag) => run(process.execPath, [flag, "--input-type=module", "-e", program], { cwd: packageRoot, env: { SERVER: chain.server.url, TOKEN: token }, timeout: patience });
    await assert.rejects(node("--no-experimental-websocket"), /give that of the package "ws"/);
    assert.equal((await node("--experimental-websocket")).stdout, "v1 true\n");
  },

  async "in Chromium, a page of another origin manages and consumes, and tells a wrong token from an outage"(t, setUp, chain, token) {
    const { base } = await startServer(t, chain, "--cors-origin", chain.server.url);
    const url = `http://127.0.0.1:${base}`;
    const { name } = await setUp({ values: numbered(1, 2), servers: [url] });
    const page = await (await launch(t)).newPage();
    const urls = [];
    for (const event of ["request", "websocket"]) page.on(event, (each) => urls.push(each.url()));
    await page.goto(`${chain.server.url}/healthz`);
    const { outputFiles } = await build({ entryPoints: [join(packageRoot, "dist/listener.js")], bundle: true, globalName: "vstream", write: false });
    const seen = await page.evaluate(`(async () => {
      ${outputFiles[0].text}
      const open = (token) => new vstream.Listeners({ servers: ["${url}"], token, requestTimeout: ${patience} });
      const listeners = open(${JSON.stringify(token)});
      const seen = [(await listeners.update("${name}", { options: { batchSize: 1, window: 2 } })).options.window];
      for await (const batch of listeners.consume("${name}")) {
        const answer = seen.length === 1 ? batch.nack("not yet") : batch.ack();
        if (seen.push(new TextDecoder().decode(batch.entries[0].value) + " " + (await answer)) === 4) break;
      }
      return [...seen, await open("wrong").consume("${name}").next().catch((error) => error.kind)];
    })()`);
    assert.deepEqual(seen, [2, "v1 true", "v1 true", "v2 true", "unauthorized"]);
    assert.deepEqual([...new Set(urls.filter((each) => each.includes(`:${base}`)))].sort(), [`${url}/v1/rpc`, `ws://127.0.0.1:${base}/v1/rpc`]);
  },
};
