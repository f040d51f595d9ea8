// A stream server's proved subscription, which comes as Server-Sent Events.
import { utf8 } from "../bytes.js";
import { describe } from "../errors.js";
import { max } from "../integers.js";
import type { Added, Flush } from "../journal/flush.js";
import type { Leaf } from "../journal/leaves.js";
import { maxTreeDepth, type Names, type TreeNode } from "../journal/tree.js";
import type { Scope } from "../scope.js";
import { array, base64, errorAnswer, hex, integer, type Json, object, parse, string } from "./json.js";
import { Declined } from "./meaning.js";
import { type Feed, Lie, Missing } from "./source.js";
import { chunksOf, readAll, type Transport } from "./transport.js";

/** Twice the most that a server sends. */
const maxEventLength = 2 << 20;
/** The leaves and values of one flush, far above what a block can hold. */
const maxFlushLength = 256 << 20;

interface ServerEvent {
  name: string;
  data: Json;
  length: number;
}

/** The server pushes only recent blocks. */
export class TooFarBack extends Error {}

/** The server takes a request for malformed, as one of the first release does where it has no such field. */
export class NotUnderstood extends Declined {}

const grpcInvalidArgument = 3;
const grpcOutOfRange = 11;

/** Returns the error for a reply that is not the one asked for. */
export function refusal(transport: Transport, path: string, body: Uint8Array, status: number): Error {
  const text = new TextDecoder().decode(body.subarray(0, 4096));
  const answer = errorAnswer(parse(text), status, text);
  const error = transport.errorFor(path, answer, "a stream server's");
  if (answer.from === "server" && answer.code === grpcInvalidArgument) return new NotUnderstood("failed", error.message);
  if (answer.from === "server") return answer.code === grpcOutOfRange ? new TooFarBack(error.message) : error;
  return error instanceof Missing ? new Error(error.message) : error;
}

/** Keeps one subscription open, and opens another whenever it fails or is asked for an entry out of turn. */
export function pushedFeed(parent: Scope, transport: Transport, names: Names): Feed {
  let open: Subscription | undefined;
  let partial = true;
  const feed: Feed = async (entry) => {
    const { sequence, height } = entry;
    if (open?.canReach(sequence)) {
      try {
        return await open.read(sequence, height);
      } catch (error) {
        // A connection that was idle may have died unnoticed, which says nothing of the server.
        if (error instanceof Lie || error instanceof Missing) throw error;
      }
    }
    open?.scope.end();
    open = new Subscription(parent.child(), transport, names, partial, sequence);
    return open.read(sequence, height).catch((error: unknown) => {
      if (!partial || !(error instanceof NotUnderstood)) throw error;
      partial = false;
      return feed(entry);
    });
  };
  return feed;
}

class Subscription {
  private readonly events: AsyncGenerator<ServerEvent, void>;
  /** The server has said that it lacks the entries from `next` through this one. */
  private missingThrough = 0n;

  constructor(
    readonly scope: Scope,
    private readonly transport: Transport,
    private readonly names: Names,
    /** Whether to ask for partial trees in place of whole lists. */
    private readonly partial: boolean,
    private next: bigint,
  ) {
    this.events = this.listen();
  }

  /** The entries in between are skipped: another source served them, or they have no leaves. */
  canReach(sequence: bigint): boolean {
    return !this.scope.ended && this.next <= sequence && sequence <= max(this.missingThrough, this.next) + 1n;
  }

  async read(sequence: bigint, height: bigint): Promise<Flush> {
    const wait = this.scope.child();
    try {
      const flush = await this.collect(wait, sequence, height);
      this.next = sequence + 1n;
      return flush;
    } catch (error) {
      if (sequence > this.missingThrough) this.scope.end();
      throw error;
    } finally {
      wait.end();
    }
  }

  private async take(wait: Scope): Promise<ServerEvent> {
    const { value } = await wait.race(this.events.next());
    if (!value) throw new Error("the server ended the subscription");
    if (value.name === "problem") throw new Error(describe(`the server says: ${string(value.data.message)}`));
    return value;
  }

