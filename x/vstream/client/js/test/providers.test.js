// Providers between a source and the reader: what the shared fault suite leaves out.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { connect, text, unverifiedRoot } from "../dist/index.js";
import { run, temporaryFolder } from "./support/dev.js";
import { startProxy, update } from "./support/harness.js";
import { findProgram, needs, packageRoot } from "./support/needs.js";
import { archived, dial, eventually, feed, feedChain, nextValue, numbered, patience, take, values } from "./support/reading.js";
import { startRelay } from "./support/relay.js";

const key = "Zq7+k3y/0f9a7c41d2e8b65";
const escaped = encodeURIComponent(key);
const basic = (credentials) => "Basic " + btoa(credentials);

/** Each gives an address with the key, any headers, and how a provider finds the key. */
const places = {
  path: (url) => [`${url}/v2/${escaped}`, {}, (request) => request.url.startsWith(`/v2/${escaped}`)],
  query: (url) => [`${url}?a=1&apikey=${escaped}`, {}, (request) => request.url.endsWith(`?a=1&apikey=${escaped}`)],
  user: (url) => [url.replace("//", `//${escaped}@`), {}, ({ headers }) => headers.authorization === basic(`${key}:`)],
  password: (url) => [url.replace("//", `//me:${escaped}@`), {}, ({ headers }) => headers.authorization === basic(`me:${key}`)],
  header: (url) => [url, { Authorization: `Bearer ${key}` }, ({ headers }) => headers.authorization === `Bearer ${key}`],
};

/** Runs a module in another Node, with `connect` and the options at hand, and returns what it prints. */
async function inNode(flags, env, options, code) {
  const start = `import { connect, text } from ${JSON.stringify(join(packageRoot, "dist/index.js"))}; const options = ${JSON.stringify(options)};`;
  return (await run(process.execPath, [...flags, "--input-type=module", "-e", start + code], { env: { ...process.env, ...env }, timeout: patience })).stdout.trim();
}

for (const [place, withKey] of Object.entries(places)) {
  test(`a key in the ${place} reaches nodes, servers and witnesses, and is never shown`, async (t) => {
    const chain = await feedChain(3);
    const node = await chain.node();
    const server = await chain.server(node);
    await archived(server, chain.height - 1);
    let echo;
    const guard = async (upstream) => {
      const relay = await startRelay(t, upstream, (request) => {
        if (!hasKey(request)) return new Response("no key", { status: 401 });
        return echo?.(`${request.url} ${request.headers.authorization} ${key}`);
      });
      const [url, headers, hasKey] = withKey(relay.url);
      return { ...relay, url, name: relay.url, headers: { [url]: headers } };
    };
    const witness = await guard(node);
    const echoes = [
      (secret) => new Response(secret, { status: 502 }),
      (secret) => new Response("x".repeat(90) + key + secret),
      (secret) => Response.json({ error: { code: -32002, message: secret } }, { status: 403 }),
      (secret) => Response.json({ code: 13, message: secret }, { status: 500 }),
      (secret) => Response.json({ result: { node_info: { network: secret } } }),
      (secret) => Response.json({ result: { node_info: secret } }),
    ];
    for (const source of [await guard(node), await guard(server)]) {
      echo = undefined;
      const options = { witnesses: [witness.url], headers: { ...source.headers, ...witness.headers } };
      const client = await dial(t, chain, [source], options);
      assert.deepEqual(await values(client.subscribe({ streams: [feed] }, { fromHeight: 1 }), 3), numbered(1, 3));
      client.close();
      assert.equal((await unverifiedRoot({ [source.isServer ? "servers" : "nodes"]: [source.url], headers: source.headers, height: 2 })).height, 2n);
      for (echo of echoes) {
        const said = [];
        const say = (what) => said.push(inspect(what, { depth: null, showHidden: true }));
        await dial(t, chain, [source], { ...options, connectTimeout: 1, onLiar: say, onWarning: say }).then(() => assert.fail("it connected"), say);
        assert.ok(said.join().includes(source.name), said.join());
        for (const part of ["0f9a7c41", "Zq7", btoa(`${key}:`).slice(4, 16), btoa(`me:${key}`).slice(4, 16)]) assert.ok(!said.join().includes(part), said.join());
      }
    }
    await server.stop();
  });
}

