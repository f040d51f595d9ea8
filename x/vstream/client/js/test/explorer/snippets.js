import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname } from "node:path";
import { copied } from "../support/browser.js";
import { binary, run, temporaryFolder } from "../support/dev.js";
import { finish } from "../support/harness.js";
import { findProgram, needs, packageRoot } from "../support/needs.js";
import { button } from "./site.js";

export async function snippets(t, site) {
  await site.publish(finish("code/binary", Uint8Array.of(0, 255)));
  const page = await site.open(t, "code/binary");
  const snippet = async (language) => {
    const card = page.getByRole("region", { name: "Follow it from your code" });
    await button(card, language).click();
    return copied(page, card.getByRole("button", { name: /^Cop/ }));
  };

  await t.test("the TypeScript prints a binary stream", async () => {
    const { stdout } = await run("node", ["--input-type=module", "-e", await snippet("TypeScript")], { cwd: packageRoot, env: { PATH: process.env.PATH } });
    assert.match(stdout, /^1n .*\b0, 255\b/);
  });

  await t.test("the commands run when pasted into zsh, and leave the home alone", needs(findProgram("zsh") && existsSync(binary), "zsh and vstreamd"), async (t) => {
    const home = temporaryFolder(t);
    const env = { HOME: home, TMPDIR: temporaryFolder(t), PATH: `${dirname(binary)}:${process.env.PATH}` };
    await run(binary, ["trust", "set", "--chain-id", "mine", "--height", "7", "--hash", "ab".repeat(32)], { env });
    const homeState = async () => (await run(binary, ["trust", "show"], { env })).stdout;
    const before = await homeState();
    const shell = run("zsh", ["-f", "-i", "+m"], { env });
    shell.child.stdin.end(await snippet("CLI"));
    const { stdout, stderr } = await shell;
    assert.match(stdout, /"value_base64":"AP8="/, stderr);
    assert.doesNotMatch(stderr, /zsh:/);
    assert.equal(await homeState(), before);
  });
}
