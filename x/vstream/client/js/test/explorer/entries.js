import assert from "node:assert/strict";
import { prove, verifyReceipt } from "../../dist/receipts.js";
import { copied, downloaded } from "../support/browser.js";
import { fork, update } from "../support/harness.js";
import { dial, numbered } from "../support/reading.js";
import { button, day, go, link, shows, Site } from "./site.js";

const long = "log/long";
const values = (first, last) => update(long, ...numbered(first, last));

export async function entries(t, site) {
  const { chain } = site;
  const firstBlock = chain.height + 1;
  const times = [6, 4, 2].map((days) => Date.now() - days * day);
  await site.blocks([
    ...times.map((time, i) => ({ age: Date.now() - time, writes: [values(i * 10 + 1, i * 10 + 10)] })),
    { writes: [fork("log/fork", long, 20, "own")] },
    ...Array.from({ length: 50 }, (_, i) => ({ writes: [values(i * 100 + 31, i * 100 + 130)] })),
    ...Array.from({ length: 12 }, () => ({ writes: [update("log/fork", ...Array(10).fill("own"))] })),
  ]);
  const page = await site.open(t, long, { timezoneId: "Asia/Tokyo" });
  const value = page.locator("#value");
  const sequences = page.locator(".entries summary > :first-child");

  await t.test("a sequence, a block or a date is one step away, and so are the ends and the neighbours", async () => {
    const goTo = async (by, fields) => {
      await page.getByLabel("Go to").selectOption(by);
      for (const [label, text] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(text);
      await button(page, "Show").click();
    };
    const inTokyo = (time) => new Date(time + 9 * 3600_000).toISOString();
    await shows(value, "v5030");
    for (const [name, expected] of [["First", "v1"], ["Newer", "v2"], ["Older", "v1"], ["Newest", "v5030"]]) {
      await link(page, name).click();
      await shows(value, expected);
    }
    await goTo("Sequence", { Number: " #1,234" });
    await shows(value, "v1234");
    await goTo("Block", { Number: String(firstBlock + 1) });
    await shows(value, "v20");
    await goTo("Date", { Day: inTokyo(times[1]).slice(0, 10) });
    await shows(value, "v11");
    await goTo("Date", { Day: inTokyo(times[1] + 60_000).slice(0, 10), "Time of day, in your zone": inTokyo(times[1] + 60_000).slice(11, 19) });
    await shows(value, "v21");

    await shows(sequences, ...Array.from({ length: 21 }, (_, i) => `#${21 - i}`));
    await button(page, "Load newer").click();
    await page.getByText("4,959 newer entries").waitFor();
    await shows(sequences, ...Array.from({ length: 71 }, (_, i) => `#${71 - i}`));
  });

  await t.test("a place without an entry says why", async () => {
    const cases = { "sequence=6000": "it is at sequence 5030", "sequence=x": "whole number", "height=2": "no entry at or before height 2", "height=99999": "in the future", "time=2200-01-01": "no entry from that time on" };
    for (const [place, reason] of Object.entries(cases)) {
      await go(page, `${long}?${place}`);
      await page.locator(".empty", { hasText: reason }).waitFor();
    }
  });

  await t.test("a link cannot reorder the message that quotes it", async () => {
    await go(page, `${long}?sequence=%E2%80%AEdeifirev`);
    assert.match(await page.locator(".empty", { hasText: "deifirev" }).textContent(), /"\\u202edeifirev"/);
  });

  await t.test("a row's link opens its entry", async () => {
    await go(page, long);
    await page.locator("summary", { hasText: "#5,027" }).click();
    const address = await copied(page, button(page.locator(".entries"), "Copy link"));
    assert.equal(address, `${site.server.url}/#/${long}?sequence=5027`);
    await page.goto("about:blank");
    await page.goto(address);
    await shows(value, "v5027");
  });

  await t.test("a fork is marked however long it is, and links to its parent at the branch point", async () => {
    await go(page, "log/fork");
    await page.locator(".forked").waitFor();
    assert.equal(await page.locator(".forked").textContent(), `Forked from ${long} at #20, by the server's word`);
    await page.getByText("90 older entries").waitFor();
    await page.locator(".forked a").click();
    await shows(page.locator("h1, #value"), long, "v20");
    assert.ok(await page.locator(".forked").isHidden());
  });

  await t.test("an open row stays put on a live stream, and nothing is lost meanwhile", async () => {
    await site.publish(update("log/live", "v1", "v2"));
    await go(page, "log/live");
    const row = page.locator(".entries summary", { hasText: "#1" });
    await row.click();
    await button(page, "Resume").waitFor();
    const before = await row.boundingBox();
    await site.publish(update("log/live", "v3", "a\n".repeat(30)));
    await page.getByText("2 newer entries").waitFor();
    assert.deepEqual(await row.boundingBox(), before);
    await row.click();
    await shows(sequences, "#4", "#3", "#2", "#1");

    await button(page, "Pause").click();
    await site.publish(update("log/live", "v5"));
    await page.getByText("1 newer entry").waitFor();
    await button(page, "Resume").click();
    await shows(sequences, "#5", "#4", "#3", "#2", "#1");
  });

  await t.test("receipts", (t) => receipts(t, site, page));
}

async function receipts(t, site, page) {
  const drop = (text, name = "receipt.json") =>
    page.evaluate(`{
      const dataTransfer = new DataTransfer();
      dataTransfer.items.add(new File([${JSON.stringify(text)}], ${JSON.stringify(name)}));
      document.querySelector("main").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, cancelable: true }));
    }`);
  const verdict = async (label, reason) => {
    await page.locator(".verdict", { hasText: reason }).waitFor();
    await shows(page.locator(".verdict .badge"), label);
  };
  const download = (name) => downloaded(page, button(page, name));

  await go(page, "log/fork?sequence=7");
  await shows(page.locator("#value"), "v7");
  const { name, text } = await download("Download receipt");
  await page.getByText(`The receipt is that of ${long}, which published the same entry.`).waitFor();
  assert.equal(name, "log_long-7.receipt.json");
  await drop(text, "<img src=x>");
  await verdict("Verified", /<img src=x>.*#7 of log\/long was published .* verified against the trust root that came from this server.*v7/);

  // Whoever is sent the file opens the page later, under a newer root.
  const earlier = await prove(await dial(t, site.chain, [site.server]), long, 8);
  await site.publish(update("log/other", "later"));
  await page.reload();
  await page.getByRole("button", { name: "Verify a receipt" }).click();
  await page.getByLabel("Choose its file").setInputFiles({ name: "sent.json", mimeType: "application/json", buffer: Buffer.from(`\ufeff${earlier.text.replaceAll("\n", "\r\n")}`) });
  await verdict("Entry verified", /#8 of log\/long.*proved again.*v8/);
  const renewed = await download("Download the renewed receipt");
  const [, block] = /under block (\d+)/.exec(await page.locator(".verdict").textContent());
  assert.deepEqual(verifyReceipt(renewed.text, { trust: await site.chain.root(Number(block)) }).entry, earlier.entry);

  // Another chain under the same name has a sound receipt for another value.
  const other = await Site.start(t, site.browser);
  await other.publish(update(long, "forged"));
  const foreign = await prove(await dial(t, other.chain, [other.server]), long, 1);
  for (const [file, reason] of [[text.replace('"v7"', '"v9"'), "not the one that was published"], ["hello", "not JSON"], [foreign.text, "another entry"]]) {
    await drop(file);
    await verdict("Not verified", reason);
    assert.equal(await page.locator(".verdict .value").count(), 0);
  }
  await page.locator("#receipt-hash").fill(`0x${foreign.header.hash.toUpperCase()}`);
  await button(page, "Verify").click();
  await verdict("Verified", /the hash that you gave.*forged/);
  await drop(text);
  await verdict("Not verified", "not for this trust root");
}
