import { fromUtf8, noBytes, utf8 } from "../bytes.js";
import type { Cell } from "../cell.js";
import { type LightBlock, SignedHeader } from "../gen/tendermint/types/types.js";
import { ValidatorSet } from "../gen/tendermint/types/validator.js";
import * as api from "../gen/vstream/server/v1/archive.js";
import type { StreamHead } from "../gen/vstream/v1/cell.js";
import { journalId } from "../id.js";
import { type Added, addedBy } from "../journal/flush.js";
import type { Names } from "../journal/tree.js";
import type { Codec } from "../protobuf.js";
import type { Scope } from "../scope.js";
import type { Address } from "./address.js";
import { Balancer } from "./balancer.js";
import { means } from "./meaning.js";
import { Portion } from "./portion.js";
import { NotUnderstood, pushedFeed, refusal, TooFarBack } from "./server-feed.js";
import { checkCell, type Feed, type KnownValidators, type Link, linkBefore, Missing, NotYet, type Proof, type Report, type Source, Unable } from "./source.js";
import { quietLimit, Transport, type TransportOptions } from "./transport.js";

// A browser opens six HTTP/1.1 connections to a host. These and the watch must fit.
const requestSlots = 3;
const maxPushedFeeds = 2;

/** How many journal entries are fetched before a server that would not push them is asked to again. */
const fetchedRun = 1000n;

const replyLimit = 8 << 20;
const blocksLimit = 64 << 20;
const headsPerCall = 1000;
const proofsPerCall = 100;
const blocksPerCall = 1000;
// Pages of history start small, for readers that stop early.
const firstPageBytes = 32 << 10;
const largestPageBytes = 1 << 20;

interface Method<Request, Response> {
  path: string;
  request: Codec<Request>;
  response: Codec<Response>;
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
  path: { path: "/v1/path", request: api.PathRequest, response: api.PathResponse },
  ancestry: { path: "/v1/ancestry", request: api.AncestryRequest, response: api.AncestryResponse },
};

/** A stream server, over its HTTP port. */
export class ServerSource implements Source {
  private readonly transport: Transport;
  private readonly balancer = new Balancer();
  private readonly portions = {
    heads: new Portion(headsPerCall),
    streams: new Portion(headsPerCall),
    proofs: new Portion(proofsPerCall),
    history: new Portion(largestPageBytes),
    blocks: new Portion(blocksPerCall),
  };
  private readonly pushedFeeds = new Set<Names>();
  /** Something in between does not pass a GET on as it should. */
  private postOnly = false;

  constructor(
    readonly address: Address,
    options: TransportOptions,
  ) {
    this.transport = new Transport(address, options, requestSlots);
  }

  async chainId(scope: Scope): Promise<string> {
    return (await this.call(scope, methods.status, {})).chainId;
  }

  async heads(scope: Scope, ids: string[], fresh: boolean): Promise<Report> {
    const report: Report = { height: 0n, changes: new Map() };
    let start = 0;
    do {
      await this.portions.heads.page(ids.length - start, async (size) => {
        const { height, heads } = await this.call(scope, methods.heads, { ids: ids.slice(start, start + size), fresh });
        for (const head of heads) report.changes.set(head.stream, head);
        if (height > report.height) this.balancer.height = report.height = height;
        start += size;
      });
    } while (start < ids.length);
    return report;
  }

  async watch(scope: Scope, wanted: () => string[], each: (report: Report) => void): Promise<void> {
    for (let after = 0n, again = false; ; ) {
      const ids = new Set(wanted());
      const all = ids.size > headsPerCall;
      const { height, changes } = await this.call(scope, methods.watch, { after, ids: all ? "" : [...ids].join(",") });
      // Each stream's earliest change, and then its latest, which may not be provable yet.
      for (const ordered of [[...changes].reverse(), changes]) each({ height, changes: new Map(ordered.map((change) => [change.stream, change])) });
      // The answer says nothing of a stream that came to be wanted while the request was held.
      if ((again = !again && !all && wanted().some((id) => !ids.has(id)))) continue;
      if (height <= after) await scope.sleep(250); // one that answers at once with no news must not make this spin
      after = height;
    }
  }

  async lightBlock(scope: Scope, height: bigint, known?: KnownValidators): Promise<LightBlock> {
    const { signedHeader, validatorSet } = await this.call(scope, methods.lightBlock, { height, knownValidators: known?.hash ?? noBytes });
    return { signedHeader: SignedHeader.decode(signedHeader), validatorSet: validatorSet.length > 0 ? ValidatorSet.decode(validatorSet) : known?.message };
  }

