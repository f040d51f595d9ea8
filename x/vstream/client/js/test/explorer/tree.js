import assert from "node:assert/strict";
import { update } from "../support/harness.js";
import { go, link, owner, phone, shortOwner, shows, Site } from "./site.js";

export async function tree(t, { browser }) {
  // On a chain of its own, since which folders start open depends on how many there are.
  const site = await Site.start(t, browser);
  const names = Array.from({ length: 700 }, (_, i) => `s${i + 1}`);
  await site.publish(...[...names.map((name) => `${owner}/many/${name}`), `${owner}/price/osmo`, `${owner}/price/atom`, `${owner}/price`, "zoo/zebra"].map((id) => update(id, id.split("/").at(-1))));
  const page = await site.open(t, "");
  const rows = page.locator('[role="treeitem"] .name');
  const row = (page, path) => page.locator(`[role="treeitem"][title="${path}"]`);
  const search = page.getByLabel("Find a stream");

  await t.test("streams form a tree in natural order", async () => {
    await row(page, "zoo/zebra").waitFor();
    await search.fill("many/");
    await shows(rows, `${shortOwner}/`, "many/", ...names.slice(0, 500));
    await page.getByRole("treeitem", { name: "200 more…" }).click();
    await shows(rows, `${shortOwner}/`, "many/", ...names);
    await row(page, `${owner}/many/`).locator(".twist").click();
    await shows(rows, `${shortOwner}/`, "many/");
  });

  await t.test("a search finds any stream, by what is shown or by its ID", async () => {
    const price = [`${shortOwner}/`, "price/"];
    const cases = [
      ["zebra", "zoo/", "zebra"],
      ["OSMO", ...price, "osmo"],
      ["s699", `${shortOwner}/`, "many/", "s699"],
      ["zzk"],
      ["m7vn", `${shortOwner}/`],
      ["ice/at", ...price, "atom"],
      [owner, `${shortOwner}/`],
      [` ${owner}/price/o `, ...price, "osmo"],
    ];
    for (const [typed, ...expected] of cases) {
      await search.fill(typed);
      await shows(rows, ...expected);
    }
    await search.press("Enter");
    await shows(page.locator("#value"), "osmo");
  });

  await t.test("the tree is one stop for Tab, and the arrow keys move in it", async () => {
    const focused = page.locator(":focus");
    await go(page, `${owner}/many/s300`);
    await page.reload();
    await row(page, `${owner}/many/s500`).waitFor();
    await shows(page.locator("#value"), "s300");
    for (let presses = 0; (await page.locator("main :focus").count()) === 0; presses++) {
      assert.ok(presses < 8, "a few presses reach the stream");
      await page.keyboard.press("Tab");
    }
    await search.press("ArrowDown");
    for (const [key, name] of [["ArrowDown", "s301"], ["ArrowLeft", "many/"], ["ArrowLeft", "many/"], ["ArrowDown", "price"], ["ArrowUp", "many/"], ["ArrowRight", "many/"], ["ArrowRight", "s1"]]) {
      await page.keyboard.press(key);
      await shows(focused.locator(".name"), name);
    }
    await page.keyboard.press("Enter");
    await shows(page.locator("#value"), "s1");
  });

  await t.test("on a phone, going back returns to the same place", async (t) => {
    const page = await site.open(t, "", phone);
    const target = row(page, `${owner}/many/s200`);
    for (const back of [() => link(page, "← All streams").click(), () => page.evaluate("history.back()")]) {
      await target.scrollIntoViewIfNeeded();
      const before = await target.boundingBox();
      await target.click();
      await shows(page.locator("#value"), "s200");
      assert.equal(await page.evaluate("scrollY"), 0);
      await back();
      await target.waitFor();
      assert.deepEqual(await target.boundingBox(), before);
    }
  });
}
