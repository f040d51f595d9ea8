import { chromium } from "playwright-core";
import { findChromium } from "./needs.js";

/** Starts Chromium with none of its own traffic. */
export async function launch(t) {
  const args = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  const browser = await chromium.launch({ executablePath: findChromium(), args });
  t.after(() => browser.close());
  return browser;
}
