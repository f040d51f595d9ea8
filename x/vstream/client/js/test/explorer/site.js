import assert from "node:assert/strict";
import { isDeepStrictEqual } from "node:util";
import { newPage } from "../support/browser.js";
import { Chain } from "../support/harness.js";
import { archived, eventually } from "../support/reading.js";

export const phone = { viewport: { width: 360, height: 740 }, hasTouch: true };
export const day = 24 * 3600_000;
/** Has "osmo" in the part that the page shows, and "zzk" in the part that it leaves out. */
export const owner = "cosmos1qy352eufzzk2qy352euf2qy352euf2lm7vnh4";
export const shortOwner = "cosmos1qy352…m7vnh4";

/** A chain that keeps making blocks, its server, and a browser to visit that with. */
export class Site {
  /** The chain's first blocks are days old, so that a test can go to a date. */
  static async start(t, browser, { url, moreBlocks = 0, ...options } = {}) {
    const chain = await Chain.start({ validators: [0, 1], ...options });
    await chain.blocks([{ age: 9 * day }, { age: 8 * day }, ...Array(moreBlocks).fill({})]);
    const server = await chain.server(await chain.node(), { url });
    const site = Object.assign(new Site(), { browser, chain, server });
    t.after(() => clearInterval(site.heartbeat));
    return site;
  }

  /** Makes blocks, and returns once the server has them. After the first call the chain goes on by itself. */
  async blocks(blocks) {
    const height = await this.chain.blocks([...blocks, {}]);
    this.heartbeat ??= setInterval(() => void this.chain.advance(), 5000);
    await archived(this.server, height - 1);
  }

  publish(...writes) {
    return this.blocks([{ writes }]);
  }

  async open(t, path, { url = this.server.url, ...options } = {}) {
    const page = await newPage(t, this.browser, { viewport: { width: 1280, height: 900 }, ...options });
    await page.goto(`${url}/#/${path}`);
    return page;
  }
}

export const button = (within, name) => within.getByRole("button", { name, exact: true });
export const link = (within, name) => within.getByRole("link", { name, exact: true });
export const go = (page, path) => page.evaluate(`location.hash = ${JSON.stringify(`#/${path}`)}`);

/** Waits until the elements have these texts. */
export async function shows(locator, ...texts) {
  let found;
  await eventually(async () => isDeepStrictEqual((found = await locator.allTextContents()), texts)).catch(() => assert.deepEqual(found, texts));
}
