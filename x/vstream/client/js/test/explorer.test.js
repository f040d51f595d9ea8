// The explorer in a browser, on simulated chains behind real servers. VSTREAM_TEST_BROWSER=firefox runs it in Firefox.
import { test } from "node:test";
import { entries } from "./explorer/entries.js";
import { folders } from "./explorer/folders.js";
import { Site } from "./explorer/site.js";
import { snippets } from "./explorer/snippets.js";
import { tree } from "./explorer/tree.js";
import { trust } from "./explorer/trust.js";
import { values } from "./explorer/values.js";
import { launch, withBrowser } from "./support/browser.js";

test("the explorer", withBrowser(), async (t) => {
  const site = await Site.start(t, await launch(t));
  for (const part of [entries, values, snippets, folders, tree, trust]) await t.test(part.name, (t) => part(t, site));
});
