import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { copied, downloaded } from "../support/browser.js";
import { run, temporaryFolder } from "../support/dev.js";
import { call, update } from "../support/harness.js";
import { findProgram, needs } from "../support/needs.js";
import { eventually } from "../support/reading.js";
import { button, day, link, shows, Site } from "./site.js";

const id = "trust/feed";
const nginx = findProgram("nginx") ?? ["/usr/sbin/nginx"].find(existsSync);

const problem = (page, text) => page.locator("#problem", { hasText: text }).waitFor();
const fields = (page) => Promise.all(["chainId", "height", "hash"].map((name) => page.locator(`[name="${name}"]`).inputValue()));
const reloading = (page, action) => Promise.all([page.waitForEvent("load"), action.click()]);

async function give(page, root) {
  await page.locator("#trust-open").click();
  for (const [name, value] of Object.entries(root)) await page.locator(`[name="${name}"]`).fill(String(value));
  await reloading(page, button(page, "Verify from this root"));
}

export async function trust(t, site) {
  await site.publish(update(id, "first"));
  const root = await site.chain.root();

  await t.test("the dialog forgets what was cancelled, and the server's root stays the server's", async (t) => {
    const page = await site.open(t, id);
    await shows(page.locator("#value"), "first");
    await button(page, "Trust root").click();
    const stored = await fields(page);
    assert.equal(stored[0], root.chainId);
    await page.getByLabel("Height").fill("12345");
    await button(page, "Cancel").click();
    await button(page, "Trust root").click();
    assert.deepEqual(await fields(page), stored);
    await button(page, "Verify from this root").click();
    await page.locator("#trust").waitFor({ state: "hidden" });
    assert.equal(await page.evaluate("localStorage.length"), 0);
    assert.ok(await page.locator("#trust-notice").isVisible());

    await give(page, { ...root, height: 1_000_000 });
    await problem(page, /The trust root is above the chain's height. It names block 1,000,000/);
    await page.locator('#verified[data-status="reconnecting"]').waitFor();
    assert.doesNotMatch(await page.locator("body").innerText(), /does not answer/);
    // Giving a root also drops whatever an earlier visit saved under it.
    await page.evaluate(`localStorage.setItem("vstream-trust:${root.chainId}:${root.height}:${root.hash}", "damaged")`);
    await give(page, root);
    await shows(page.locator("#trust-open, #value"), "Your root", "first");
  });

  await t.test("the code to copy starts from a verified block, since the user's root may have expired", async (t) => {
    const page = await site.open(t, id);
    await shows(page.locator("#value"), "first");
    await give(page, root);
    await shows(page.locator("#trust-open, #value"), "Your root", "first");
    const [, hash, height] = /hash = "(\w+)".*height: (\d+)n/s.exec(await page.locator(".snippet", { hasNotText: root.hash }).textContent());
    assert.ok(Number(height) > root.height);
    assert.equal(hash, (await site.chain.root(Number(height))).hash);
  });

  await t.test("expired trust says so, and a newer root mends it", async (t) => {
    const page = await site.open(t, id);
    await shows(page.locator("#value"), "first");
    // The first block is nine days old, so it has expired in six, and the newest has not.
    await page.addInitScript(`{ const now = Date.now; Date.now = () => now() + ${6 * day}; }`);
    await give(page, root);
    await problem(page, "Trust has expired.");
    assert.equal(await page.locator("#value").count(), 0);
    await button(page, "Give another root").click();
    assert.deepEqual(await fields(page), ["", "", ""]);
    await button(page, "Cancel").click();
    await give(page, await site.chain.root(site.chain.height));
    await shows(page.locator("#value"), "first");
  });

  await t.test("a chain that is reset under the page has changed, and the page starts over", async (t) => {
    let current = await Site.start(t, site.browser, { moreBlocks: 100 });
    await current.publish(update(id, "before"));
    const page = await current.open(t, id);
    await shows(page.locator("#value"), "before");
    await give(page, await current.chain.root());
    await shows(page.locator("#trust-open, #value"), "Your root", "before");

    // The first is lower than before. The second is higher, and has the same validators.
    for (const reset of [{ validators: [1, 1] }, { validators: [1, 1], moreBlocks: 200 }]) {
      await current.server.stop();
      await problem(page, "The server does not answer.");
      current = await Site.start(t, site.browser, { url: current.server.url, ...reset });
      await current.publish(update(id, `chain ${current.chain.chain}`));
      await problem(page, "The chain has changed.");
      assert.deepEqual(await page.locator('[data-status="live"]').allTextContents(), [], "the old chain's value must not pass for the new one's");
      await page.locator("#trust-open").click();
      assert.deepEqual(await fields(page), ["", "", ""]);
      await button(page, "Cancel").click();
      await reloading(page, page.getByRole("button", { name: "Start over" }));
      await shows(page.locator("#trust-open, #value"), "Trust root", `chain ${current.chain.chain}`);
    }
  });

  await t.test("behind TLS and a path prefix", needs(nginx && findProgram("openssl"), "nginx and openssl"), async (t) => {
    const url = await startNginx(t, site.server, "/chains/one");
    const page = await site.open(t, id, { url, ignoreHTTPSErrors: true });
    await shows(page.locator("#value"), "first");
    await site.publish(update(id, "second"));
    await shows(page.locator("#value"), "second");
    await link(page, "First").click();
    await shows(page.locator("#value"), "first");
    assert.equal(await copied(page, button(page, "Copy link")), `${url}/#/${id}?sequence=1`);
    assert.equal(JSON.parse((await downloaded(page, button(page, "Download receipt"))).text).entry.value, "first");
    assert.ok((await page.locator(".snippet").textContent()).includes(`servers: ["${url}"]`));
    const requested = await page.evaluate(`performance.getEntriesByType("resource").map(({ name }) => name)`);
    assert.ok(requested.includes(`${url}/assets/explorer.css`));
    assert.deepEqual(requested.filter((each) => !each.startsWith(`${url}/`)), []);
  });
}

/** Serves a server under a prefix, over TLS and HTTP/2, and returns the address. */
async function startNginx(t, server, prefix) {
  const cwd = temporaryFolder(t);
  const port = await call("ports");
  await run("openssl", "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=127.0.0.1 -days 1 -keyout key.pem -out cert.pem".split(" "), { cwd });
  writeFileSync(
    join(cwd, "nginx.conf"),
    `daemon off; master_process off; pid nginx.pid; events {}
    http {
      access_log off;
      ${["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((name) => `${name}_temp_path ${name};`).join(" ")}
      server {
        listen 127.0.0.1:${port} ssl http2;
        ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location ${prefix}/ { proxy_pass ${server.url}/; proxy_buffering off; }
      }
    }`,
  );
  const child = spawn(nginx, ["-p", cwd, "-e", "stderr", "-c", "nginx.conf"], { stdio: ["ignore", "ignore", "inherit"] });
  const exited = once(child, "exit");
  t.after(() => child.kill("SIGKILL") && exited);
  await eventually(() => existsSync(join(cwd, "nginx.pid")) || child.exitCode !== null);
  assert.equal(child.exitCode, null);
  return `https://127.0.0.1:${port}${prefix}`;
}
