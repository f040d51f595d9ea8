import { fromUtf8, noBytes, utf8 } from "../bytes.js";
import { type LightBlock, SignedHeader } from "../gen/tendermint/types/types.js";
import { ValidatorSet } from "../gen/tendermint/types/validator.js";
import * as api from "../gen/vstream/server/v1/archive.js";
import type { StreamHead } from "../gen/vstream/v1/cell.js";
import { max } from "../integers.js";
import type { Scope } from "../scope.js";
import type { Cell } from "../cell.js";
import { type Added, addedBy } from "../journal/flush.js";
import { Http, quietLimit } from "./http.js";
import { pushedFeed, refusal, TooFarBack } from "./server-feed.js";
import { checkCell, type Feed, type KnownValidators, type Link, Missing, type Names, NotYet, type Proof, type Report, type Source } from "./source.js";

// A browser opens six HTTP/1.1 connections to a host. These and the watch must fit.
const requestSlots = 3;
const maxPushedFeeds = 2;

/** How many journal entries are fetched before a server that would not push them is asked again. */
const fetchedRun = 1000n;

const replyLimit = 8 << 20;
const blocksLimit = 64 << 20;
const headsPerCall = 1000;
const proofsPerCall = 100;
// Pages of history start small, for readers that stop early.
const firstPageBytes = 32 << 10;
const largestPageBytes = 1 << 20;

interface Method<Request, Response> {
  path: string;
  request: { encode(message: Request): { finish(): Uint8Array } };
  response: { decode(input: Uint8Array): Response };
}

const methods = {
  status: { path: "/v1/status", request: api.StatusRequest, response: api.StatusResponse },
  heads: { path: "/v1/heads", request: api.HeadsRequest, response: api.HeadsResponse },
  watch: { path: "/v1/watch", request: api.WatchRequest, response: api.WatchResponse },
  streams: { path: "/v1/streams", request: api.StreamsRequest, response: api.StreamsResponse },
  proofs: { path: "/v1/proofs", request: api.ProofsRequest, response: api.ProofsResponse },
  lightBlock: { path: "/v1/light_block", request: api.LightBlockRequest, response: api.LightBlockResponse },
  history: { path: "/v1/history", request: api.HistoryRequest, response: api.HistoryResponse },
  blocks: { path: "/v1/blocks", request: api.BlocksRequest, response: api.BlocksResponse },
};

/** A stream server, over its HTTP port. */
export class ServerSource implements Source {
  readonly name: string;
  private readonly http: Http;
  private pushedFeeds = 0;

  constructor(address: string, timeout: number) {
    this.http = new Http(address, timeout, requestSlots);
    this.name = this.http.name;
  }

  async chainId(scope: Scope): Promise<string> {
    return (await this.call(scope, methods.status, {})).chainId;
  }

  async heads(scope: Scope, ids: string[], fresh: boolean): Promise<Report> {
    const report: Report = { height: 0n, changes: new Map() };
    for (let start = 0; start === 0 || start < ids.length; start += headsPerCall) {
      const { height, heads } = await this.call(scope, methods.heads, { ids: ids.slice(start, start + headsPerCall), fresh });
      report.height = max(report.height, height);
      for (const head of heads) report.changes.set(head.stream, head);
    }
    return report;
  }

  async watch(scope: Scope, each: (report: Report) => void): Promise<void> {
    for (let after = 0n; ; ) {
      const { height, changes } = await this.call(scope, methods.watch, { after });
      each({ height, changes: new Map(changes.map((change) => [change.stream, change])) });
      if (height <= after) await scope.sleep(250); // one that answers at once with no news must not make this spin
      after = height;
    }
  }

  async lightBlock(scope: Scope, height: bigint, known?: KnownValidators): Promise<LightBlock> {
    const { signedHeader, validatorSet } = await this.call(scope, methods.lightBlock, { height, knownValidators: known?.hash ?? noBytes });
    return { signedHeader: SignedHeader.decode(signedHeader), validatorSet: validatorSet.length > 0 ? ValidatorSet.decode(validatorSet) : known?.message };
  }

  async prove(scope: Scope, height: bigint, ids: string[]): Promise<Proof[]> {
    const all: Proof[] = [];
    while (all.length < ids.length) {
      const asked = ids.slice(all.length, all.length + proofsPerCall);
      const { proofs } = await this.call(scope, methods.proofs, { height, ids: asked });
      if (proofs.length === 0 || proofs.length > asked.length) throw new Error(`it sent ${proofs.length} proofs for ${asked.length} streams`);
      all.push(...proofs);
    }
    return all;
  }

