import { equal, fromUtf8, noBytes, toHex, utf8 } from "../bytes.js";
import { type Cell, maxCellBytes } from "../cell.js";
import type { LightBlock } from "../gen/tendermint/types/types.js";
import type { StreamHead } from "../gen/vstream/v1/cell.js";
import { QueryHeadsRequest, QueryHeadsResponse, QueryStreamsRequest, QueryStreamsResponse } from "../gen/vstream/v1/query.js";
import { journalId, logKey, storeName, streamKey } from "../id.js";
import { type Added, addedBy } from "../journal/flush.js";
import { journalRoot, type Leaf } from "../journal/leaves.js";
import type { Names } from "../journal/tree.js";
import { ignore, type Scope } from "../scope.js";
import type { Address } from "./address.js";
import { array, base64, hex, integer, type Json, object, signedHeader, string, validatorSet } from "./json.js";
import { Declined, means } from "./meaning.js";
import { Portion } from "./portion.js";
import { Prefetch } from "./prefetch.js";
import { type Call, type Result, Rpc, width } from "./rpc.js";
import { type Change, decodeCell, type Feed, type KnownValidators, type Link, maxValidators, Missing, NotYet, type Proof, type Report, type Source } from "./source.js";
import type { TransportOptions } from "./transport.js";

// The limits on replies leave room for base64. A proof holds the cell once more, and a proof
// of absence holds two neighbours.
const smallReply = 64 << 10;
const cellReply = Math.ceil((maxCellBytes * 4) / 3) + smallReply;
const proofReply = 2 * cellReply;
const largeReply = 8 << 20;
const eventsReply = 64 << 20;

const headsPerQuery = 1000;
const validatorsPerPage = 100;
/** How many heights each round of a bisection tries: one batch. */
const searchWidth = 10n;
/** Bounds the listing that stands in for a block's results. */
const maxListed = 1_000_000;
/** A node may announce a height before it has stored the results of so many blocks. */
const resultsLag = 100n;

const info: Call = { method: "abci_info" };

/** An unmodified CometBFT node. */
export class NodeSource implements Source {
  protected readonly rpc: Rpc;
  private readonly headsPortion = new Portion(headsPerQuery);
  private readonly listPortion = new Portion(headsPerQuery);

  constructor(
    readonly address: Address,
    options: TransportOptions,
  ) {
    this.rpc = new Rpc(address, options);
  }

  async chainId(scope: Scope): Promise<string> {
    return string(object((await this.rpc.call(scope, { method: "status" }, smallReply)).node_info).network);
  }

  /** The node has this height's header, results and state, which is not so of the height in its status. */
  private async height(scope: Scope): Promise<bigint> {
    return (this.rpc.balancer.height = heightIn(await this.rpc.call(scope, info, smallReply)));
  }

  async heads(scope: Scope, ids: string[]): Promise<Report> {
    const changes = new Map<string, Change>();
    try {
      const at = await this.queryHeads(scope, ids, changes);
      if (at !== undefined) return { height: (this.rpc.balancer.height = at), changes };
    } catch (error) {
      // The store answers where the module does not: from a restart until the next block, or under a low gas limit.
      if (!(error instanceof Missing || error instanceof Declined) || means(error, "busy")) throw error;
    }
    const height = await this.height(scope);
    const answers = await this.rpc.callEach(scope, height < 1n ? [] : ids.map((id) => storeQuery(id, height)), cellReply);
    for (const [i, id] of ids.entries()) {
      const cell = cellIn(id, answers[i]);
      if (cell) changes.set(id, cell);
    }
    return { height, changes };
  }

  /** Adds the module's word on some streams to `changes`, and returns the height that it read: by default the newest. */
  private async queryHeads(scope: Scope, ids: string[], changes: Report["changes"], at?: bigint): Promise<bigint | undefined> {
    for (let start = 0; start < ids.length; ) {
      await this.headsPortion.page(ids.length - start, async (size) => {
        const request = QueryHeadsRequest.encode({ ids: ids.slice(start, start + size) }).finish();
        const { height, streams } = QueryHeadsResponse.decode(base64((await this.rpc.call(scope, moduleQuery("Heads", at, request), largeReply)).value));
        for (const head of streams) changes.set(head.id, head);
        [at, start] = [height, start + size];
      });
    }
    return at;
  }

