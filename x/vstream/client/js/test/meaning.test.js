// What answers mean, and the pace that follows from them.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { Scope } from "../dist/scope.js";
import { Address } from "../dist/source/address.js";
import { Pace } from "../dist/source/pace.js";
import { Rpc } from "../dist/source/rpc.js";
import { ServerSource } from "../dist/source/server.js";
import { Missing } from "../dist/source/source.js";
import { repository } from "./support/needs.js";

const answers = JSON.parse(readFileSync(join(repository, "x/internal/transport/testdata/answers.json"), "utf8"));

test("each answer means what it does in Go", { concurrency: true }, async (t) => {
  const check = async ({ from, status, body, meaning }) => {
    const reach = [new Address("http://127.0.0.1"), { timeout: 60_000, fetch: async () => new Response(body, { status }) }];
    const query = { method: "abci_query", height: 7n, params: { path: "/store/vstream/key" } };
    const asked = from === "node" ? new Rpc(...reach).call(new Scope(), query, 1 << 20) : new ServerSource(...reach).chainId(new Scope());
    const error = await asked.then(() => assert.fail("it counted as a result"), (error) => error);
    assert.equal(error instanceof Missing ? "absent" : error.meaning, meaning, error);
  };
  await Promise.all(answers.map((answer) => t.test(answer.name, () => check(answer))));
});

test("Retry-After is read in both forms, and is bounded", () => {
  const inSeconds = (seconds) => new Date(Date.now() + seconds * 1000).toUTCString();
  for (const [header, least, most] of [["30", 20, 30], [inSeconds(30), 20, 30], ["86400", 50, 60], [inSeconds(86400), 50, 60], [inSeconds(-30), -10, 1], ["soon", -10, 1]]) {
    const pace = new Pace(6);
    pace.slowDown(header);
    assert.ok(least * 1000 < pace.pause && pace.pause <= most * 1000, `${header}: ${pace.pause} ms`);
  }
});

test("a busy source gets fewer requests at once, and more again after many answers", async () => {
  const pace = new Pace(6);
  const width = async () => {
    const scope = new Scope();
    let started = 0;
    const requests = Array.from({ length: 10 }, () => pace.inSlot(scope, () => scope.sleep(60_000 + started++)));
    await new Promise(setImmediate);
    const result = started;
    scope.end();
    await Promise.allSettled(requests);
    return result;
  };
  assert.equal(await width(), 6);
  pace.slowDown("0.01");
  await pace.ready(new Scope());
  pace.speedUp();
  assert.equal(await width(), 3);
  for (let i = 0; i < 100; i++) pace.speedUp();
  assert.equal(await width(), 6);
});
