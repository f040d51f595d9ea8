import assert from "node:assert/strict";
import { setTimeout as delay } from "node:timers/promises";
import { connect, text } from "../../dist/index.js";
import { Chain, update } from "./harness.js";

/** The stream of most tests. Its nth value is "vn". */
export const feed = "test/feed";
/** Bounds waits that should end at once, allowing for an overloaded machine. */
export const patience = 180_000;

/** Returns the feed's values from first to last, in either direction. */
export function numbered(first, last) {
  return Array.from({ length: Math.abs(last - first) + 1 }, (_, i) => `v${first + i * Math.sign(last - first)}`);
}

/** Returns a chain whose feed has so many values in each of the first blocks, and two more blocks. */
export async function feedChain(blocks, perBlock = 1, options = {}) {
  const chain = await Chain.start(options);
  const writes = (i) => [update(feed, ...numbered(i * perBlock + 1, (i + 1) * perBlock))];
  await chain.blocks([...Array.from({ length: blocks }, (_, i) => ({ writes: writes(i) })), {}, {}]);
  return chain;
}

/** Returns a client that closes with the test, and keeps in `liars` those that it caught. */
export async function dial(t, chain, sources, options = {}) {
  const liars = [];
  const client = await connect({
    nodes: sources.filter((source) => !source.isServer).map((source) => source.url),
    servers: sources.filter((source) => source.isServer).map((source) => source.url),
    trust: await chain.root(),
    connectTimeout: patience,
    timeout: patience,
    requestTimeout: patience,
    pollInterval: 50,
    onLiar: (error) => liars.push(error),
    ...options,
  });
  t.after(() => client.close());
  return Object.assign(client, { liars });
}

/** Returns up to `limit` entries, and the error that ended them. */
export async function take(iterator, limit = Infinity) {
  const entries = [];
  try {
    for await (const entry of iterator) if (entries.push(entry) === limit) break;
    return { entries };
  } catch (error) {
    return { entries, error };
  }
}

export async function entriesOf(iterator, limit) {
  const { entries, error } = await take(iterator, limit);
  assert.ifError(error);
  return entries;
}

export const values = async (iterator, limit) => (await entriesOf(iterator, limit)).map(text);
export const nextValue = async (iterator) => text((await iterator.next()).value);

export async function eventually(condition) {
  for (const deadline = Date.now() + patience; !(await condition()); await delay(20)) {
    assert.ok(Date.now() < deadline, `it never came true: ${condition}`);
  }
}

/** Waits until a server's archive is complete through a height. */
export function archived(server, height) {
  return eventually(async () => {
    const status = await (await fetch(`${server.url}/v1/status`)).json();
    return Number(status.archive_height) >= height && !Number(status.missing_entries) && !Number(status.gaps);
  });
}

/** Starts a node and a server, and waits until that has the paths of a log whose leaf 0 is the journal's entry `first`. */
export async function servePaths(chain, first = 1) {
  const node = await chain.node();
  const server = await chain.server(node);
  const get = async (path) => (await fetch(server.url + path)).json();
  await archived(server, chain.height - 1);
  const size = (await get("/v1/status")).journal_sequence - first + 1;
  await eventually(async () => Number((await get(`/v1/path?stream=vstream/journal&sequence=${first}&log_size=${size}`)).path?.sequence) === first);
  return { node, server };
}

/** Returns a fetch that adds up the bytes of its replies. */
export function meteredFetch(fetch = globalThis.fetch) {
  const metered = async (...request) => {
    const response = await fetch(...request);
    const counter = new TransformStream({
      transform(chunk, controller) {
        metered.bytes += chunk.length;
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body.pipeThrough(counter), response);
  };
  return Object.assign(metered, { bytes: 0 });
}

/** Returns a function that gives the same numbers below a bound for the same seed. */
export function seeded(seed) {
  return (bound) => {
    seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0;
    return Math.floor((seed / 2 ** 32) * bound);
  };
}

export function memoryStorage() {
  const items = new Map();
  return { items, getItem: (key) => items.get(key) ?? null, setItem: (key, value) => items.set(key, value) };
}
