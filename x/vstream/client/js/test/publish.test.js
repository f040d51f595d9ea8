// The publisher on a real chain. The faults that it shares with Go's are in publish-suite.test.js.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { inspect } from "node:util";
import { Secp256k1Wallet } from "@cosmjs/amino";
import { decodeTxRaw, DirectEthSecp256k1Wallet, DirectSecp256k1HdWallet } from "@cosmjs/proto-signing";
import { text } from "../dist/index.js";
import { binary, startDev } from "./support/dev.js";
import { startProxy } from "./support/harness.js";
import { needs, packageRoot } from "./support/needs.js";
import { forPublishing, newAccount } from "./support/publishing.js";
import { eventually, numbered } from "./support/reading.js";
import { startRelay } from "./support/relay.js";

const broadcast = "broadcast_tx_sync";
const publishAll = (publisher, name, values) => Promise.all(values.map((value) => publisher.publish({ name, value })));
/** Publishes the values from a sequence on, as a run that can be repeated does. */
const resume = (publisher, name, first, values) => Promise.all(values.map((value, i) => publisher.publish({ name, value, sequence: first + i })));
const kindsOf = async (writes) => (await Promise.allSettled(writes)).map(({ reason }) => reason?.kind ?? "published");

test("the publisher", { ...needs(existsSync(binary), 'vstreamd, which "make build" builds'), concurrency: 8 }, async (t) => {
  const chain = await forPublishing(t, await startDev(t, "--no-server", "--log_level", "disabled"), 40);
  const all = (tests) => Promise.all(Object.entries(tests).map(([name, run]) => t.test(name, (t) => run(t, chain))));
  await all(onAnyChain);
  await t.test("outlasts a restart of the node, which then wants fees and has low limits and no results", (t) => restarts(t, chain));
  await all(onAStrictChain);
});

