import { equal, fromUtf8, noBytes, toHex, utf8 } from "../bytes.js";
import { describe } from "../errors.js";
import type { LightBlock } from "../gen/tendermint/types/types.js";
import type { StreamHead } from "../gen/vstream/v1/cell.js";
import { QueryHeadsRequest, QueryHeadsResponse, QueryStreamsRequest, QueryStreamsResponse } from "../gen/vstream/v1/query.js";
import { journalId, storeName, streamKey } from "../id.js";
import type { Scope } from "../scope.js";
import { type Cell, maxCellBytes } from "../cell.js";
import type { Leaf } from "../journal/leaves.js";
import { type Added, addedBy } from "../journal/flush.js";
import { array, base64, hex, integer, type Json, object, signedHeader, string, validatorSet } from "./json.js";
import { Prefetch } from "./prefetch.js";
import { Rpc, width } from "./rpc.js";
import { type Change, decodeCell, type Feed, type KnownValidators, type Link, maxValidators, Missing, type Names, NotYet, type Proof, type Report, type Source } from "./source.js";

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

/** An unmodified CometBFT node. */
export class NodeSource implements Source {
  readonly name: string;
  private readonly rpc: Rpc;

  constructor(address: string, timeout: number) {
    this.rpc = new Rpc(address, timeout);
    this.name = this.rpc.http.name;
  }

  async chainId(scope: Scope): Promise<string> {
    return string(object((await this.rpc.call(scope, "status", {}, smallReply)).node_info).network);
  }

  /** The node has this height's header, results and state, which is not so of the height in its status. */
  private async height(scope: Scope): Promise<bigint> {
    return integer(object((await this.rpc.call(scope, "abci_info", {}, smallReply)).response).last_block_height);
  }

  async heads(scope: Scope, ids: string[]): Promise<Report> {
    const report: Report = { height: 0n, changes: new Map() };
    try {
      for (let start = 0; start < ids.length; start += headsPerQuery) {
        const request = QueryHeadsRequest.encode({ ids: ids.slice(start, start + headsPerQuery) }).finish();
        const { height, streams } = QueryHeadsResponse.decode(await this.queryModule(scope, "Heads", report.height, request));
        report.height = height;
        for (const head of streams) report.changes.set(head.id, head);
      }
      if (ids.length > 0) return report;
    } catch (error) {
      if (!(error instanceof Missing)) throw error; // the module refuses queries from a restart until the next block
    }
    const height = await this.height(scope);
    const answers = await this.queryStore(scope, height < 1n ? [] : ids.map((id) => [id, height]), false);
    const changes = new Map<string, Change>();
    for (const [i, id] of ids.entries()) {
      const cell = decodeCell(id, base64(answers[i]?.value));
      if (cell) changes.set(id, cell);
    }
    return { height, changes };
  }

  watch(scope: Scope, each: (report: Report) => void): Promise<void> {
    return this.rpc.subscribe(scope, "tm.event='NewBlockEvents'", (block) => {
      const height = integer(block.height);
      const changes = new Map<string, Change>();
      for (const event of cellEvents(block.events)) {
        changes.set(event.id, { height, sequence: event.sequence });
        changes.set(journalId, { height, sequence: event.journalSequence });
      }
      if (height > 0n) each({ height, changes }); // the first message only confirms
    });
  }

  async lightBlock(scope: Scope, at: bigint, known?: KnownValidators): Promise<LightBlock> {
    const height = String(at);
    const signed = signedHeader((await this.rpc.call(scope, "commit", { height }, largeReply)).signed_header);
    if (known && equal(known.hash, signed.header?.validatorsHash ?? noBytes)) return { signedHeader: signed, validatorSet: known.message };

    const validators: unknown[] = [];
    for (let page = 1, more = true; more; page++) {
      const result = await this.rpc.call(scope, "validators", { height, page: String(page), per_page: String(validatorsPerPage) }, 8 * smallReply);
      const part = array(result.validators).slice(0, validatorsPerPage);
      validators.push(...part);
      more = part.length === validatorsPerPage && validators.length < Math.min(Number(integer(result.total)), maxValidators);
    }
    return { signedHeader: signed, validatorSet: validatorSet(validators) };
  }