test("a WebSocket carries the key too", async (t) => {
  for (const place of ["path", "query", "user", "header"]) {
    const chain = await feedChain(1);
    const relay = await startRelay(t, await chain.node(), () => {});
    const [url, headers, hasKey] = places[place](relay.url);
    const handshakes = [];
    relay.server.on("upgrade", (request, socket) => [handshakes.push(hasKey(request)), socket.destroy()]);
    const options = { nodes: [url], headers: { [url]: headers }, trust: await chain.root(), connectTimeout: patience };
    const code = `const client = await connect(options); for await (const entry of client.updates("${feed}")) if (entry.sequence > 1) break; client.close();`;
    const done = inNode(["--experimental-websocket"], {}, options, code);
    await eventually(() => handshakes.length > 0);
    await chain.publish(update(feed, "v2"));
    await done;
    assert.ok(handshakes.every(Boolean), place);
  }
});

test("equal names are told apart, and a malformed header is refused without its value", async () => {
  const chain = await feedChain(1);
  const node = await chain.node();
  await node.stop();
  const options = { nodes: [`${node.url}/first-key`, `${node.url}/second-key`], noVerify: true, connectTimeout: 1 };
  await assert.rejects(connect(options), { message: new RegExp(`: ${node.url}: .*; ${node.url} \\(2\\): `) });
  const [address] = options.nodes;
  for (const headers of [{ [address]: { "X-Key": `${key}\nmore` } }, { [address]: { [key]: "x" } }, { [address]: { "X-Key": undefined } }, { [address]: key }, { "X-Key": key }]) {
    await assert.rejects(connect({ ...options, headers }), (error) => error.kind === "bad-request" && !inspect(error).includes(key));
  }
});

test("a private CA is trusted through Node's variable", needs(findProgram("openssl"), "openssl"), async (t) => {
  const folder = temporaryFolder(t);
  const [cert, secret] = [join(folder, "cert.pem"), join(folder, "key.pem")];
  const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1";
  await run("openssl", [...request.split(" "), "-out", cert, "-keyout", secret]);
  const chain = await feedChain(1);
  const relay = await startRelay(t, await chain.node(), () => {}, (handler) => createServer({ cert: readFileSync(cert), key: readFileSync(secret) }, handler));
  const options = { nodes: [relay.url.replace("http", "https")], trust: await chain.root(), connectTimeout: 1 };
  await assert.rejects(connect(options), /self.signed certificate/);
  const code = `const client = await connect(options); console.log(text(await client.latest("${feed}"))); client.close();`;
  assert.equal(await inNode([], { NODE_EXTRA_CA_CERTS: cert }, options, code), "v1");
});

test("the caller's fetch makes every request", async (t) => {
  const chain = await feedChain(3);
  const [node, dead] = [await chain.node(), await chain.node()];
  await dead.stop();
  const client = await dial(t, chain, [dead], { connectTimeout: 1, witnesses: [dead.url], fetch: (url, init) => fetch(url.replace(dead.url, node.url), init) });
  assert.deepEqual(await values(client.history(feed)), numbered(3, 1));
});

test("no two requests are alike, and each asks a cache to stand aside", async (t) => {
  const chain = await feedChain(3);
  const requests = [];
  const relay = await startRelay(t, await chain.node(), (request) => void requests.push(request));
  for (const client of [await dial(t, chain, [relay]), await dial(t, chain, [relay])]) await values(client.history(feed));
  assert.equal(new Set(requests.map((request) => request.text)).size, requests.length);
  assert.ok(requests.every(({ headers }) => headers["cache-control"] === "no-cache"));
});

test("a busy provider is left alone for as long as it asks, and still gets batches", async (t) => {
  const chain = await feedChain(200, 1, { validators: [0, 1] });
  let [requests, busyUntil, early] = [0, 0, 0];
  const relay = await startRelay(t, await chain.node(), ({ text }) => {
    requests++;
    if (busyUntil === 0 && text.startsWith("[")) busyUntil = Date.now() + 3000;
    if (Date.now() >= busyUntil) return undefined;
    early++;
    return new Response("slow down", { status: 429, headers: { "Retry-After": "3" } });
  });
  const client = await dial(t, chain, [relay], { pollInterval: 3600_000 });
  assert.deepEqual(await values(client.history(feed)), numbered(200, 1));
  assert.equal(early, 1);
  assert.ok(requests < 60, `${requests} requests`);
});

test("a refusal is told once, by name", async (t) => {
  const chain = await feedChain(5);
  const proxy = await startProxy(await chain.node());
  await proxy.set({ name: "discard-results" });
  const warnings = [];
  const client = await dial(t, chain, [proxy], { onWarning: (message) => warnings.push(message) });
  assert.deepEqual(await values(client.subscribe({ streams: [feed] }, { fromHeight: 1 }), 5), numbered(1, 5));
  assert.equal(warnings.length, 1);
  assert.match(warnings[0], new RegExp(`^${proxy.url} refuses block_results.*not persisting`));
});