  prove(scope: Scope, height: bigint, all: string[], anyKeys = false): Promise<Proof[]> {
    return this.portions.proofs.all(all, async (ids) => {
      const { proofs } = await this.call(scope, methods.proofs, anyKeys ? { height, keys: ids } : { height, ids }).catch((error: unknown) => {
        throw anyKeys && error instanceof NotUnderstood ? new Unable("its release cannot prove a list; upgrade it, or add a node") : error;
      });
      if (proofs.length === 0 || proofs.length > ids.length) throw new Error(`it sent ${proofs.length} proofs for ${ids.length} streams`);
      return proofs;
    });
  }

  async proveLog(scope: Scope, height: bigint): Promise<Proof> {
    // A server of the first release wants an ID, and sends no log.
    return (await this.call(scope, methods.proofs, { height, ids: [journalId], log: true })).log ?? lacks("no proof of the log");
  }

  /** Returns the unchecked path of an entry, or of the stream's nearest later one that has a path. */
  async path(scope: Scope, stream: string, sequence: bigint, logSize: bigint): Promise<api.EntryPath> {
    return (await this.call(scope, methods.path, { stream, sequence, logSize })).path ?? lacks(`no path for sequence ${sequence} of ${stream}, or any later`);
  }

  /** Returns the unchecked branches from a stream toward the ancestor that published a sequence. */
  async ancestry(scope: Scope, stream: string, sequence: bigint, logSize: bigint): Promise<api.Branch[]> {
    return (await this.call(scope, methods.ancestry, { stream, sequence, logSize })).branches;
  }

  /** Returns the cells of {@link page} by a request that a cache can answer, or none if `page` has to be asked instead. */
  async cachedPage(scope: Scope, stream: string, sequence: bigint, until: bigint, bytes: number): Promise<Cell[]> {
    const { path, response } = methods.history;
    const read = (body: Uint8Array, status: number) => {
      try {
        if (isMessage(body, status)) return response.decode(body).cells.map((cell) => checkCell(stream, cell));
      } catch {
        return []; // the cache may be at fault
      }
      const error = refusal(this.transport, `GET ${path}`, body, status);
      if (status >= 500 || means(error, "busy")) throw error;
      this.postOnly ||= !(error instanceof Missing);
      return [];
    };
    const body = () => `stream=${stream}&forward=true&sequence=${sequence}&until=${until}&max_bytes=${bytes}`;
    return this.postOnly ? [] : this.transport.post(scope, { path, type: "application/x-protobuf", body, limit: replyLimit, read });
  }

  /** Returns about so many bytes of cells, from the one that holds `sequence` toward `until`, and the unchecked path of their last entry. */
  async page(scope: Scope, stream: string, sequence: bigint, until: bigint, bytes: number, logSize: bigint): Promise<{ cells: Cell[]; path: api.EntryPath }> {
    const { cells, path } = await this.portions.history.page(bytes, (maxBytes) =>
      this.call(scope, methods.history, { stream, sequence, forward: true, until, maxBytes, logSize }),
    );
    return { path: path ?? lacks(`no page with a path from sequence ${sequence} of ${stream}`), cells: cells.map((cell) => checkCell(stream, cell)) };
  }

  async *older(scope: Scope, link: Link, after: bigint, readAhead: number): AsyncGenerator<Cell[], void> {
    const { stream } = link;
    for (let pageBytes = firstPageBytes; link.sequence > after; pageBytes *= 8) {
      const { sequence, height, dueBy } = link;
      const behind = (status: api.StatusResponse) => status.height < dueBy || (status.archiveHeight < height && height <= status.height);
      const page = await this.portions.history.page(Math.max(1, Math.floor(Math.min(pageBytes, readAhead))), (maxBytes) =>
        this.require(scope, methods.history, { stream, sequence, until: after + 1n, maxBytes }, behind),
      );
      const cells = page.cells.map((cell) => checkCell(stream, cell));
      yield cells;
      const oldest = cells.at(-1);
      if (oldest?.prior?.stream !== stream) return;
      link = linkBefore(oldest);
    }
  }

  async locate(scope: Scope, stream: string, sequence: bigint): Promise<bigint> {
    const { cells } = await this.call(scope, methods.history, { stream, sequence, limit: 1 });
    return cells[0]?.height ?? 0n;
  }

