// The package as its users meet it: on a real chain, with CosmJS, from npm and in Chromium.
import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Secp256k1Wallet } from "@cosmjs/amino";
import { DirectSecp256k1Wallet } from "@cosmjs/proto-signing";
import { build } from "esbuild";
import { fail, finish, fork, streamId, updateState } from "../dist/cosmjs.js";
import { text } from "../dist/index.js";
import { launch } from "./support/browser.js";
import { binary, run, startDev, temporaryFolder } from "./support/dev.js";
import { startProxy } from "./support/harness.js";
import { findChromium, needs, packageRoot, repository } from "./support/needs.js";
import { dial, entriesOf, eventually, patience } from "./support/reading.js";

test("on a real chain", needs(existsSync(binary), 'vstreamd, which "make build" builds'), async (t) => {
  const dev = await startDev(t);
  await t.test("CosmJS publishes, signing directly", (t) => publishes(t, dev, DirectSecp256k1Wallet));
  await t.test("CosmJS publishes, signing Amino JSON", (t) => publishes(t, dev, Secp256k1Wallet));
  await t.test("what trust show prints is a current root", (t) => takesShownTrust(t, dev));
  await t.test("npm's archive of the package follows a stream, and its types fit the documentation", (t) => packs(t, dev));
  await t.test("in Chromium", needs(findChromium(), "Chromium (or set VSTREAM_TEST_CHROMIUM)"), (t) => browses(t, dev));
});

async function publishes(t, dev, Wallet) {
  const { owner, send } = await dev.account(Wallet);
  const [a, b] = ["a", "b"].map((name) => ({ owner, name }));
  await send(
    updateState({ ...a, values: ["one", "", "<é>"], firstSequence: 1 }),
    fork({ ...b, parent: streamId(a), parentSequence: 2n, values: ["own"] }),
    finish({ ...a, value: "" }),
    fail({ ...b, reason: Uint8Array.of(33) }),
  );
  await assert.rejects(send(updateState({ owner, name: "c", values: ["x"], firstSequence: 2 })), /sequence/);

  const client = await dial(t, dev, [dev.server]);
  const read = async (target) => (await entriesOf(client.since(streamId(target)))).map((entry) => `${entry.kind} ${text(entry)}`);
  assert.deepEqual(await read(a), ["update one", "update ", "update <é>", "finish "]);
  assert.deepEqual(await read(b), ["update one", "update ", "update own", "fail !"]);

  const entry = await client.latest(streamId(b));
  const printed = JSON.parse(await dev.cli("latest", streamId(b), "-o", "json"));
  assert.deepEqual({ ...entry, sequence: Number(entry.sequence), height: Number(entry.height), value: text(entry) }, printed);
}

async function takesShownTrust(t, dev) {
  const { height } = JSON.parse(await dev.cli("latest", "ticker/blocks", "-o", "json"));
  const trust = JSON.parse(await dev.cli("trust", "show", "-o", "json"));
  assert.ok(trust.verified_height > height);
  const read = async (trust) => (await dial(t, dev, [dev.server], { trust })).latest("ticker/blocks");
  assert.ok((await read({ ...trust, hash: "00".repeat(32) })).height >= height, "the first root is not needed");
  await assert.rejects(read({ ...trust, verified_hash: trust.hash }), { kind: "verification" });
  await assert.rejects(read(() => ({ ...trust, trusting_period_seconds: 0.001 })), { kind: "trust-expired" });
  await assert.rejects(read({ ...trust, conflict: "two headers" }), { kind: "bad-request" });
}

async function packs(t, dev) {
  const cwd = temporaryFolder(t);
  // Other tests are reading dist, so it must not be built again.
  const { stdout } = await run("npm", ["pack", "--ignore-scripts", "--silent", "--pack-destination", cwd], { cwd: packageRoot });
  writeFileSync(join(cwd, "package.json"), '{"type": "module"}');
  await run("npm", ["install", "--prefer-offline", "--no-audit", `./${stdout.trim()}`], { cwd });
  writeFileSync(
    join(cwd, "follow.js"),
    `import { connect, json } from "@vstream/client";
    const client = await connect({ servers: ["${dev.server.url}"], trust: { chainId: "${dev.trust.chainId}", height: 1, hash: "${dev.trust.hash}" }, connectTimeout: ${patience} });
    const { sequence } = await client.latest("ticker/blocks");
    for await (const entry of client.since("ticker/blocks", { after: sequence })) {
      console.log(entry.sequence - sequence, BigInt(json(entry).height) === entry.height);
      if (entry.sequence === sequence + 2n) break;
    }`,
  );
  // It must also exit by itself once its loop has ended.
  assert.equal((await run("node", ["follow.js"], { cwd, timeout: patience, env: { PATH: process.env.PATH } })).stdout, "1n true\n2n true\n");

  const pages = [join(packageRoot, "README.md"), ...["javascript", "recipes", "publishing", "listeners"].map((name) => join(repository, `docs/${name}.md`))];
  const examples = pages.flatMap((page) => [...readFileSync(page, "utf8").matchAll(/```ts\n(.*?)```/gs)].map((match) => match[1]));
  assert.ok(examples.length > 0);
  const files = examples.map((_, i) => `example${i}.ts`);
  for (const [i, example] of examples.entries()) writeFileSync(join(cwd, files[i]), example + "export {};\n");
  writeFileSync(
    join(cwd, "context.d.ts"),
    `declare const client: import("@vstream/client").Client;
    declare const signer: import("@cosmjs/proto-signing").OfflineSigner;
    declare const owner: string;
    declare const key: string, mnemonic: string, token: string;
    declare const trust: import("@vstream/client").TrustRoot;
    declare function handle(entry: import("@vstream/client").Entry): Promise<void>;`,
  );
  const paths = { "@cosmjs/*": [join(packageRoot, "node_modules/@cosmjs/*/build/index.d.ts")], ws: [join(packageRoot, "node_modules/@types/ws/index.d.mts")] };
  const compilerOptions = { strict: true, noEmit: true, target: "es2022", module: "nodenext", skipLibCheck: true, types: [], paths };
  writeFileSync(join(cwd, "tsconfig.json"), JSON.stringify({ compilerOptions, files: [...files, "context.d.ts"] }));
  await run(join(packageRoot, "node_modules/.bin/tsc"), [], { cwd }).catch((error) => assert.fail(error.stdout));
}