  /** A block's events would tell of every stream, so it hears only of headers, and then asks about the wanted streams. */
  watch(scope: Scope, wanted: () => string[], each: (report: Report) => void): Promise<void> {
    let [asking, due, heard] = [false, false, 0n];
    const report = async (ids: string[]) => {
      const { height, changes } = await this.heads(scope, ids);
      // After a skipped block, a change that cannot be proved yet may hide one that can.
      const provable = new Map<string, Change>();
      if (height > heard + 1n) await this.queryHeads(scope, ids, provable, height - 1n).catch(ignore);
      for (const some of [provable, changes]) each({ height: (heard = height), changes: some });
    };
    const ask = async () => {
      for (asking = true; due; ) {
        due = false;
        await report(wanted()).catch(ignore); // a poll makes up for a failure
      }
      asking = false;
    };
    return this.rpc.subscribe(scope, "tm.event='NewBlockHeader'", ({ header }) => {
      if (!header) return; // the first message only confirms
      each({ height: integer(object(header).height), changes: new Map() });
      due = true;
      if (!asking) void ask();
    });
  }

  async lightBlock(scope: Scope, height: bigint, known?: KnownValidators): Promise<LightBlock> {
    const signed = signedHeader((await this.rpc.call(scope, { method: "commit", height }, largeReply)).signed_header);
    if (known && equal(known.hash, signed.header?.validatorsHash ?? noBytes)) return { signedHeader: signed, validatorSet: known.message };

    const validators: unknown[] = [];
    for (let page = 1, more = true; more; page++) {
      const params = { page: String(page), per_page: String(validatorsPerPage) };
      const result = await this.rpc.call(scope, { method: "validators", height, params }, 8 * smallReply);
      const part = array(result.validators).slice(0, validatorsPerPage);
      validators.push(...part);
      more = part.length === validatorsPerPage && validators.length < Math.min(Number(integer(result.total)), maxValidators);
    }
    return { signedHeader: signed, validatorSet: validatorSet(validators) };
  }

  prove(scope: Scope, height: bigint, ids: string[]): Promise<Proof[]> {
    return this.proveKeys(scope, height, ids.map(streamKey));
  }

  async proveLog(scope: Scope, height: bigint): Promise<Proof> {
    return (await this.proveKeys(scope, height, [logKey]))[0] as Proof;
  }

  private async proveKeys(scope: Scope, height: bigint, keys: Uint8Array[]): Promise<Proof[]> {
    const answers = await this.rpc.callEach(scope, keys.map((key) => keyQuery(key, height, true)), proofReply);
    return answers.map((answer) => {
      if (answer instanceof Missing) throw new Missing(`no state of the vstream module at height ${height}; ${answer.message}`);
      const ops = array(object(answer.proofOps).ops).map(object);
      return { value: base64(answer.value), ops: ops.map((op) => ({ type: string(op.type), key: base64(op.key), data: base64(op.data) })) };
    });
  }

  async *older(scope: Scope, link: Link, after: bigint, readAhead: number): AsyncGenerator<Cell[], void> {
    const plan = new Prefetch(await this.find(scope, link), after, readAhead);
    for (let run = [plan.last]; run.length > 0; ) {
      yield run;
      if (plan.last.first - 1n <= after || plan.last.prior?.stream !== link.stream || plan.last.height === 1n) return;
      const heights = plan.heights(width);
      run = plan.add(heights, await this.cellsAt(scope, link.stream, heights));
    }
  }

  /**
   * Asks first just below the next cell, since that version is the last to be pruned. A fork's
   * parent may have moved on by then, and an imported cell's heights mean nothing on this chain.
   */
  private async find(scope: Scope, { stream, sequence, height, nextHeight, dueBy }: Link): Promise<Cell> {
    const likely = [...new Set([nextHeight - 1n, height])].filter((each) => each > 0n);
    for (const each of likely) {
      const [cell] = await this.cellsAt(scope, stream, [each]);
      if (cell?.holds(sequence)) return cell;
    }
    const end = await this.bisect(scope, stream, sequence);
    if (end.cell) return end.cell;
    const probes = [end.height, ...likely].filter((each) => each > 0n);
    // If the stream had reached the sequence where the search ended, then a pruned node misled the search.
    const lacks = (answer: Result, i: number) => {
      const cell = cellIn(stream, answer);
      return !cell || cell.sequence < sequence || (probes[i] !== end.height && !cell.holds(sequence));
    };
    throw await this.denial(scope, `it has no version with sequence ${sequence} of ${stream}`, dueBy, probes.map((each) => storeQuery(stream, each)), lacks);
  }

