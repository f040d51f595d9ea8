import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { chromium, firefox } from "playwright-core";
import { temporaryFolder } from "./dev.js";
import { findChromium, findProgram, needs } from "./needs.js";
import { eventually, patience } from "./reading.js";

export const inFirefox = process.env.VSTREAM_TEST_BROWSER === "firefox";
const executablePath = inFirefox ? findProgram("firefox-esr", "firefox") : findChromium();

/** The options of a test that starts a browser. */
export const withBrowser = () => needs(executablePath, inFirefox ? "Firefox" : "Chromium (or set VSTREAM_TEST_CHROMIUM)");

/** Starts the browser with none of its own traffic. */
export async function launch(t) {
  const args = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking", "--disable-component-update", "--disable-sync"];
  // Firefox has no such switch. It looks up no names instead, and the tests use only addresses.
  const firefoxUserPrefs = { "network.dns.disabled": true, "network.proxy.type": 0, "network.trr.mode": 5, "network.captive-portal-service.enabled": false };
  const options = { executablePath, downloadsPath: temporaryFolder(t), timeout: patience };
  // That channel drives an unpatched Firefox, over WebDriver BiDi. From 1.65 on, Playwright sends a command that ESR 153 lacks.
  const browser = await (inFirefox ? firefox.launch({ ...options, channel: "moz-firefox", firefoxUserPrefs }) : chromium.launch({ ...options, args }));
  t.after(() => browser.close());
  return Object.assign(browser, { downloadsPath: options.downloadsPath });
}

/** Returns a page that shares nothing with another test's. Its test fails if it throws, or breaks its content security policy. */
export async function newPage(t, browser, options = {}) {
  const context = await browser.newContext({ locale: "en-US", ...options });
  context.setDefaultTimeout(patience);
  const page = await context.newPage();
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.on("console", (message) => /Content.Security|Trusted/.test(message.text()) && errors.push(message.text()));
  t.after(async () => {
    await context.close();
    if (errors.length > 0) throw new Error(`the page had errors: ${errors.join("; ")}`);
  });
  return page;
}

/** Playwright cannot touch in Firefox, so there the page gets only a finger's pointer events. */
export async function touch(locator) {
  if (!inFirefox) return locator.tap();
  const { x, y, width, height } = await locator.boundingBox();
  const finger = { pointerType: "touch", clientX: x + width / 2, clientY: y + height / 2 };
  for (const type of ["pointerdown", "pointerup"]) await locator.dispatchEvent(type, finger);
  await locator.locator("..").dispatchEvent("pointerleave", finger);
}

/** Presses a button that downloads a text, and returns the file. Firefox's downloads do not reach Playwright, so there the folder is watched. */
export async function downloaded(page, button) {
  if (!inFirefox) {
    const [file] = await Promise.all([page.waitForEvent("download"), button.click()]);
    return { name: file.suggestedFilename(), text: readFileSync(await file.path(), "utf8") };
  }
  const folder = page.context().browser().downloadsPath;
  const known = readdirSync(folder);
  const file = {};
  await button.click();
  await eventually(() => {
    file.name = readdirSync(folder).find((name) => !known.includes(name) && !name.endsWith(".part"));
    file.text = file.name && readFileSync(join(folder, file.name), "utf8");
    return file.text;
  });
  return file;
}

/** Presses a button that copies, and returns what a paste then gives. */
export async function copied(page, button) {
  await button.click();
  await page.evaluate(`document.body.append(Object.assign(document.createElement("textarea"), { id: "pasted" }))`);
  await page.locator("#pasted").press("ControlOrMeta+v");
  const text = await page.locator("#pasted").inputValue();
  await page.evaluate(`document.getElementById("pasted").remove()`);
  return text;
}
