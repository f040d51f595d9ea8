// What stands between a reader or a page and a public server: caches, and proxies that fail.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { launch, withBrowser } from "./support/browser.js";
import { Chain, update } from "./support/harness.js";
import { repository } from "./support/needs.js";
import { dial, eventually, feed, numbered, servePaths, values } from "./support/reading.js";
import { startRelay } from "./support/relay.js";

async function servedChain(all) {
  const chain = await Chain.start({ validators: [0, 1] });
  await chain.blocks([...Array.from({ length: all.length / 4 }, (_, i) => ({ writes: [update(feed, ...all.slice(4 * i, 4 * i + 4))] })), {}, {}]);
  return { chain, ...(await servePaths(chain)) };
}

test("readers ask for the same pages wherever they start, and survive a stale cache", async (t) => {
  const all = numbered(1, 400).map((value) => value.padEnd(1500));
  const cache = new Map();
  const caching = async (url, init) => {
    if (!url.includes("/v1/history")) return fetch(url, init);
    const key = init.method ?? new URL(url).search;
    if (key === "POST") return fetch(url, init).finally(() => cache.set(key));
    if (!cache.has(key)) cache.set(key, fetch(url, init).then((response) => response.arrayBuffer()));
    return new Response(await cache.get(key));
  };
  const { chain, server } = await servedChain(all);
  for (const after of [0, 7, 128, 201, 300]) {
    assert.deepEqual(await values((await dial(t, chain, [server], { fetch: caching })).since(feed, { after }), all.length - after), all.slice(after));
  }
  // The Go reader's test has the second of these too.
  const ranges = ["1&until=128", "129&until=256", "257&until=384", "385&until=396"];
  assert.deepEqual([...cache.keys()].sort(), ranges.map((range) => `?stream=${feed}&forward=true&sequence=${range}&max_bytes=524288`).sort());

  const others = all.map((value) => value.replace("v", "w"));
  const reset = await servedChain(others);
  const client = await dial(t, reset.chain, [reset.server], { fetch: caching });
  assert.deepEqual(await values(client.since(feed), others.length), others);
  assert.deepEqual(client.liars, []);
});

test("the guide's EventSource resumes after a break inside a block, and a proxy's 502", withBrowser(), async (t) => {
  const [, snippet] = /```js\n(function subscribe.*?)```/s.exec(readFileSync(join(repository, "docs/subscriptions.md"), "utf8"));
  const all = numbered(1, 12);
  const { server } = await servedChain(all);
  let attempts = 0;
  const proxy = await startRelay(t, server, async ({ url, pass }) => {
    if (!url.startsWith("/v1/")) return new Response("<p>", { headers: { "content-type": "text/html" } });
    if (++attempts === 2) return new Response("Bad Gateway", { status: 502 });
    if (attempts > 2) return undefined;
    const response = await pass();
    let text = "";
    for await (const chunk of response.body) if ((text += Buffer.from(chunk)).includes('"v7"')) break;
    return new Response(text.slice(0, text.indexOf('"v7"')), { headers: { "content-type": "text/event-stream" } });
  });
  const page = await (await launch(t)).newPage();
  await page.goto(proxy.url);
  await page.evaluate(`window.got = []; ${snippet}; subscribe("/v1/subscribe?prefix=test/", (type, data) => got.push(data.value), 1);`);
  await eventually(async () => (await page.evaluate("got")).length >= all.length);
  assert.deepEqual(await page.evaluate("got"), all);
  assert.equal(attempts, 3);
});