  async locate(scope: Scope, id: string, sequence: bigint): Promise<bigint> {
    const { height, cell } = await this.bisect(scope, id, sequence);
    if (!cell) throw new Missing(`it has no version with sequence ${sequence} of ${id}`);
    return height;
  }

  /**
   * Returns the cell that holds a sequence, or else the highest height that is pruned or has not
   * reached it. Sequences only rise with height, and pruning takes the lowest heights first.
   */
  private async bisect(scope: Scope, id: string, sequence: bigint): Promise<{ height: bigint; cell?: Cell }> {
    let low = 0n;
    for (let high = await this.height(scope); low < high; ) {
      const heights: bigint[] = [];
      for (let height = high, step = (high - low - 1n) / searchWidth + 1n; height > low; height -= step) heights.push(height);
      const cells = await this.cellsAt(scope, id, heights);
      for (const [i, height] of heights.entries()) {
        const cell = cells[i];
        if (cell?.holds(sequence)) return { height, cell };
        if (!cell || cell.sequence < sequence) {
          low = height;
          break;
        }
        high = height - 1n;
      }
    }
    return { height: low };
  }

  /**
   * Returns the denial of some calls, which counts only from a node that has reached `dueBy`: its words
   * are the same for a height that is yet to come. Its height is asked in the same batch, so as to be the same node's.
   */
  private async denial(scope: Scope, reason: string, dueBy: bigint, calls: Call[], lacks: (answer: Result, i: number) => boolean): Promise<Missing> {
    const { balancer } = this.rpc;
    const behind = (height: bigint) => new NotYet(`it is at height ${height}`);
    if (balancer.height < dueBy && (await this.height(scope)) < dueBy) return behind(balancer.height);
    return balancer.denial(reason, async () => {
      const [own, ...answers] = await this.rpc.callOnce(scope, [info, ...calls], largeReply);
      if (!answers.every(lacks)) return false;
      if (heightIn(own) < dueBy) throw behind(heightIn(own));
      return true;
    });
  }

  /** Makes calls about a height, all of which must be answered. */
  private async require(scope: Scope, height: bigint, calls: Call[], limitEach: number): Promise<Json[]> {
    const answers = await this.rpc.callEach(scope, calls, limitEach);
    const denied = answers.find((answer) => answer instanceof Missing);
    if (!denied) return answers as Json[];
    throw await this.denial(scope, denied.message, height + 1n, [calls[answers.indexOf(denied)] as Call], (answer) => answer instanceof Missing);
  }

  list(scope: Scope, prefix: string, page: string, limit: number, height?: bigint): Promise<{ heads: StreamHead[]; next: string }> {
    return this.listPortion.page(limit, async (size) => {
      const pagination = { key: utf8(page), offset: 0n, limit: BigInt(size), countTotal: false, reverse: false };
      const call = moduleQuery("Streams", height, QueryStreamsRequest.encode({ prefix, pagination }).finish());
      const [answer] = await this.require(scope, height ?? 0n, [call], largeReply);
      const reply = QueryStreamsResponse.decode(base64(answer?.value));
      return { heads: reply.streams, next: fromUtf8(reply.pagination?.nextKey ?? noBytes) ?? "" };
    });
  }

  /** Takes the values from the state at the entry's height. */
  feed(scope: Scope, names: Names): Feed {
    return async (entry) => {
      const leaves = await this.leaves(scope, entry);
      const named = leaves.filter((leaf) => names.include(leaf.id));
      const answers = await this.require(scope, entry.height, named.map((leaf) => storeQuery(leaf.id, entry.height)), cellReply);
      const added = new Map<string, Added>();
      for (const [i, leaf] of named.entries()) {
        const cell = cellIn(leaf.id, answers[i]);
        if (!cell) throw new Error(`it sent no cell of ${leaf.id} at height ${entry.height}`);
        const part = addedBy(leaf, cell);
        if (part) added.set(leaf.id, part);
      }
      return { leaves, added };
    };
  }

