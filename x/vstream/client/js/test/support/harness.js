// Simulated chains and the fault proxy, through the Go program in test/harness.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { after } from "node:test";
import { repository } from "./needs.js";

const child = spawn(join(repository, "build/js-harness"), { stdio: ["pipe", "pipe", "inherit"] });
const pending = [];
createInterface({ input: child.stdout }).on("line", (line) => pending.shift()(JSON.parse(line)));
child.on("exit", () => pending.splice(0).forEach((settle) => settle({ error: "the harness has exited" })));
after(() => child.stdin.end());

export async function call(method, params = {}) {
  const reply = new Promise((resolve) => pending.push(resolve));
  // Bytes go as base64. The replacer's own argument has already been through toJSON.
  const replacer = function (key, value) {
    return this[key] instanceof Uint8Array ? Buffer.from(this[key]).toString("base64") : value;
  };
  child.stdin.write(JSON.stringify({ method, params }, replacer) + "\n");
  const { result, error } = await reply;
  if (error) throw new Error(error);
  return result;
}

const write = (op, id, values, more) => ({ op, id, values: values.map((value) => Buffer.from(value)), ...more });
export const update = (id, ...values) => write("update", id, values);
export const finish = (id, value) => write("finish", id, [value]);
export const fail = (id, reason) => write("fail", id, [reason]);
export const fork = (id, parent, sequence, ...values) => write("fork", id, values, { parent, sequence });
export const plant = (id, value) => write("plant", id, [value]);

export class Chain {
  static async start(options = {}) {
    return new Chain(await call("chain", options));
  }

  constructor(chain) {
    this.chain = chain;
  }

  async blocks(blocks) {
    return (this.height = await call("blocks", { chain: this.chain, blocks }));
  }

  advance(count = 1) {
    return this.blocks(Array(count).fill({}));
  }

  /** Makes a block of writes, and the next, which proves it. */
  publish(...writes) {
    return this.blocks([{ writes }, {}]);
  }

  /** Makes a block that upgrades a chain of format 1. */
  async startLog() {
    return (this.height = await call("upgrade", { chain: this.chain }));
  }

  root(height = 0) {
    return call("root", { chain: this.chain, height });
  }

  async branch(height = this.height) {
    return new Chain(await call("branch", { chain: this.chain, height }));
  }

  /** Starts a stream server with an empty archive, on the port of `options.url` if that is given. */
  async server(node, options) {
    const url = await call("server", { chain: this.chain, node: node.url, ...options });
    return { url, isServer: true, stop: () => call("stop", url) };
  }

  async node() {
    const url = await call("node", { chain: this.chain });
    const actions = ["stop", "start", "unprune", "standAt", "pruneBlocks", "pruneState", "subscribers"];
    return { url, ...Object.fromEntries(actions.map((action) => [action, (first, last) => call("steer", { url, action, first, last })])) };
  }
}

/** Returns a proxy in front of nodes or servers. */
export async function startProxy(...upstreams) {
  const { url, control } = await call("proxy", upstreams.map((upstream) => upstream.url));
  const ask = async (method, path, body) => {
    const response = await fetch(control + path, { method, body: JSON.stringify(body) });
    const text = await response.text();
    assert.ok(response.ok, text);
    return text && JSON.parse(text);
  };
  return {
    url,
    isServer: upstreams[0].isServer,
    /** Replaces all faults, and sets the counts to zero. */
    async set(...faults) {
      await ask("DELETE", "/faults");
      await ask("DELETE", "/counts");
      for (const fault of faults) await ask("POST", "/faults", fault);
    },
    counts: () => ask("GET", "/counts"),
    fired: async (name) => (await ask("GET", "/counts")).fired?.[name] ?? 0,
  };
}
