import { existsSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";

export const packageRoot = join(import.meta.dirname, "../..");
export const repository = join(packageRoot, "../../../..");

/** Returns the options of a test that needs something. With VSTREAM_TEST_NO_SKIP, as in CI, its absence is a failure. */
export function needs(present, what) {
  if (present) return {};
  if (process.env.VSTREAM_TEST_NO_SKIP) throw new Error(`this test needs ${what}, and VSTREAM_TEST_NO_SKIP forbids skipping it`);
  return { skip: `this test needs ${what}` };
}

export const vectors = resolve(repository, process.env.VSTREAM_TEST_VECTORS || "../shared/vectors");

/** The options of a test that reads the public vectors. Nothing installs them, so without them it always skips. */
export const withVectors = existsSync(vectors) ? {} : { skip: `this test needs the test vectors in ${vectors} (or set VSTREAM_TEST_VECTORS)` };

export function findProgram(...names) {
  return process.env.PATH.split(delimiter).flatMap((folder) => names.map((name) => join(folder, name))).find(existsSync);
}

export function findChromium() {
  return process.env.VSTREAM_TEST_CHROMIUM || findProgram("chromium", "chromium-browser", "google-chrome");
}
