import { randomBytes } from "@noble/hashes/utils.js";
import { fromHex, fromUtf8, toBase64, toHex } from "../bytes.js";
import { type Cell, kinds, maxCellBytes } from "../cell.js";
import type { Kind } from "../entry.js";
import type { BaseAccount } from "../gen/cosmos/auth/v1beta1/auth.js";
import { QueryAccountInfoRequest, QueryAccountInfoResponse } from "../gen/cosmos/auth/v1beta1/query.js";
import { Params } from "../gen/vstream/v1/params.js";
import { QueryHeadsRequest, QueryHeadsResponse } from "../gen/vstream/v1/query.js";
import { streamKey } from "../id.js";
import type { Scope } from "../scope.js";
import { array, base64, integer, type Json, object, parse, string } from "../source/json.js";
import { Declined, means } from "../source/meaning.js";
import { keyQuery, moduleQuery, NodeSource } from "../source/node.js";
import { Portion } from "../source/portion.js";
import { decodeCell, Missing } from "../source/source.js";
import { Refusal } from "./refusal.js";

const smallReply = 64 << 10;
const cellReply = 2 * maxCellBytes;
/** A refusal may quote the transaction, and a simulation has its events. */
const checkReply = 16 << 20;
const resultsReply = 64 << 20;
/** CometBFT's largest block, in base64. */
const blockReply = 140 << 20;

const paramsKey = Uint8Array.of(2);

// The words of the SDK 0.50 to 0.55, and then of CometBFT 0.38 to 0.40.
const noAccount = /account \S+ not found|invalid Bech32 prefix/;
const seenAlready = /tx already (exists in cache|seen)/;
const notIndexed = /tx \(\w+\) not found/;
const overSize = /tx too large|tx size is too big/i;

/** Where a stream stands. */
export interface Head {
  sequence: bigint;
  end: Kind | undefined;
}

/** What a transaction did in its block. */
export interface Executed {
  data: Uint8Array;
  gasUsed: bigint;
}

/** A node, with the questions of one who sends transactions. Those about state name their height, so that any node may answer. */
export class TxNode extends NodeSource {
  private readonly headsAtOnce = new Portion(1000);

  override async chainId(scope: Scope): Promise<string> {
    const status = await this.rpc.call(scope, { method: "status" }, smallReply);
    if (object(status.sync_info).catching_up) throw new Error("it is still catching up with its chain");
    return string(object(status.node_info).network);
  }

  /** Asks in a way that no cache has seen. An old height only delays a reader, but makes a sender take its own last transaction for a competitor's. */
  async freshHeight(scope: Scope): Promise<bigint> {
    const response = await this.rpc.call(scope, { method: "abci_query", params: { path: "/app/version", data: toHex(randomBytes(16)) } }, smallReply);
    const height = integer(response.height);
    // A denial of this height too is then asked again, since it comes from another node behind the same address.
    if (height >= this.rpc.balancer.height) this.rpc.balancer.height = height + 1n;
    return height;
  }

  /** Returns nothing if the chain has no such account. */
  async account(scope: Scope, address: string, height: bigint): Promise<BaseAccount | undefined> {
    const params = { path: "/cosmos.auth.v1beta1.Query/AccountInfo", data: toHex(QueryAccountInfoRequest.encode({ address }).finish()) };
    try {
      return QueryAccountInfoResponse.decode(valueAt(height, await this.rpc.call(scope, { method: "abci_query", height, params }, smallReply))).info;
    } catch (error) {
      if (error instanceof Declined && noAccount.test(error.message)) return undefined;
      throw error;
    }
  }

  async params(scope: Scope, height: bigint): Promise<Params> {
    const raw = valueAt(height, await this.rpc.call(scope, keyQuery(paramsKey, height, false), smallReply));
    if (raw.length === 0) throw new Error("its chain has not initialized the vstream module");
    return Params.decode(raw);
  }

  /** Returns the most gas that a block holds, or nothing where there is no limit. */
  async blockGas(scope: Scope, height: bigint): Promise<bigint | undefined> {
    const result = await this.rpc.call(scope, { method: "consensus_params", height }, smallReply);
    const gas = integer(object(object(result.consensus_params).block).max_gas);
    return gas > 0n ? gas : undefined;
  }