  private async collect(wait: Scope, sequence: bigint, height: bigint): Promise<Flush> {
    const progress = wait.watchdog(this.transport.options.timeout);
    const leaves: Leaf[] = [];
    const tree: TreeNode[] = [];
    const added = new Map<string, Added>();
    // A node at depth d covers 1/2^d of the tree.
    let [leafCount, covered, cellsDue, size] = [Infinity, 0, 0, 0];
    const leafOf = ({ stream, first_sequence: first, digest }: Json): Leaf => {
      if (this.names.include(string(stream))) cellsDue++;
      return { id: string(stream), firstSequence: integer(first), digest: hex(digest) };
    };
    const listed = () => leaves.length >= leafCount || covered >= 1;
    while (!listed() || cellsDue > 0) {
      if (sequence <= this.missingThrough) throw new Missing(`it does not have journal entry ${sequence}`);
      const { name, data, length } = await this.take(wait);
      const [journal, cell] = [object(data.journal ?? data.tree), object(data.cell)];
      if (name === "gap") this.missingThrough = integer(data.last_journal_sequence);
      if ((name === "checkpoint" && integer(data.height) >= height) || integer(journal.sequence) > sequence) {
        throw new Lie(`its subscription leaves out part of journal entry ${sequence}, at height ${height}`);
      }
      if (name !== "proof" || (data.cell ? !listed() : integer(journal.sequence) !== sequence)) continue;

      if (data.cell) {
        added.set(string(cell.stream), { priorDigest: hex(cell.prior_digest), kind: string(cell.kind), values: array(cell.values).map(base64) });
        cellsDue--;
      } else if (data.journal) {
        leafCount = Number(integer(journal.leaf_count));
        for (const leaf of array(journal.leaves)) leaves.push(leafOf(object(leaf)));
      }
      for (const node of array(journal.nodes).map(object)) {
        const depth = Number(integer(node.depth));
        if (depth < 0 || depth > maxTreeDepth) throw new Lie(`its tree of journal entry ${sequence} has a node at depth ${depth}`);
        tree.push(node.leaf ? { depth, leaf: leafOf(object(node.leaf)) } : { depth, hash: hex(node.hash) });
        covered += 2 ** -depth;
      }
      if ((size += length) > maxFlushLength) throw new Error(`journal entry ${sequence} comes with more than ${maxFlushLength} bytes`);
      progress();
    }
    return { leaves, tree: tree.length > 0 ? tree : undefined, added };
  }

  private async *listen(): AsyncGenerator<ServerEvent, void> {
    const { scope, transport } = this;
    const request = `{"filters":${JSON.stringify(this.names.filters)},"from_journal_sequence":${this.next},"prove":true${this.partial ? ',"partial":true' : ""}}`;
    const path = "/v1/subscribe";
    await transport.pace.ready(scope);
    const response = await transport.open(scope, { path, type: "application/json", accept: "text/event-stream", body: () => utf8(request) });
    const isEvents = response.ok && response.headers.get("Content-Type")?.startsWith("text/event-stream");
    const other = isEvents ? undefined : await readAll(scope, response, 64 << 10);
    transport.paced(response, () => {
      if (other) throw refusal(transport, path, other, response.status);
    });

    const decoder = new TextDecoder();
    let [partial, name, data] = ["", "", ""];
    for await (const chunk of chunksOf(scope, response)) {
      const lines = decoder.decode(chunk, { stream: true }).split("\n");
      lines[0] = partial + (lines[0] ?? "");
      partial = lines.pop() ?? "";
      for (const line of lines) {
        if (line.startsWith("event:")) name = line.slice(6).trim();
        if (line.startsWith("data:")) data += line.slice(5);
        if (line !== "" && line !== "\r") continue;
        if (["checkpoint", "gap", "problem", "proof"].includes(name)) yield { name, data: object(JSON.parse(data)), length: data.length };
        name = data = "";
      }
      if (partial.length + data.length > maxEventLength) throw new Error(`an event is longer than the limit of ${maxEventLength} bytes`);
    }
  }
}