async function browses(t, dev) {
  const browser = await launch(t);
  const { owner, send } = await dev.account();
  const publish = (name, ...values) => send(updateState({ owner, name, values }));
  const open = async (t, name, { proxy, ...options } = {}) => {
    const context = await browser.newContext({ locale: "en-US", ...options });
    t.after(() => context.close());
    context.setDefaultTimeout(patience);
    if (proxy) await context.route("**/v1/*", (route) => route.continue({ url: route.request().url().replace(dev.server.url, proxy.url) }));
    const page = await context.newPage();
    const errors = [];
    page.on("pageerror", (error) => errors.push(error));
    page.on("console", (message) => /Content Security|Trusted/.test(message.text()) && errors.push(message.text()));
    const response = await page.goto(`${dev.server.url}/#/${name && `${owner}/${name}`}`);
    const status = (name) => page.locator(`main [data-status="${name}"]`).waitFor();
    const latest = (value) => page.locator("#value", { hasText: value }).waitFor();
    return { page, context, errors, response, status, latest };
  };

  await t.test("a value appears live, markup stays text, and neither sleep nor going offline loses any", async (t) => {
    assert.match(dev.output, new RegExp(`${dev.server.url}/ .*explorer`));
    const { page, context, errors, response, status, latest } = await open(t, "live");
    assert.match(response.headers()["content-security-policy"], /default-src 'none'; script-src 'self';/);
    await status("absent");
    await page.getByText("The trust root came from this server").waitFor();

    const markup = '<script>document.title = "ran"</script><img src="x" onerror="document.title = \'ran\'">';
    await publish("live", markup);
    await latest("<script>");
    assert.equal(await page.locator("#value").textContent(), markup);
    assert.equal(await page.locator("main script, main img").count(), 0);
    assert.notEqual(await page.title(), "ran");

    const session = await context.newCDPSession(page);
    await session.send("Page.setWebLifecycleState", { state: "frozen" });
    await publish("live", "while asleep");
    await session.send("Page.setWebLifecycleState", { state: "active" });
    await latest("while asleep");

    await context.setOffline(true);
    await status("reconnecting");
    await publish("live", "missed");
    await send(finish({ owner, name: "live", value: "the end" }));
    await context.setOffline(false);
    await status("finished");
    await eventually(async () => (await page.locator(".entries summary").count()) === 4);
    assert.deepEqual(await page.locator(".entries summary code").allTextContents(), ["finishthe end", "missed", "while asleep", markup]);
    assert.deepEqual(errors, []);
  });

  await t.test("a tampered value never appears", async (t) => {
    const proxy = await startProxy(dev.server);
    await publish("guarded", "genuine");
    const { page, status, latest } = await open(t, "guarded", { proxy });
    await latest("genuine");
    await proxy.set({ name: "change-value", stream: `${owner}/guarded`, consistent: true });
    await publish("guarded", "second");
    await status("verification-failed");
    await page.getByText("The server's answers could not be verified.").waitFor();
    assert.ok((await proxy.fired("change-value")) > 0);
    assert.deepEqual(await page.locator("#value, .entries summary code").allTextContents(), ["genuine", "genuine"]);
  });

  await t.test("on a phone and by keyboard: search, history, a fork, the plot and the snippets", async (t) => {
    await publish("parent", ...Array.from({ length: 70 }, (_, i) => JSON.stringify({ bid: { price: String(i) }, size: 2 * i })));
    await send(fork({ owner, name: "child", parent: `${owner}/parent`, parentSequence: 69, values: ['{"size":12345678901234567890123}'] }));
    const { page, errors, latest } = await open(t, "", { viewport: { width: 360, height: 740 }, permissions: ["clipboard-read", "clipboard-write"] });
    await page.getByRole("treeitem", { name: "child" }).waitFor();
    await page.keyboard.press("/");
    await page.keyboard.type("/chil");
    await page.keyboard.press("Enter");
    await latest("12345678901234567890123");
    await page.getByText("at #69, by the server's word. The entries below are inherited.").waitFor();
    await page.getByText("19 older entries").waitFor();
    await page.locator(".entries").press("End");
    await page.keyboard.press("ArrowUp");
    await page.keyboard.press("Enter");
    await page.locator(".entries [open]", { hasText: "#21" }).waitFor();
    await page.keyboard.press("Enter");
    await page.keyboard.press("Tab"); // the list is one stop, and "Load older" the next
    await page.keyboard.press("Enter");
    await page.getByText("There is nothing older.").waitFor();
    await page.getByLabel("Field to plot").selectOption("bid.price");
    await page.getByRole("slider", { name: "bid.price goes from 0 to 68 over 69 entries" }).waitFor();
    assert.equal(await page.evaluate("document.documentElement.scrollWidth"), 360);

    const copied = async (language) => {
      await page.getByRole("button", { name: language, exact: true }).press("Enter");
      await page.getByRole("region", { name: "Follow it from your code" }).getByRole("button", { name: /^Cop/ }).press("Enter");
      return page.evaluate("navigator.clipboard.readText()");
    };
    await send(finish({ owner, name: "child", value: "last" }));
    const folder = temporaryFolder(t);
    const shell = await run("sh", ["-ec", `vstreamd() { "$BINARY" "$@"; }\n${await copied("CLI")}`], { env: { BINARY: binary, TMPDIR: folder, HOME: folder } });
    assert.match(shell.stdout, /"value":"last"/);
    const script = await run("node", ["--input-type=module", "-e", await copied("TypeScript")], { cwd: packageRoot, env: { PATH: process.env.PATH } });
    assert.match(script.stdout, /71n last/);
    writeFileSync(join(folder, "main.go"), await copied("Go"));
    assert.match((await run("go", ["run", join(folder, "main.go")], { cwd: repository })).stdout, /71 "last"/);
    assert.deepEqual(errors, []);
  });

  await t.test("the user's own root replaces the server's", async (t) => {
    const { page, status, latest } = await open(t, "guarded");
    const give = async (hash) => {
      await page.locator("#trust-open").click();
      await page.getByLabel("Chain ID").fill(dev.trust.chainId);
      await page.getByLabel("Height").fill("1");
      await page.getByLabel("Block hash", { exact: true }).fill(hash);
      await Promise.all([page.waitForEvent("load"), page.getByLabel("Block hash", { exact: true }).press("Enter")]);
    };
    await status("live");
    await give("ab".repeat(32));
    await page.getByText("The chain has changed, or your root is wrong.").waitFor();
    await status("verification-failed");
    assert.equal(await page.locator("#value").count(), 0);
    await give(dev.trust.hash.toUpperCase());
    await latest("second");
    assert.ok(await page.locator("#trust-notice").isHidden());

    // A root that was stored in format 1 opens, and a damaged one never falls back to the server's.
    const stored = `{"version":1,"chainId":"vstream-dev","height":"1","hash":"${dev.trust.hash}"}`;
    const reloadWith = async (root) => {
      await page.evaluate((text) => localStorage.setItem("vstream-explorer-root:/", text), root);
      await page.reload();
    };
    await reloadWith(stored.slice(0, -2));
    await page.getByText("The trust root is unusable").waitFor();
    await reloadWith(stored);
    await latest("second");
    await page.getByRole("button", { name: "Your root" }).waitFor();
  });

  await t.test("a page of another origin follows a plain node by its WebSocket, or by polling if that fails", async (t) => {
    const page = await browser.newPage();
    t.after(() => page.close());
    const { outputFiles } = await build({ entryPoints: [join(packageRoot, "dist/index.js")], bundle: true, globalName: "vstream", write: false });
    await page.goto(`${dev.server.url}/healthz`);
    const follow = async (node, pollInterval) => {
      const heights = await page.evaluate(`(async () => {
        ${outputFiles[0].text}
        const trust = { chainId: "${dev.trust.chainId}", height: 1, hash: "${dev.trust.hash}" };
        const client = await vstream.connect({ nodes: ["${node.url}"], trust, pollInterval: ${pollInterval}, connectTimeout: ${patience} });
        const heights = [];
        for await (const entry of client.updates("ticker/blocks")) if (heights.push(vstream.json(entry).height) === 3) return heights;
      })()`);
      assert.ok(heights[0] < heights[1] && heights[1] < heights[2]);
    };
    await follow(dev.node, 3600_000);
    const proxy = await startProxy(dev.node);
    for (const name of ["drop-events", "silence-socket"]) {
      await proxy.set({ name });
      await eventually(() => follow(proxy, 100).then(() => proxy.fired(name)));
    }
  });
}