const onAnyChain = {
  async "a hot key writes 200 streams in one transaction, and nothing beyond its grant"(t, chain) {
    const hot = chain.account();
    const owner = (await chain.cli("keys", "show", "dev", "--address")).trim();
    await chain.transact("vstream", "grant", hot.address, "update-state", "--prefix", "price/");
    const publisher = await chain.connect(t, hot, { owner: owner.toUpperCase(), gasPrices: "0.025stake", memo: "oracle" });
    const names = numbered(1, 200).map((name) => `price/${name}`);
    const results = await Promise.all([1, 2].flatMap((round) => names.map((name) => publisher.publish({ name, value: `${name} ${round}` }))));

    const { hash } = results[0].transaction;
    const indexed = await chain.transaction(hash);
    const transaction = { hash, gasUsed: BigInt(indexed.tx_result.gas_used) };
    assert.deepEqual(results, [1n, 2n].flatMap((sequence) => names.map((name) => ({ stream: `${owner}/${name}`, sequence, height: BigInt(indexed.height), skipped: false, transaction }))));
    assert.deepEqual(await chain.values(`${owner}/price/v200`), ["price/v200 1", "price/v200 2"]);
    const { body, authInfo } = decodeTxRaw(Buffer.from(indexed.tx, "base64"));
    assert.match(body.memo, /^oracle \w{16}$/);
    assert.ok(body.timeoutHeight >= indexed.height);
    assert.deepEqual(authInfo.fee.amount, [{ denom: "stake", amount: String((authInfo.fee.gasLimit + 39n) / 40n) }]);

    const write = (name) => publisher.publish({ name, value: "late" });
    assert.deepEqual(await kindsOf(["price/v1", "price/v2", "other", "price/v3"].map(write)), ["published", "published", "refused", "refused"]);
    await assert.rejects(write("price/v4"), /the write to \w+\/other is refused/);
    await assert.rejects(publisher.close(), { kind: "refused" });
    assert.equal((await chain.values(`${owner}/price/v3`)).length, 2);

    const ending = await chain.connect(t, hot, { owner });
    await assert.rejects(ending.publish({ name: "price/v1", value: "", kind: "finish" }), /must allow it with "tx vstream grant"/);
    const forking = await chain.connect(t, hot, { owner });
    await forking.sequence("price/v1");
    await assert.rejects(forking.publishAtomic([{ name: "price/v1", value: "x" }, { name: "price/v2", value: "", kind: "fail" }]), { kind: "refused" });
    assert.equal((await chain.values(`${owner}/price/v1`)).length, 3);
  },

  async "full cells and transactions keep the order, and split no group"(t, chain) {
    const publisher = await chain.connect(t, chain.account());
    const [small, large] = [numbered(1, 9999), numbered(1, 8).map((value) => value.padEnd(65_536, "."))];
    const [, group] = await Promise.all([
      publishAll(publisher, "a", small),
      publisher.publishAtomic([{ name: "b", value: "with" }, { name: "a", value: "x" }, { name: "a", value: "y" }]),
      publishAll(publisher, "a", large),
    ]);
    const [a, [b]] = await Promise.all(["a", "b"].map((name) => chain.entries(`${publisher.address}/${name}`)));
    assert.deepEqual(a.map(text), [...small, "x", "y", ...large]);
    assert.deepEqual([a[9999].height, a[10_000].height, group[0].height], [b.height, b.height, b.height]);
    assert.equal(new Set(a.map(({ height }) => height)).size, 3);
  },

  async "a malformed write throws at once, and changes nothing"(t, chain) {
    const publisher = await chain.connect(t, chain.account());
    const write = { name: "a", value: "x" };
    const full = { ...write, value: new Uint8Array(65_536) };
    for (const [group, message] of [
      [[], /at least one/],
      [[undefined], /name is undefined/],
      [[{ ...write, name: "a b" }], /may hold only/],
      [[{ ...write, value: { price: 1 } }], /JSON.stringify/],
      [[{ ...write, value: "😀".slice(1) }], /half of a surrogate pair/],
      [[{ ...write, kind: "end" }], /must be update, finish or fail/],
      [[{ ...write, sequence: 0 }], /from 1 up/],
      [[write, { ...write, value: new Uint8Array(65_537) }], /limit is 65536/],
      [Array(10_001).fill(write), /limit of 10000 values/],
      [Array(8).fill(full), /limit of 524288 bytes/],
      [numbered(1, 8).map((name) => ({ ...full, name })), /a transaction holds 460800/],
      [[{ ...write, kind: "finish", sequence: 5 }, write], /an earlier write ends a/],
    ]) {
      assert.throws(() => publisher.publishAtomic(group), { name: "BadRequestError", message });
    }
    const buffer = Buffer.from("kept");
    const pending = publisher.publish({ name: "a", value: buffer });
    buffer.fill(0);
    await publisher.close();
    assert.equal((await pending).sequence, 1n);
    assert.deepEqual(await chain.values(`${publisher.address}/a`), ["kept"]);
    assert.throws(() => publisher.publish(write), /closed/);
  },

  "streams end and fork": (t, chain) => endsAndForks(t, chain),

  async "a competitor with the same key and values is a conflict, and the writes before it are committed"(t, chain) {
    const [account, proxy] = [chain.account(), await startProxy(chain.node)];
    const ours = await chain.connect(t, account, { nodes: [proxy.url] });
    await proxy.set({ name: "stall", method: broadcast });
    const outcomes = kindsOf(["before", "shared", "after"].map((name) => ours.publish({ name, value: "same" })));
    await eventually(() => proxy.fired("stall"));
    await publishAll(await chain.connect(t, account), "shared", ["same"]);
    await proxy.set();
    assert.deepEqual(await outcomes, ["published", "conflict", "conflict"]);
    assert.equal(await ours.sequence("shared"), 0n);
    await chain.blocks(2);
    assert.deepEqual(await Promise.all(["before", "shared", "after"].map((name) => chain.values(`${account.address}/${name}`))), [["same"], ["same"], []]);
  },

  async "publishers of different streams share an account"(t, chain) {
    const account = chain.account();
    const run = async (name) => {
      const publisher = await chain.connect(t, account);
      for (const value of numbered(1, 3)) await publisher.publish({ name, value });
      assert.deepEqual(await chain.values(`${account.address}/${name}`), numbered(1, 3));
    };
    await Promise.all(["a", "b", "c"].map(run));
  },

  async "an unknown outcome is resumed, even if its transaction lands after the next run has looked"(t, chain) {
    const [account, held, late] = [chain.account(), await startProxy(chain.node), await startProxy(chain.node)];
    const id = `${account.address}/a`;
    const stop = new AbortController();
    const first = await chain.connect(t, account, { nodes: [held.url], signal: stop.signal });
    await publishAll(first, "a", ["v1"]);
    await publishAll(first, "a", ["v2", "v3"]);
    const second = await chain.connect(t, account, { nodes: [late.url] });
    await late.set({ name: "stall", method: broadcast });
    const resumed = resume(second, "a", 1, numbered(1, 5));
    await eventually(() => late.fired("stall"));

    await held.set({ name: "lose-reply", method: broadcast }, { name: "drop-connection", method: "block" });
    const lost = first.publish({ name: "a", value: "v4" });
    await eventually(async () => (await chain.values(id)).length === 4);
    stop.abort();
    await assert.rejects(lost, { kind: "unknown-outcome", message: /block \d+ is the last that may include it/ });
    assert.deepEqual([await first.sequence("a"), await first.sequence("never")], [3n, 0n]);
    await late.set();
    const results = await resumed;
    const entries = await chain.entries(id);
    assert.deepEqual(entries.map(text), numbered(1, 5));
    assert.deepEqual(results.map(({ sequence, height, skipped }) => [sequence, height, skipped]), entries.map(({ sequence, height }) => [sequence, height, sequence < 5n]));
  },

  async "resuming refuses what would drop, repeat or split"(t, chain) {
    const account = chain.account();
    const again = (options) => chain.connect(t, account, options);
    const first = await again();
    await publishAll(first, "a", ["v1"]);
    const [{ height }] = await publishAll(first, "a", ["v2", "v3"]);

    await assert.rejects(resume(await again(), "a", 2, ["v2", "other", "v4"]), { kind: "conflict", message: /from sequence 3 on/ });
    await assert.rejects(resume(await again(), "a", 5, ["v5"]), { kind: "conflict", message: /is at sequence 3, and this publisher expects 4/ });
    await assert.rejects((await again()).publish({ name: "a", value: "v3", sequence: 3, kind: "finish" }), { kind: "conflict" });
    await assert.rejects((await again()).publishAtomic([{ name: "a", value: "v3", sequence: 3 }, { name: "b", value: "v1", sequence: 1 }]), { kind: "conflict" });
    await assert.rejects(first.publish({ name: "a", value: "v5", sequence: 5 }), { name: "BadRequestError", message: /would get 4/ });
    const pruned = await startProxy(chain.node);
    await pruned.set({ name: "prune-state", to: Number(height) - 1 });
    await assert.rejects(resume(await again({ nodes: [pruned.url] }), "a", 1, numbered(1, 4)), /leave out the writes before sequence 2/);
    assert.deepEqual([await chain.values(`${account.address}/a`), await chain.values(`${account.address}/b`)], [numbered(1, 3), []]);
  },

  async "a program that is killed again and again publishes each value once"(t, chain) {
    const wallet = await DirectSecp256k1HdWallet.generate();
    const [{ address }] = await wallet.getAccounts();
    await chain.transact("bank", "send", "dev", address, "1stake");
    const program = `import { DirectSecp256k1HdWallet } from "@cosmjs/proto-signing";
      import { connectPublisher } from "@vstream/client/publish";
      const publisher = await connectPublisher({ nodes: [process.env.NODE], signer: await DirectSecp256k1HdWallet.fromMnemonic(process.env.MNEMONIC) });
      for (let sequence = 1; sequence <= 5; sequence++) await publisher.publishAtomic(["a", "b"].map((name) => ({ name, value: "v" + sequence, sequence })));`;
    const proxy = await startProxy(chain.node);
    const start = () => spawn(process.execPath, ["--input-type=module", "-e", program], { cwd: packageRoot, env: { NODE: proxy.url, MNEMONIC: wallet.mnemonic }, stdio: "inherit", signal: t.signal });
    for (const skip of [1, 0]) {
      await proxy.set({ name: "stall", method: broadcast, skip });
      const child = start();
      await eventually(() => proxy.fired("stall"));
      child.kill("SIGKILL");
      await once(child, "exit");
    }
    await proxy.set();
    // It must also exit by itself.
    assert.deepEqual(await once(start(), "exit"), [0, null]);
    assert.deepEqual([await chain.values(`${address}/a`), await chain.values(`${address}/b`)], [numbered(1, 5), numbered(1, 5)]);
  },

  async "it gets through a provider's key, caches and balancer, and never shows the key"(t, chain) {
    const [account, key] = [chain.account(), "s3cr3t-0123456789"];
    const behind = await startProxy(chain.node);
    await behind.set({ name: "lag", height: await chain.height() });
    const provider = await startProxy(chain.node, chain.node, chain.node, behind);
    const options = { nodes: [provider.url], headers: { [provider.url]: { "X-Api-Key": key } } };
    await provider.set({ name: "require-key", in: "header", other: key }, { name: "cache-info" }, { name: "cache-replies" }, { name: "balance" });
    for (const value of numbered(1, 3)) await publishAll(await chain.connect(t, account, options), "a", [value]);
    assert.deepEqual(await chain.values(`${account.address}/a`), numbered(1, 3));
    assert.ok((await behind.fired("lag")) > 0);

    const echo = await startRelay(t, chain.node, ({ text }) => (text.includes(broadcast) ? Response.json({ result: { code: 4, codespace: "sdk", log: `no\x1b[2J ${key}` } }) : undefined));
    const publisher = await chain.connect(t, account, { nodes: [`${echo.url}/${key}`] });
    await assert.rejects(publishAll(publisher, "a", ["x"]), { kind: "refused", codespace: "sdk", code: 4, message: /refused: no \[2J \*\*\*$/ });
    assert.ok(!inspect(publisher, { depth: 20 }).includes(key));
  },

  async "a gateway that refuses methods in words of its own is worked around"(t, chain) {
    const refused = ["block", "block_results", "consensus_params"];
    const gateway = await startRelay(t, chain.node, ({ text }) => (refused.includes(JSON.parse(text).method) ? new Response("no such route", { status: 404 }) : undefined));
    const publisher = await chain.connect(t, chain.account(), { nodes: [gateway.url] });
    const [{ height, transaction }] = await publishAll(publisher, "a", ["v1", "v2"]);
    assert.equal(BigInt((await chain.transaction(transaction.hash)).height), height);
    assert.deepEqual(await chain.values(`${publisher.address}/a`), ["v1", "v2"]);
  },

  async "malformed answers are waited out"(t, chain) {
    const spoilt = new Set();
    const answers = { block: { block: { header: { height: [] } } }, block_results: { txs_results: 7 }, [broadcast]: { code: 5, log: {} }, abci_query: { response: { value: "*", height: "x" } } };
    const relay = await startRelay(t, chain.node, ({ text }) => {
      const { method, params } = JSON.parse(text);
      const call = `${method} ${params?.path}`;
      return !spoilt.has(call) && spoilt.add(call) ? (answers[method] ? Response.json({ result: answers[method] }) : new Response("<html>")) : undefined;
    });
    spoilt.add("status undefined").add("abci_query /app/version").add("abci_query /store/vstream/key");
    const publisher = await chain.connect(t, chain.account(), { nodes: [relay.url] });
    spoilt.clear();
    await publishAll(publisher, "a", ["v1", "v2"]);
    assert.deepEqual(await chain.values(`${publisher.address}/a`), ["v1", "v2"]);
    assert.ok(spoilt.size >= 9 && publisher.warnings.length > 0, [...spoilt].join());
  },

  async "it keeps to a block's gas, and tries again with more after running out"(t, chain) {
    let share = 1;
    const relay = await startRelay(t, chain.node, async ({ text, pass }) => {
      if (text.includes("consensus_params")) return Response.json({ result: { consensus_params: { block: { max_gas: "1000000" } } } });
      if (!text.includes("/app/simulate")) return;
      const { result } = await (await pass()).json();
      if (result.response.value) result.response.value = btoa(JSON.stringify({ gas_info: { gas_used: String(Math.round(share * JSON.parse(atob(result.response.value)).gas_info.gas_used)) } }));
      return Response.json({ result });
    });
    const account = chain.account();
    const publisher = await chain.connect(t, account, { nodes: [relay.url] });
    const values = numbered(1, 4).map((value) => value.padEnd(8000, "."));
    const results = await publishAll(publisher, "a", values);
    assert.ok(results.every(({ transaction }) => transaction.gasUsed < 1_000_000n) && results[0].height < results[3].height);
    share = 0.6;
    const [{ transaction }] = await publishAll(publisher, "a", [values[0]]);
    const { authInfo } = decodeTxRaw(Buffer.from((await chain.transaction(transaction.hash)).tx, "base64"));
    assert.ok(authInfo.fee.gasLimit > (transaction.gasUsed * 13n) / 10n);

    // However little the nodes tell, a transaction that keeps failing is paid for three times.
    share = 0.25;
    const failing = ["tx", "block_results", "block", "block,tx"].map(async (method) => {
      const [payer, provider] = [chain.account(), await startProxy(relay)];
      await provider.set({ name: "forbidden", method });
      const cause = method === "tx" ? "out of gas" : method === "block" ? "" : "the nodes give no results";
      await assert.rejects(publishAll(await chain.connect(t, payer, { nodes: [provider.url] }), "a", ["x".repeat(10_000)]), new RegExp(`3 transactions failed in their blocks: ${cause}`));
      assert.deepEqual(await chain.values(`${payer.address}/a`), []);
    });
    await Promise.all(failing);
    share = 1;
    await assert.rejects(publishAll(publisher, "a", ["x".repeat(60_000)]), /blocks hold 1000000/);
    assert.deepEqual(await chain.values(`${account.address}/a`), [...values, values[0]]);
  },

  async "mistakes in the options are named"(t, chain) {
    const account = chain.account();
    for (const [options, message] of [
      [{ nodes: [] }, /at least one URL/],
      [{ nodes: chain.node.url }, /must be an array/],
      [{ chainId: "another" }, /not "another"; correct the chain ID or the node/],
      [{ signer: await Secp256k1Wallet.fromKey(randomBytes(32)) }, /direct mode/],
      [{ owner: "junk" }, /not an address/],
      [{ gasPrices: "0,025stake" }, /such as "0.025stake"/],
      [{ gasPrices: "1stake", fees: "1stake" }, /not both/],
      [{ gasAdjustment: 0.5 }, /from 1 to 100/],
      [{ headers: { elsewhere: {} } }, /none of the addresses/],
    ]) {
      await assert.rejects(chain.connect(t, account, options), { name: "BadRequestError", message });
    }
    const refusal = async (signer, options) => publishAll(await chain.connect(t, { signer }, options), "a", ["x"]);
    await assert.rejects(refusal((await newAccount()).signer), /send it some tokens/);
    await assert.rejects(refusal(account.signer, { fees: "99999999999stake" }), /insufficient funds/);
    await assert.rejects(refusal(account.signer, { fees: "1stake", feeGranter: chain.account().address }), /fee grants are not enabled/);
    const meddler = { getAccounts: () => account.signer.getAccounts(), signDirect: (address, document) => account.signer.signDirect(address, { ...document, bodyBytes: new Uint8Array(1) }) };
    await assert.rejects(refusal(meddler), /it changed the transaction/);

    // This chain has no such keys, and names the type that it was sent.
    const ethereum = await DirectEthSecp256k1Wallet.fromKey(randomBytes(32));
    await chain.transact("bank", "send", "dev", (await ethereum.getAccounts())[0].address, "1stake");
    await assert.rejects(refusal(ethereum), /cosmos\.evm\.crypto\.v1\.ethsecp256k1\.PubKey/);
    await assert.rejects(refusal(ethereum, { publicKeyType: "/other.PubKey" }), /other\.PubKey/);
  },

  async "with no node it gives up, and knows that it has sent nothing"(t, chain) {
    const proxy = await startProxy(chain.node);
    const publisher = await chain.connect(t, chain.account(), { nodes: [proxy.url], timeout: 500 });
    await proxy.set({ name: "drop-connection" });
    await assert.rejects(publishAll(publisher, "a", ["x"]), { kind: "unavailable", message: /gave up after 500 ms/ });
    await assert.rejects(chain.connect(t, chain.account(), { nodes: [proxy.url] }), { kind: "unavailable", message: new RegExp(proxy.url) });
  },
};

async function endsAndForks(t, chain, options) {
  const account = chain.account();
  const again = () => chain.connect(t, account, options);
  const publisher = await again();
  const parent = `${account.address}/parent`;
  const results = await Promise.all([
    publishAll(publisher, "parent", ["1", "", "3"]),
    publisher.publish({ name: "parent", value: "done", kind: "finish" }),
    publisher.fork({ name: "child", parent, parentSequence: 2, value: "own" }),
    publisher.publish({ name: "child", value: "boom", kind: "fail" }),
  ]);
  assert.deepEqual(results.flat().map(({ sequence }) => sequence), [1n, 2n, 3n, 4n, 3n, 4n]);
  const read = async (name) => (await chain.entries(`${account.address}/${name}`)).map((entry) => `${entry.kind} ${text(entry)}`);
  assert.deepEqual(await read("parent"), ["update 1", "update ", "update 3", "finish done"]);
  assert.deepEqual(await read("child"), ["update 1", "update ", "update own", "fail boom"]);

  assert.equal((await (await again()).publish({ name: "child", value: "boom", kind: "fail", sequence: 4 })).skipped, true);
  await assert.rejects(publishAll(await again(), "parent", ["late"]), { kind: "refused", message: /took its last entry at sequence 4/ });
  await assert.rejects((await again()).fork({ name: "child", parent, value: "x" }), { kind: "conflict", message: /needs a new name/ });
  await assert.rejects((await again()).fork({ name: "orphan", parent: "no/parent", value: "x" }), { kind: "refused", codespace: "vstream", code: 3 });
}

const paying = { gasPrices: "0.01stake" };

async function restarts(t, chain) {
  // One transaction is lost on its way, and the other is committed unseen.
  const runs = [broadcast, "block"].map(async (method) => {
    const proxy = await startProxy(chain.node);
    const publisher = await chain.connect(t, chain.account(), { nodes: [proxy.url], ...paying });
    await proxy.set({ name: "drop-connection", method });
    const done = publishAll(publisher, "a", ["v1", "v2"]);
    await eventually(() => proxy.fired("drop-connection"));
    return async () => {
      await proxy.set();
      await done;
      assert.deepEqual(await chain.values(`${publisher.address}/a`), ["v1", "v2"]);
    };
  });
  const finish = await Promise.all(runs);
  await chain.restart(() => {
    for (const [file, key, value] of [
      ["config.toml", "indexer", '"null"'],
      ["config.toml", "discard_abci_responses", "true"],
      ["config.toml", "max_tx_bytes", "12000"],
      ["app.toml", "query-gas-limit", '"10000"'],
      ["app.toml", "minimum-gas-prices", '"0.01stake"'],
    ]) {
      const path = join(chain.home, "config", file);
      writeFileSync(path, readFileSync(path, "utf8").replace(new RegExp(`^${key} = .*$`, "m"), `${key} = ${value}`));
    }
  });
  await Promise.all(finish.map((each) => each()));
}

const onAStrictChain = {
  async "without a fee it is refused, with advice"(t, chain) {
    await assert.rejects(publishAll(await chain.connect(t, chain.account()), "a", ["x"]), { kind: "refused", message: /set gasPrices/ });
  },

  async "transactions shrink to what the node takes, and cells tell their outcome"(t, chain) {
    const publisher = await chain.connect(t, chain.account(), paying);
    const values = numbered(1, 6).map((value) => value.padEnd(5000, "."));
    const results = await publishAll(publisher, "a", values);
    assert.ok(results.every(({ transaction }) => transaction.hash && transaction.gasUsed === undefined));
    await assert.rejects(publishAll(publisher, "a", ["x".repeat(15_000)]), { kind: "refused", message: /too large/ });
    assert.deepEqual(await chain.values(`${publisher.address}/a`), values);
  },

  "streams end and fork without results": (t, chain) => endsAndForks(t, chain, paying),
};