  async list(scope: Scope, prefix: string, page: string, limit: number): Promise<{ heads: StreamHead[]; next: string }> {
    const { streams, next } = await this.portions.streams.page(limit, (size) => this.call(scope, methods.streams, { prefix, page: utf8(page), limit: size }));
    return { heads: streams, next: fromUtf8(next) ?? "" };
  }

  /** Whether the feed of these names is pushed, or would be if it were opened now. */
  pushes(names: Names): boolean {
    return this.pushedFeeds.has(names) || this.pushedFeeds.size < maxPushedFeeds;
  }

  /**
   * The first feeds are pushed, and carry only the named streams. Further ones fetch whole
   * blocks, which holds no connection, and so does one that the server will not or cannot push.
   */
  feed(scope: Scope, names: Names): Feed {
    const fetched = this.fetchedFeed(scope, names);
    if (!this.pushes(names)) return fetched;
    this.pushedFeeds.add(names);
    scope.onEnd(() => this.pushedFeeds.delete(names));
    const pushed = pushedFeed(scope, this.transport, names);
    let fetchThrough = 0n;
    return async (entry) => {
      try {
        if (entry.sequence > fetchThrough) return await pushed(entry);
      } catch (error) {
        // One connection's gap may be only that server's, of several behind a balancer.
        if (error instanceof TooFarBack || means(error, "refused", "too-large")) fetchThrough = entry.sequence + fetchedRun;
        else if (!(error instanceof Missing)) throw error;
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
        const behind = (status: api.StatusResponse) => status.journalSequence < sequence;
        ({ blocks } = await this.portions.blocks.page(blocksPerCall, (limit) => this.require(scope, methods.blocks, { after: sequence - 1n, limit }, behind)));
      }
      const block = find();
      if (!block) throw new Error(`its blocks leave out journal entry ${sequence}`);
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

  /** Makes a call to the archive, and tells one that is `behind` from one with a gap. */
  private async require<Request extends object, Response>(
    scope: Scope,
    method: Method<Request, Response>,
    message: NoInfer<Partial<Request>>,
    behind: (status: api.StatusResponse) => boolean,
  ): Promise<Response> {
    try {
      return await this.call(scope, method, message);
    } catch (error) {
      if (!(error instanceof Missing)) throw error;
      const checkCaughtUp = async () => {
        const status = await this.call(scope, methods.status, {});
        if (behind(status)) throw new NotYet(`its archive is at height ${status.archiveHeight}`);
      };
      await checkCaughtUp();
      let asked = 0;
      throw this.balancer.denial(error.message, async () => {
        if (++asked % 5 === 0) await checkCaughtUp(); // another server behind the address may be the one that lags
        return (await this.callOnce(scope, method, message)) instanceof Missing;
      });
    }
  }

  private async call<Request extends object, Response>(scope: Scope, method: Method<Request, Response>, message: NoInfer<Partial<Request>>): Promise<Response> {
    const [answer] = await this.balancer.insist([message], async () => [await this.callOnce(scope, method, message)]);
    if (answer instanceof Missing) throw answer;
    return answer as Response;
  }

  private callOnce<Request, Response>(scope: Scope, { path, request, response }: Method<Request, Response>, message: Partial<Request>): Promise<Response | Missing> {
    const read = (body: Uint8Array, status: number) => {
      try {
        if (isMessage(body, status)) return response.decode(body);
      } catch {
        // The refusal below shows what came instead.
      }
      const error = refusal(this.transport, path, body, status);
      // The first release has no such routes, and a provider may not pass them on.
      const forPaths = path === methods.path.path || path === methods.ancestry.path;
      if (forPaths && (status === 404 || status === 405 || means(error, "refused"))) return new Missing("it serves no paths");
      if (error instanceof Missing) return error;
      throw error;
    };
    const limit = path === methods.blocks.path ? blocksLimit : replyLimit;
    const exchange = { path, type: "application/x-protobuf", body: () => request.encode(message).finish(), limit, read };
    return path === methods.watch.path ? this.transport.exchange(scope, exchange, quietLimit) : this.transport.post(scope, exchange);
  }
}

/** A provider may send its own error under status 200. None of our messages starts with a brace. */
const isMessage = (body: Uint8Array, status: number) => status === 200 && body[0] !== 0x7b;

function lacks(what: string): never {
  throw new Missing(`it has ${what}`);
}