  async prove(scope: Scope, height: bigint, ids: string[]): Promise<Proof[]> {
    const answers = await this.queryStore(scope, ids.map((id) => [id, height]), true);
    return answers.map((answer) => {
      if (answer.code) throw new Missing(describe(`no state of the vstream module at height ${height}: ${string(answer.log)}`));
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
  private async find(scope: Scope, link: Link): Promise<Cell> {
    // Asking again is cheap beside a bisection, and a load balancer may pick a node that keeps more.
    for (const height of [link.nextHeight - 1n, link.height, link.nextHeight - 1n]) {
      const [cell] = height < 1n ? [] : await this.cellsAt(scope, link.stream, [height]);
      if (cell?.holds(link.sequence)) return cell;
    }
    return (await this.bisect(scope, link.stream, link.sequence)).cell;
  }

  async locate(scope: Scope, id: string, sequence: bigint): Promise<bigint> {
    return (await this.bisect(scope, id, sequence)).height;
  }

  /** Sequences only rise with height, and pruning takes the lowest heights first. */
  private async bisect(scope: Scope, id: string, sequence: bigint): Promise<{ height: bigint; cell: Cell }> {
    for (let low = 0n, high = await this.height(scope); low < high; ) {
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
    throw new Missing(`it has no version with sequence ${sequence} of ${id}`);
  }

  async list(scope: Scope, prefix: string, page: string, limit: number): Promise<{ heads: StreamHead[]; next: string }> {
    const pagination = { key: utf8(page), offset: 0n, limit: BigInt(limit), countTotal: false, reverse: false };
    const reply = QueryStreamsResponse.decode(await this.queryModule(scope, "Streams", 0n, QueryStreamsRequest.encode({ prefix, pagination }).finish()));
    return { heads: reply.streams, next: fromUtf8(reply.pagination?.nextKey ?? noBytes) ?? "" };
  }

  /** Takes the leaves from the block's events, and the values from the state at its height. */
  feed(scope: Scope, names: Names): Feed {
    let reached = 0n;
    return async ({ sequence, height }) => {
      if (reached < height && (reached = await this.height(scope)) < height) throw new NotYet(`it is at height ${reached}`);
      const results = await this.rpc.call(scope, "block_results", { height: String(height) }, eventsReply);
      const leaves = cellEvents(results.finalize_block_events).filter((event) => event.journalSequence === sequence);
      if (leaves.length === 0) throw new Missing(`its block ${height} does not have journal entry ${sequence}`);
      const named = leaves.filter((leaf) => names.include(leaf.id));
      const answers = await this.queryStore(scope, named.map((leaf) => [leaf.id, height]), false);
      const added = named.map((leaf, i): [string, Added] => {
        const part = addedBy(leaf, decodeCell(leaf.id, base64(answers[i]?.value)));
        if (!part) throw new Missing(`it does not have ${leaf.id} at height ${height}`);
        return [leaf.id, part];
      });
      return { leaves, added: new Map(added) };
    };
  }

  /** Without a proof, no cell may also mean that the height is pruned or not yet reached. */
  private async cellsAt(scope: Scope, id: string, heights: bigint[]): Promise<(Cell | undefined)[]> {
    const answers = await this.queryStore(scope, heights.map((height) => [id, height]), false);
    return answers.map((answer) => (answer.code ? undefined : decodeCell(id, base64(answer.value))));
  }

  /** Heights must be positive: a node takes 0 to mean its latest. */
  private async queryStore(scope: Scope, reads: [id: string, height: bigint][], prove: boolean): Promise<Json[]> {
    const params = reads.map(([id, height]) => ({ path: `/store/${storeName}/key`, data: toHex(streamKey(id)), height: String(height), prove }));
    const results = await this.rpc.callEach(scope, "abci_query", params, prove ? proofReply : cellReply);
    return results.map((result) => object(result.response));
  }

  private async queryModule(scope: Scope, method: string, height: bigint, request: Uint8Array): Promise<Uint8Array> {
    const params = { path: `/vstream.v1.Query/${method}`, data: toHex(request), height: String(height) };
    const answer = object((await this.rpc.call(scope, "abci_query", params, largeReply)).response);
    if (answer.code) throw new Missing(describe(`the node says: ${string(answer.log)}`));
    return base64(answer.value);
  }
}

/** What a node says a flush added to a stream. Nothing vouches for it. */
interface CellEvent extends Leaf {
  sequence: bigint;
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
        sequence: integer(fields.get("sequence")),
        journalSequence: integer(fields.get("journal_sequence")),
      };
    });
}
