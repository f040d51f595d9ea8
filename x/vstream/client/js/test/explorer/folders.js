import assert from "node:assert/strict";
import { finish, startProxy, update } from "../support/harness.js";
import { startRelay } from "../support/relay.js";
import { go, link, shows } from "./site.js";

export async function folders(t, site) {
  await site.publish(...["dex/s10", "dex/s2", "dex/pairs/atom", "dexter/s1"].map((id) => update(id, `<i>${id}</i>`)));
  const page = await site.open(t, "dex/s2");
  const members = (page) => page.locator(".members .row > :is(:first-child, :last-child)");

  await t.test("a folder shows the newest value of all its streams, live and proved complete", async () => {
    await link(page.locator("h1"), "dex/").click();
    await shows(members(page), "pairs/atom", "<i>dex/pairs/atom</i>", "s2", "<i>dex/s2</i>", "s10", "<i>dex/s10</i>");
    await site.publish(update("dex/s2", "second"), finish("dex/s10", "last"), update("dex/s3", "new"));
    await shows(members(page), "pairs/atom", "<i>dex/pairs/atom</i>", "s2", "second", "s3", "new", "s10", "finishlast");
    await page.getByText(/^4 streams, proved complete at block \d+$/).waitFor();
    await page.locator(".members a", { hasText: "s3" }).click();
    await shows(page.locator("#value"), "new");

    await go(page, "later/");
    await page.getByText("No streams here yet").waitFor();
    await site.publish(update("later/one", "here"));
    await shows(members(page), "one", "here");
    await page.locator('[role="treeitem"][title="vstream/"]').click();
    await shows(page.locator(".members .row > :first-child"), "journal");
  });

  await t.test("a tree that cannot be refreshed still says whose word it is", async (t) => {
    let refused = false;
    const { url } = await startRelay(t, site.server, ({ url }) => {
      if (!url.startsWith("/v1/")) return fetch(site.server.url + url);
      return refused && url === "/v1/streams" ? new Response("", { status: 500 }) : undefined;
    });
    const page = await site.open(t, "", { url });
    await page.getByRole("treeitem").first().waitFor();
    refused = true;
    assert.match(await page.locator("#streams-note", { hasText: "cannot be refreshed" }).textContent(), /the server's word/);
  });

  await t.test("a server cannot hide a stream from a folder", async (t) => {
    const proxy = await startProxy(site.server);
    await proxy.set({ name: "hide-stream", stream: "dex/s3" });
    // The fault proxy has no page to serve.
    const { url } = await startRelay(t, proxy, ({ url }) => (url.startsWith("/v1/") ? undefined : fetch(site.server.url + url)));
    const page = await site.open(t, "dex/", { url });
    await shows(page.locator(".members .row > :first-child"), "pairs/atom", "s2", "s3", "s10");
    await shows(page.locator('[role="treeitem"][title^="dex/s"] .name'), "s2", "s10");

    await proxy.set({ name: "skip-neighbour" });
    await page.reload();
    await page.locator('main [data-status="verification-failed"]').waitFor();
    assert.equal(await members(page).count(), 0);
  });
}