  async *older(scope: Scope, { stream, sequence, height }: Link, after: bigint, readAhead: number): AsyncGenerator<Cell[], void> {
    for (let pageBytes = firstPageBytes; sequence > after; pageBytes *= 8) {
      const maxBytes = Math.max(1, Math.floor(Math.min(pageBytes, largestPageBytes, readAhead)));
      const page = await this.call(scope, methods.history, { stream, sequence, forward: false, until: after + 1n, limit: 0, maxBytes }).catch(
        this.unlessBehind(scope, (status) => status.archiveHeight < height && height <= status.height),
      );
      const cells = page.cells.map((cell) => checkCell(stream, cell));
      yield cells;
      const prior = cells.at(-1)?.prior;
      if (prior?.stream !== stream) return;
      ({ sequence, height } = prior);
    }
  }

  async locate(scope: Scope, stream: string, sequence: bigint): Promise<bigint> {
    const { cells } = await this.call(scope, methods.history, { stream, sequence, forward: false, until: 0n, limit: 1, maxBytes: 0 });
    return cells[0]?.height ?? 0n;
  }

  async list(scope: Scope, prefix: string, page: string, limit: number): Promise<{ heads: StreamHead[]; next: string }> {
    const { streams, next } = await this.call(scope, methods.streams, { prefix, page: utf8(page), limit });
    return { heads: streams, next: fromUtf8(next) ?? "" };
  }

  /**
   * The first feeds are pushed, and carry only the named streams. Further ones fetch whole
   * blocks, which holds no connection, and so does one that is too far behind to be pushed.
   */
  feed(scope: Scope, names: Names): Feed {
    const fetched = this.fetchedFeed(scope, names);
    if (this.pushedFeeds === maxPushedFeeds) return fetched;
    this.pushedFeeds++;
    scope.onEnd(() => this.pushedFeeds--);
    const pushed = pushedFeed(scope, this.http, names);
    let fetchThrough = 0n;
    return async (entry) => {
      try {
        if (entry.sequence > fetchThrough) return await pushed(entry);
      } catch (error) {
        if (!(error instanceof TooFarBack)) throw error;
        fetchThrough = entry.sequence + fetchedRun;
      }
      return fetched(entry);
    };
  }

  private fetchedFeed(scope: Scope, names: Names): Feed {
    let blocks: api.Block[] = [];
    return async ({ sequence }) => {
      const index = (block: api.Block) => Number(sequence - 1n - (block.journal?.prior?.sequence ?? 0n));
      const find = () => blocks.find((block) => block.flushes[index(block)]);
      if (!find()) {
        ({ blocks } = await this.call(scope, methods.blocks, { after: sequence - 1n, limit: 0 }).catch(
          this.unlessBehind(scope, (status) => status.journalSequence < sequence),
        ));
      }
      const block = find();
      if (!block) throw new Missing(`it does not have journal entry ${sequence}`);
      const leaves = (block.flushes[index(block)]?.leaves ?? []).map((leaf) => ({ ...leaf, id: leaf.stream }));
      const cells = new Map(block.cells.map(({ id, cell }) => [id, cell]));
      const added = new Map<string, Added>();
      for (const leaf of leaves) {
        const cell = names.include(leaf.id) && cells.get(leaf.id);
        const part = cell && addedBy(leaf, checkCell(leaf.id, cell));
        if (part) added.set(leaf.id, part);
      }
      return { leaves, added };
    };
  }

  /** Returns an error handler that tells an archive which is behind from one with a gap. */
  private unlessBehind(scope: Scope, behind: (status: api.StatusResponse) => boolean): (error: unknown) => Promise<never> {
    return async (error) => {
      const status = error instanceof Missing && (await this.call(scope, methods.status, {}));
      throw status && behind(status) ? new NotYet(`its archive is at height ${status.archiveHeight}`) : error;
    };
  }

  private async call<Request, Response>(scope: Scope, method: Method<Request, Response>, message: NoInfer<Request>): Promise<Response> {
    const { path } = method;
    const post = { path, type: "application/x-protobuf", body: method.request.encode(message).finish() };
    const { status, body } = await (path === methods.watch.path
      ? this.http.exchange(scope, post, replyLimit, quietLimit)
      : this.http.post(scope, post, path === methods.blocks.path ? blocksLimit : replyLimit));
    if (status !== 200) throw refusal(body, status);
    try {
      return method.response.decode(body);
    } catch (cause) {
      throw new Error(`the reply to ${path} is malformed; is this a stream server's HTTP address?`, { cause });
    }
  }
}
