// Accounts and publishers on a real chain, and what they have left on it.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { DirectSecp256k1Wallet } from "@cosmjs/proto-signing";
import { text } from "../../dist/index.js";
import { connectPublisher } from "../../dist/publish.js";
import { dial, eventually, patience } from "./reading.js";

export async function newAccount() {
  const signer = await DirectSecp256k1Wallet.fromKey(randomBytes(32));
  return { signer, address: (await signer.getAccounts())[0].address };
}

/** Adds to a chain a supply of funded accounts, and ways to look at it that owe nothing to the publisher. */
export async function forPublishing(t, dev, accountCount) {
  const get = async (path) => (await (await fetch(dev.node.url + path)).json()).result;
  const height = async () => Number((await get("/abci_info")).response.last_block_height);
  const blocks = async (count) => {
    const wanted = (await height()) + count;
    await eventually(async () => (await height()) >= wanted);
  };
  /** Returns what the node's index has, once it does. */
  const transaction = async (hash) => {
    let found;
    await eventually(async () => (found = await get(`/tx?hash=0x${hash}`)));
    return found;
  };
  let turn = Promise.resolve();
  /** Runs a command of `tx` for the key "dev", after those before it are committed. */
  const transact = (...args) =>
    (turn = turn.then(async () => {
      const { txhash, code, raw_log } = JSON.parse(await dev.cli("tx", ...args, "--from", "dev", "--gas", "5000000", "--yes", "-o", "json"));
      assert.equal(code, 0, raw_log);
      assert.equal((await transaction(txhash)).tx_result.code, 0);
    }));

  const accounts = await Promise.all(Array.from({ length: accountCount }, newAccount));
  await transact("bank", accountCount > 1 ? "multi-send" : "send", "dev", ...accounts.map(({ address }) => address), "10000000stake");
  const reader = await dial(t, dev, [dev.node], { noVerify: true });

  /** Returns a stream's entries, oldest first. */
  const entries = async (id) => {
    const all = [];
    try {
      for await (const entry of reader.history(id)) all.push(entry);
    } catch (error) {
      if (error.kind !== "not-found") throw error;
    }
    return all.reverse();
  };
  const values = async (id) => (await entries(id)).map(text);

  /** Returns a publisher that stops with the test, and keeps its `warnings`. */
  const connect = async (t, { signer }, options = {}) => {
    const warnings = [];
    const onWarning = (message) => warnings.push(message);
    const publisher = await connectPublisher({ nodes: [dev.node.url], signer, timeout: patience, requestTimeout: patience, signal: t.signal, onWarning, ...options });
    return Object.assign(publisher, { warnings });
  };
  return { ...dev, height, blocks, transaction, transact, entries, values, connect, account: () => accounts.pop() };
}