  /** Takes a journal entry's leaves from the block's events, which is quickest, or else from a listing. The entry's root decides. */
  private async leaves(scope: Scope, { sequence, height, value }: Parameters<Feed>[0]): Promise<Leaf[]> {
    const call = { method: "block_results", height };
    const leavesIn = (results: Json) => cellEvents(results.finalize_block_events).filter((event) => event.journalSequence === sequence);
    const match = (leaves: Leaf[]) => equal(journalRoot(leaves), value);
    let failure: unknown;
    try {
      const leaves = leavesIn(await this.rpc.call(scope, call, eventsReply));
      if (match(leaves)) return leaves;
    } catch (error) {
      if (!(error instanceof Missing) && !means(error, "refused", "too-large")) throw error;
      failure = error;
    }

    // A listing cannot tell apart the flushes of a block that has several.
    const listed = await this.listLeaves(scope, height);
    if (match(listed)) return listed;
    if (means(failure, "too-large")) throw failure;
    const reason = `neither its results of block ${height} nor its listing there gives journal entry ${sequence}`;
    if (means(failure, "refused")) throw new Missing(reason);
    const late = failure instanceof Missing && failure.message.includes("could not find results");
    throw await this.denial(scope, reason, height + (late ? resultsLag : 1n), [call], (results) => results instanceof Missing || !match(leavesIn(results)));
  }

  /** Returns a leaf for each stream whose cell was written at a height. */
  private async listLeaves(scope: Scope, at: bigint): Promise<Leaf[]> {
    const leaves: Leaf[] = [];
    for (let page = "", count = 0; count < maxListed; ) {
      const { heads, next } = await this.list(scope, "", page, headsPerQuery, at);
      for (const { id, height, imported, prior, digest } of heads) {
        if (height === at && !imported && id !== journalId) leaves.push({ id, firstSequence: (prior?.sequence ?? 0n) + 1n, digest });
      }
      if (!next || heads.length === 0) return leaves;
      [page, count] = [next, count + heads.length];
    }
    throw new Error(`it lists more than ${maxListed} streams`);
  }

  /** No cell may also mean that the height is pruned or not yet reached. */
  private async cellsAt(scope: Scope, id: string, heights: bigint[]): Promise<(Cell | undefined)[]> {
    const answers = await this.rpc.callEach(scope, heights.map((height) => storeQuery(id, height)), cellReply);
    return answers.map((answer) => cellIn(id, answer));
  }
}

/** The height must be positive: a node takes 0 to mean its latest. */
export function keyQuery(key: Uint8Array, height: bigint, prove: boolean): Call {
  return { method: "abci_query", height, params: { path: `/store/${storeName}/key`, data: toHex(key), prove } };
}

const storeQuery = (id: string, height: bigint) => keyQuery(streamKey(id), height, false);

export function moduleQuery(method: string, height: bigint | undefined, request: Uint8Array): Call {
  return { method: "abci_query", height, params: { path: `/vstream.v1.Query/${method}`, data: toHex(request) } };
}

function cellIn(id: string, answer: Result | undefined): Cell | undefined {
  return answer instanceof Missing ? undefined : decodeCell(id, base64(answer?.value));
}

function heightIn(result: Result | undefined): bigint {
  return integer(object(object(result).response).last_block_height);
}

/** What a node says a flush added to a stream. Nothing vouches for it. */
interface CellEvent extends Leaf {
  journalSequence: bigint;
}

function cellEvents(events: unknown): CellEvent[] {
  return array(events)
    .map(object)
    .filter((event) => event.type === "vstream_cell")
    .map((event) => {
      const fields = new Map(array(event.attributes).map(object).map(({ key, value }) => [key, value]));
      return {
        id: string(fields.get("stream")),
        firstSequence: integer(fields.get("first_sequence")),
        digest: hex(fields.get("digest")),
        journalSequence: integer(fields.get("journal_sequence")),
      };
    });
}
