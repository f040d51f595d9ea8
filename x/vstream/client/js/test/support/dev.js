// A real chain and its stream server, as "vstreamd dev" runs them.
import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";
import { DirectSecp256k1Wallet, Registry } from "@cosmjs/proto-signing";
import { AminoTypes, SigningStargateClient } from "@cosmjs/stargate";
import { aminoConverters, registryTypes } from "../../dist/cosmjs.js";
import { unverifiedRoot } from "../../dist/index.js";
import { call } from "./harness.js";
import { repository } from "./needs.js";
import { eventually, patience } from "./reading.js";

export const run = promisify(execFile);
export const binary = process.env.VSTREAM_TEST_BINARY || join(repository, "build/vstreamd");

/** Returns an empty folder that goes with the test. */
export function temporaryFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "vstream-js-"));
  t.after(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Starts `dev` or `serve`. `ready` resolves with what it has printed by the time that it takes requests. */
export function startCommand(...args) {
  const readyLine = args[0] === "serve" ? /^listening/m : /^ready/m;
  const child = spawn(binary, args, { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(child, "exit");
  const kill = () => child.kill();
  process.on("exit", kill);
  const ready = async () => {
    let output = "";
    for await (const line of createInterface({ input: child.stdout })) {
      output += line + "\n";
      if (readyLine.test(line)) break;
    }
    assert.match(output, readyLine);
    return output;
  };
  const stop = (signal) => {
    process.off("exit", kill);
    child.kill(signal);
    return exited;
  };
  return { ready: ready(), stop };
}

export async function startDev(t, ...flags) {
  const home = mkdtempSync(join(tmpdir(), "vstream-js-"));
  const base = await call("ports");
  let stop;
  t.after(async () => {
    await stop();
    rmSync(home, { recursive: true, force: true });
  });
  const start = () => {
    const started = startCommand("dev", "--home", home, "--port-base", base, "--block-time", "300ms", ...flags);
    stop = started.stop;
    return started.ready;
  };
  const output = await start();
  const restart = async (meanwhile) => {
    await stop();
    await meanwhile?.();
    await start();
  };

  const node = { url: `http://127.0.0.1:${base}` };
  const server = { url: `http://127.0.0.1:${base + 3}`, isServer: true };
  const trust = await unverifiedRoot({ nodes: [node.url], height: 1 });
  const cli = async (...args) => (await run(binary, [...args, "--home", home])).stdout;

  /** Returns a new, funded account that signs with CosmJS. */
  const account = async (Wallet = DirectSecp256k1Wallet) => {
    const prefix = /^key +dev (\w+)1/m.exec(output)[1].split("1")[0];
    const wallet = await Wallet.fromKey(randomBytes(32), prefix);
    const [{ address: owner }] = await wallet.getAccounts();
    const options = { registry: new Registry(registryTypes), aminoTypes: new AminoTypes(aminoConverters), broadcastPollIntervalMs: 100, broadcastTimeoutMs: patience };
    const client = await SigningStargateClient.connectWithSigner(node.url, wallet, options);
    await cli("tx", "bank", "send", "dev", owner, "1stake", "--yes");
    await eventually(() => client.getAccount(owner));
    const send = async (...messages) => {
      const result = await client.signAndBroadcast(owner, messages, { amount: [], gas: "5000000" });
      assert.equal(result.code, 0, result.rawLog);
    };
    return { owner, send };
  };
  return { node, server, trust, output, home, cli, restart, account, root: () => trust };
}
