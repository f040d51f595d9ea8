import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

export const packageRoot = join(import.meta.dirname, "../..");
export const repository = join(packageRoot, "../../../..");

/** Returns the options of a test that needs something. With VSTREAM_TEST_NO_SKIP, as in CI, its absence is a failure. */
export function needs(present, what) {
  if (present) return {};
  if (process.env.VSTREAM_TEST_NO_SKIP) throw new Error(`this test needs ${what}, and VSTREAM_TEST_NO_SKIP forbids skipping it`);
  return { skip: `this test needs ${what}` };
}

export const vectors = process.env.VSTREAM_TEST_VECTORS || join(repository, "../shared/vectors");

export function findProgram(...names) {
  return process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name))).find(existsSync);
}

export function findChromium() {
  return process.env.VSTREAM_TEST_CHROMIUM || findProgram("chromium", "chromium-browser", "google-chrome");
}