test("a pruned node's word is no gap while another source is busy, failing or behind", async (t) => {
  const chain = await feedChain(30);
  const [archive, pruned, behind] = await Promise.all([1, 2, 3].map(() => chain.node()));
  await Promise.all([pruned.pruneState(1, 20), behind.standAt(10)]);
  const [busy, failing] = [await startProxy(archive), await startProxy(archive)];
  await Promise.all([busy.set({ name: "too-many-requests" }), failing.set({ name: "unknown-error", from: 2, to: 20 })]);
  for (const other of [busy, failing, behind]) {
    const client = await dial(t, chain, [pruned, other], { timeout: 1500 });
    await eventually(() => client.latest(feed).then(({ sequence }) => sequence === 30n, () => false));
    assert.equal((await take(client.history(feed))).error?.kind, "unavailable");
  }
});

test("an archive node that is down when a follower starts holds a gap back", async (t) => {
  const chain = await feedChain(8);
  const [archive, pruned] = [await chain.node(), await chain.node()];
  await Promise.all([archive.stop(), pruned.pruneState(1, 4)]);
  const client = await dial(t, chain, [pruned, archive], { timeout: 4000 });
  const now = Date.now;
  t.mock.method(Date, "now", () => now() + 60_000);
  const gaps = [];
  const followed = values(client.since(feed, { onGap: (gap) => gaps.push(gap) }), 1);
  assert.equal((await take(client.history(feed))).error?.kind, "gap", "a read with a time-out waits for half of it");
  await archive.start();
  assert.deepEqual([await followed, gaps], [["v1"], []]);
});

test("a false imported flag does not make a witness of a node that is behind", async (t) => {
  const chain = await feedChain(30);
  const [pruned, behind] = [await chain.node(), await chain.node()];
  await Promise.all([pruned.pruneState(1, 20), behind.standAt(10)]);
  const liar = await startProxy(pruned);
  await liar.set({ name: "hint-imported", answers: "unproved" });
  const { entries, error } = await take((await dial(t, chain, [liar, behind], { timeout: 5000 })).history(feed));
  assert.deepEqual([entries.length, error?.kind], [10, "unavailable"], String(error));
});

test("behind a balancer, a gap is only what every node lacks", async (t) => {
  const chain = await feedChain(24);
  const [archive, pruned] = [await chain.node(), await chain.node()];
  await Promise.all([archive.pruneState(1, 4), pruned.pruneState(1, 20)]);
  let turn = 0;
  for (const pick of [() => turn++ % 3, () => Math.random() < 0.5]) {
    const client = await dial(t, chain, [await startRelay(t, archive, ({ pass }) => pass(pick() ? pruned : archive))], { pollInterval: 3600_000 });
    const gaps = [];
    const onGap = ({ first, last }) => gaps.push([first, last]);
    assert.equal(await nextValue(client.since(feed, { onGap })), "v5");
    assert.deepEqual(await values(client.subscribe({ streams: [feed] }, { fromHeight: 1, onGap }), 20), numbered(5, 24));
    assert.deepEqual(gaps, [[1n, 4n], [1n, 4n]]);
  }
});

test("one false name for an entry's stream is not final", async (t) => {
  const chain = await feedChain(20);
  const proxy = await startProxy(await chain.node());
  await proxy.set({ name: "hint-prior-stream", answers: "unproved", from: 19, to: 19, times: 1 });
  assert.deepEqual(await values((await dial(t, chain, [proxy])).since(feed), 20), numbered(1, 20));
  assert.equal(await proxy.fired("hint-prior-stream"), 1);
});

test("a source that hangs holds up no read, wherever it stands in the list", async (t) => {
  const chain = await feedChain(10);
  const node = await chain.node();
  for (const method of ["/store/vstream/key", "commit", "block_results"]) {
    const proxy = await startProxy(node);
    await proxy.set({ name: "stall", method });
    const client = await dial(t, chain, [proxy, node], { requestTimeout: 3600_000 });
    assert.deepEqual(await values(client.subscribe({ streams: [feed] }, { fromHeight: 1 }), 10), numbered(1, 10));
  }
});

test("one report of a huge height has no lasting effect", async (t) => {
  const chain = await feedChain(2);
  const [node, proxy] = [await chain.node(), await startProxy(await chain.node())];
  const client = await dial(t, chain, [node, proxy]);
  const entries = client.since(feed, { after: 1 });
  assert.equal(await nextValue(entries), "v2");
  await proxy.set({ name: "far-height", times: 1 });
  await eventually(() => proxy.fired("far-height"));
  await chain.publish(update(feed, "v3"));
  assert.deepEqual([await nextValue(entries), text(await client.latest(feed)), client.liars], ["v3", "v3", []]);
});