  /** A stream that does not exist is at sequence 0. */
  async headsAt(scope: Scope, ids: string[], height: bigint): Promise<Head[]> {
    try {
      return await this.headsAtOnce.all(ids, async (ids) => {
        const response = await this.rpc.call(scope, moduleQuery("Heads", height, QueryHeadsRequest.encode({ ids }).finish()), checkReply);
        const heads = new Map(QueryHeadsResponse.decode(valueAt(height, response)).streams.map((head) => [head.id, head]));
        return ids.map((id) => ({ sequence: heads.get(id)?.sequence ?? 0n, end: kinds[heads.get(id)?.endState ?? 0] }));
      });
    } catch (error) {
      // The store answers where the module does not, as under a low gas limit for queries.
      if (!(error instanceof Declined) || means(error, "busy")) throw error;
      return (await this.cells(scope, ids, height)).map((cell) => ({ sequence: cell?.sequence ?? 0n, end: cell?.end }));
    }
  }

  async cells(scope: Scope, ids: string[], height: bigint): Promise<(Cell | undefined)[]> {
    const answers = await this.rpc.callEach(scope, ids.map((id) => keyQuery(streamKey(id), height, false)), cellReply);
    return answers.map((answer, i) => {
      if (answer instanceof Missing) throw answer;
      return decodeCell(ids[i] as string, valueAt(height, answer));
    });
  }

  /** Returns the gas that a transaction uses. This path, unlike the gRPC service, keeps an error's code. */
  async simulate(scope: Scope, tx: Uint8Array): Promise<bigint | Refusal> {
    const response = await this.rpc.call(scope, { method: "abci_query", params: { path: "/app/simulate", data: toHex(tx) }, raw: true }, checkReply);
    const refusal = Refusal.in(response, this.address);
    if (refusal) return refusal;
    const gas = integer(object(object(parse(fromUtf8(base64(response.value)) ?? "")).gas_info).gas_used);
    if (gas <= 0n) throw new Error("its simulation names no gas");
    return gas;
  }

  /** Returns nothing once the mempool has the transaction. */
  async broadcast(scope: Scope, tx: Uint8Array): Promise<Refusal | undefined> {
    try {
      return Refusal.in(await this.rpc.call(scope, { method: "broadcast_tx_sync", params: { tx: toBase64(tx) } }, checkReply), this.address);
    } catch (error) {
      if (!(error instanceof Declined)) throw error;
      if (seenAlready.test(error.message)) return undefined;
      if (overSize.test(error.message)) return Refusal.tooLarge(error.message);
      throw error;
    }
  }

  async transactions(scope: Scope, height: bigint): Promise<Uint8Array[]> {
    const block = object((await this.rpc.call(scope, { method: "block", height }, blockReply)).block);
    if (integer(object(block.header).height) !== height) throw new Missing(`it has no block ${height}`);
    return array(object(block.data).txs).map(base64);
  }

  /** Returns the result of each transaction of a block that has `count` of them. */
  async results(scope: Scope, height: bigint, count: number): Promise<(Executed | Refusal)[]> {
    const results = array((await this.rpc.call(scope, { method: "block_results", height }, resultsReply)).txs_results).map(object);
    if (results.length !== count) throw new Error(`it has ${results.length} results for the ${count} transactions of block ${height}`);
    return results.map((result) => this.executed(result));
  }

  /** Asks the node's index for a transaction. */
  async lookUp(scope: Scope, hash: string): Promise<{ height: bigint; result: Executed | Refusal } | "not-found" | "no-index"> {
    try {
      const found = await this.rpc.call(scope, { method: "tx", params: { hash: toBase64(fromHex(hash)) } }, checkReply);
      return { height: integer(found.height), result: this.executed(object(found.tx_result)) };
    } catch (error) {
      if (!(error instanceof Declined) || means(error, "busy")) throw error;
      return notIndexed.test(error.message) ? "not-found" : "no-index";
    }
  }

  private executed(result: Json): Executed | Refusal {
    return Refusal.in(result, this.address) ?? { data: base64(result.data), gasUsed: integer(result.gas_used) };
  }
}

function valueAt(height: bigint, response: Json): Uint8Array {
  if (integer(response.height) !== height) throw new Error(`it answered for height ${integer(response.height)}, not ${height}`);
  return base64(response.value);
}
