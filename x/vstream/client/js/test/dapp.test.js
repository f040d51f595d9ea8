// Runs the dapp recipe as it is printed, in a browser.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { build } from "esbuild";
import { launch, withBrowser } from "./support/browser.js";
import { Chain, update } from "./support/harness.js";
import { packageRoot, repository } from "./support/needs.js";
import { archived, patience } from "./support/reading.js";

test("the dapp recipe outlives its root", withBrowser(), async (t) => {
  const prices = (value) => ["atom", "osmo"].map((name) => update(`oracle/price/${name}`, value));
  const chain = await Chain.start();
  await chain.blocks([{ age: 2 * 3600_000 }, { writes: prices("1") }, {}]);
  const nodes = [await chain.node(), await chain.node(), await chain.node()];
  const server = await chain.server(nodes[0]);
  await archived(server, chain.height - 1);
  const { chainId, height, hash } = await chain.root(1);

  const addresses = [...nodes, server].map(({ url }) => url);
  const [, recipe] = /## A dapp.*?```ts\n(.*?)```/s.exec(readFileSync(join(repository, "docs/recipes.md"), "utf8"));
  const stdin = { contents: recipe.replace(/https:\/\/[\w.]+/g, () => addresses.shift()), loader: "ts", resolveDir: packageRoot };
  const { outputFiles } = await build({ stdin, bundle: true, format: "esm", write: false });
  assert.deepEqual(addresses, []);

  const context = await (await launch(t)).newContext();
  context.setDefaultTimeout(patience);
  await context.route("**/dapp/", (route) => route.fulfill({ contentType: "text/html", body: '<body><script type="module" src="main.js"></script>' }));
  await context.route("**/dapp/main.js", (route) => route.fulfill({ contentType: "text/javascript", body: outputFiles[0].text }));
  await context.route("**/dapp/trust.json", (route) => route.fulfill({ json: { chain_id: chainId, height, hash, trusting_period_seconds: 3600 } }));
  let asked = 0;
  await context.route(
    ({ origin }) => nodes.some(({ url }) => url === origin),
    async (route) => {
      asked++;
      await route.fulfill({ response: await route.fetch(), headers: { "Access-Control-Allow-Origin": "*" } });
    },
  );
  const page = await context.newPage();
  const shows = (value) => page.waitForFunction(`document.body.textContent === "live\\noracle/price/atom ${value}\\noracle/price/osmo ${value}"`);

  await page.goto(`${server.url}/dapp/`);
  await shows(1);
  await chain.publish(...prices("2"));
  await shows(2);
  assert.ok(asked > 0);

  asked = 0;
  await page.reload();
  await shows(2);
  assert.equal(asked, 0, "a second visit needs no quorum");
});
