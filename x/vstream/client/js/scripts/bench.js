// Prints the js suite's figures as JSON. "make bench" runs it against a chain with a backlog.
import assert from "node:assert/strict";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { build } from "esbuild";
import { StreamCell } from "../dist/gen/vstream/v1/cell.js";
import { connect } from "../dist/index.js";

const rounds = 3;
const { server, node, trust, stream, cells } = JSON.parse(process.argv[2]);

async function bundleBytes() {
  const { outputFiles } = await build({ entryPoints: [join(import.meta.dirname, "../dist/index.js")], bundle: true, minify: true, format: "esm", write: false });
  return gzipSync(outputFiles[0].contents, { level: 9 }).length;
}

/** Reads the backlog with a new client, and returns the height of its last entry. */
async function verified() {
  const client = await connect({ servers: [server], trust });
  try {
    let count = 0;
    for await (const entry of client.since(stream)) if (++count === cells) return entry.height;
  } finally {
    client.close();
  }
  assert.fail("the stream ended early");
}

/** Follows each cell's pointer to the one before, and checks nothing. */
async function unverified(height) {
  const data = Buffer.from(`\x01${stream}`).toString("hex");
  let count = 0;
  for (; height; count++) {
    const params = { path: "/store/vstream/key", data, height: String(height), prove: false };
    const response = await fetch(node, { method: "POST", body: JSON.stringify({ jsonrpc: "2.0", id: 0, method: "abci_query", params }) });
    height = StreamCell.decode(Buffer.from((await response.json()).result.response.value, "base64")).prior?.height;
  }
  assert.equal(count, cells);
}

const [ours, baseline] = [[], []];
for (let round = 0; round < rounds; round++) {
  const start = performance.now();
  const height = await verified();
  const middle = performance.now();
  await unverified(height);
  ours.push(middle - start);
  baseline.push(performance.now() - middle);
}
console.log(JSON.stringify({ bundleBytes: await bundleBytes(), verifiedMillis: Math.min(...ours), unverifiedMillis: Math.min(...baseline) }));
