import assert from "node:assert/strict";
import { copied, touch } from "../support/browser.js";
import { update } from "../support/harness.js";
import { button, go, phone, shows } from "./site.js";

export async function values(t, site) {
  const json = '{"amount":12345678901234567890123,"tags":["<b>",[]],"a.b":{}}';
  const wide = (n) => `{${Array.from({ length: 100 }, (_, i) => `"f${i}":${i + n},`).join("")}"a":{"b":{"c":{"d":{"e":{"f":{"g":["0.1234567890123456789${n}"]}}}}}},"big":100000000000000000000${n}}`;
  const greetings = ["שלום עולם!", '{"say":"שלום עולם!"}', '["مرحبا بالعالم!",1]'];
  await site.publish(
    update("v/json", json),
    update("v/binary", Uint8Array.of(0, 255, 16)),
    update("v/hidden", "a\u202eb"),
    update("v/unseen", "1\u200b0\u2060\u00ad\u3164\u2029\u{e0041} 👩‍❤️‍👩"),
    update("v/wide", ...[1, 5, 3].map(wide)),
    ...greetings.map((text, i) => update(`v/rtl${i}`, text)),
  );
  const page = await site.open(t, "v/json", phone);
  const value = page.locator("#value");
  const copy = () => copied(page, button(page.locator(".pair"), "Copy"));

  await t.test("a value has text, JSON and hex views, and each is copied exactly", async () => {
    const indented = '{\n  "amount": 12345678901234567890123,\n  "tags": [\n    "<b>",\n    []\n  ],\n  "a.b": {}\n}';
    await shows(value, indented);
    assert.equal(await copy(), indented);
    await button(page, "Text").click();
    await shows(value, json);
    await button(page, "Hex").click();
    assert.equal(await copy(), Buffer.from(json).toString("hex"));
    await site.publish(update("v/json", "[]"));
    await shows(value, "5b 5d");

    await go(page, "v/binary");
    await shows(value, "00 ff 10");
    assert.ok(await button(page, "Text").isDisabled());
    await go(page, "v/hidden");
    await shows(value, "a\\u202eb");
    assert.equal(await copy(), "a\u202eb");
  });

  await t.test("characters without a shape are spelled out, but not those that join an emoji", async () => {
    await go(page, "v/unseen");
    assert.equal(await page.locator("#value", { hasText: "👩" }).textContent(), "1\\u200b0\\u2060\\u00ad\\u3164\\u2029\\udb40\\udc41 👩‍❤️‍👩");
  });

  await t.test("a right-to-left value ends in its punctuation", async () => {
    /** Runs in the page. Returns how far to the left of its last letter the exclamation mark is. */
    const markOffset = (element) => {
      const walker = element.ownerDocument.createTreeWalker(element, 4);
      while (!walker.nextNode().data.includes("!"));
      const left = (index) => {
        const range = element.ownerDocument.createRange();
        range.setStart(walker.currentNode, index);
        range.setEnd(walker.currentNode, index + 1);
        return range.getBoundingClientRect().left;
      };
      const at = walker.currentNode.data.indexOf("!");
      return left(at - 1) - left(at);
    };
    for (const [i, text] of greetings.entries()) {
      await go(page, `v/rtl${i}`);
      const preview = page.locator(".entries .preview");
      await shows(preview, text);
      const offsets = [await preview.evaluate(markOffset), await value.evaluate(markOffset)];
      await button(page, "Text").click();
      offsets.push(await value.evaluate(markOffset));
      assert.ok(offsets.every((offset) => offset > 0), `${text}: ${offsets}`);
    }
  });

  await t.test("the plot offers every number, and reads each out exactly to a finger or a key", async () => {
    const [menu, graph, reading] = [page.getByLabel("Field to plot"), page.getByRole("slider"), page.locator("figcaption")];
    await go(page, "v/wide");
    await page.getByRole("slider", { name: "f0 goes from 1 to 3 over 3 entries" }).waitFor();
    assert.equal(await menu.locator("option").count(), 102);
    await menu.selectOption("f99");
    await shows(reading, "102 at #3");
    await menu.selectOption("a.b.c.d.e.f.g.0");
    await shows(reading, "0.12345678901234567893 at #3");
    await menu.selectOption("big");
    await shows(page.locator(".bound"), "High 1000000000000000000005", "Low 1000000000000000000001");
    assert.equal(await page.locator(".plot .line").getAttribute("d"), "M0.00 100.00L50.00 0.00L100.00 50.00");
    assert.equal(await page.evaluate("document.documentElement.scrollWidth - document.documentElement.clientWidth"), 0);

    await touch(graph);
    await shows(reading, "1000000000000000000005 at #2");
    await graph.press("ArrowLeft");
    await shows(reading, "1000000000000000000001 at #1");
    await graph.press("End");
    await graph.press("ArrowLeft");
    await graph.press("Enter");
    await page.getByRole("heading", { name: "Entry #2" }).waitFor();
  });
}
