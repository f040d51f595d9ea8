import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join, posix } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import typescript from "typescript";
import { packageRoot } from "./support/needs.js";

/**
 * A folder imports only from itself and from those before it. "." holds the types and rules that all share, and "journal"
 * the pure rules of leaves, roots and paths. "source" asks nodes and servers, "verify" checks headers and proofs, "walk"
 * reads history, "watch" wakes followers, "client" joins them, and "receipt" builds on that. "publish" and "listener"
 * use the transport of "source".
 */
const layers = ["protobuf.ts", "gen", ".", "journal", "source", "verify", "walk", "watch", "filter", "client", "receipt", "index.ts", "receipts.ts", "node.ts", "publish", "publish.ts", "listener", "listener.ts"];
const layerOf = (file) => layers.indexOf(file.includes("/") || layers.includes(file) ? file.split("/")[0] : ".");

test("imports point one way, those of types too", () => {
  const root = join(packageRoot, "src");
  const visited = new Set();
  const visit = (file, path) => {
    assert.ok(!path.includes(file), `an import circle: ${[...path, file].join(" → ")}`);
    if (visited.has(file)) return;
    visited.add(file);
    assert.ok(layerOf(file) >= 0, `${file} is in no known folder`);
    for (const { fileName } of typescript.preProcessFile(readFileSync(join(root, file), "utf8")).importedFiles) {
      if (!fileName.startsWith(".")) continue;
      const target = posix.join(posix.dirname(file), fileName).replace(/js$/, "ts");
      assert.ok(layerOf(target) <= layerOf(file), `${file} must not import ${target}`);
      visit(target, [...path, file]);
    }
  };
  for (const file of readdirSync(root, { recursive: true })) if (file.endsWith(".ts")) visit(file.replaceAll("\\", "/"), []);
});

test("the publisher and the listener client leave the light client out of a bundle", async () => {
  for (const entry of ["publish", "listener"]) {
    const { metafile } = await build({ absWorkingDir: packageRoot, entryPoints: [`src/${entry}.ts`], bundle: true, format: "esm", write: false, metafile: true });
    const inputs = Object.keys(metafile.inputs);
    assert.ok(inputs.includes("src/source/transport.ts"));
    assert.deepEqual(inputs.filter((path) => /^src\/(verify|client)\/|@cosmjs/.test(path)), []);
  }
});
