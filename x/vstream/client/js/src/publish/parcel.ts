import type { Any } from "../gen/google/protobuf/any.js";
import type { Params } from "../gen/vstream/v1/params.js";
import { MsgFail, MsgFinish, MsgFork, MsgUpdateState } from "../gen/vstream/v1/tx.js";
import type { Group, Item, Stream } from "./writes.js";

/** Keeps a simulation, which travels as hex, within a node's default limit of 1 MB for a request. */
export const maxTransactionBytes = 450 << 10;
/** The part of a cell's limit that the chain sets aside for its head. */
const cellHeadBytes = 512;
/** Bounds what a message adds to its values and its stream's ID, inside a MsgExec too. */
const messageBytes = 160;

/** Adds up what groups need of a transaction and of each stream's cell. */
export class Load {
  bytes = 0;
  private readonly cells = new Map<Stream, { values: number; bytes: number }>();

  constructor(private readonly params: Params) {}

  /** Adds a group, and says which of the chain's limits the load has then passed, if any. */
  add(items: Item[]): string | undefined {
    const { maxValueBytes, maxCellValues, maxCellBytes } = this.params;
    for (const { stream, kind, value } of items) {
      if (value.length > maxValueBytes) return `a value for ${stream.name} has ${value.length} bytes, and the chain's limit is ${maxValueBytes}`;
      const encoded = value.length + (value.length < 1 << 7 ? 2 : value.length < 1 << 14 ? 3 : 4);
      const cell = this.cells.get(stream) ?? { values: 0, bytes: cellHeadBytes };
      this.bytes += encoded + (kind !== "update" || cell.values === 0 ? messageBytes + stream.id.length : 0);
      if (kind !== "update") continue; // a stream can always end
      this.cells.set(stream, cell);
      if (++cell.values > maxCellValues) return `${stream.name} would get more than the chain's limit of ${maxCellValues} values in a block`;
      if ((cell.bytes += encoded) > maxCellBytes) return `${stream.name} would get more than the chain's limit of ${maxCellBytes} bytes in a block`;
    }
    return this.bytes > maxTransactionBytes ? `the writes need ${this.bytes} bytes, and a transaction holds ${maxTransactionBytes}` : undefined;
  }
}

/** Returns as many of the first groups as fit, and at least one. A fork goes alone, since its sequence is not known beforehand. */
export function pack(queue: readonly Group[], params: Params, most: { groups: number; bytes: number }): Group[] {
  const load = new Load(params);
  const misfit = queue.findIndex(({ items }, i) => i >= most.groups || items[0]?.fork !== undefined || load.add(items) !== undefined || load.bytes > most.bytes);
  return queue.slice(0, misfit < 0 ? undefined : Math.max(misfit, 1));
}

/** What a parcel adds to one stream. */
export interface Part {
  stream: Stream;
  /** The sequence that the first item must get. A fork's is only the least. */
  first: bigint;
  items: Item[];
}

/** Groups as the messages of one transaction. Each message names its first sequence, so of all transactions with the same first group at most one succeeds. */
export class Parcel {
  readonly parts: Part[];
  readonly messages: Any[] = [];
  /** What each message must report. */
  readonly reaches: bigint[] = [];

  constructor(readonly groups: Group[]) {
    const parts = new Map<Stream, Part>();
    for (const item of groups.flatMap((group) => group.items)) {
      const part = parts.get(item.stream) ?? { stream: item.stream, first: (item.stream.sequence ?? 0n) + 1n, items: [] };
      parts.set(item.stream, part);
      part.items.push(item);
    }
    this.parts = [...parts.values()];
    for (const part of this.parts) this.addMessages(part);
  }

  get isFork(): boolean {
    return this.groups[0]?.items[0]?.fork !== undefined;
  }

  get bytes(): number {
    return this.messages.reduce((sum, { value }) => sum + value.length, 0);
  }

  private addMessages({ stream: { owner, name }, first, items }: Part): void {
    const add = (type: string, encoded: { finish(): Uint8Array }, reach: bigint) => {
      this.messages.push({ typeUrl: `/vstream.v1.${type}`, value: encoded.finish() });
      this.reaches.push(reach);
    };
    const { kind, value, fork } = items.at(-1) as Item;
    const values = items.filter((item) => item.kind === "update").map((item) => item.value);
    const next = first + BigInt(values.length);
    if (fork) return add("MsgFork", MsgFork.encode({ owner, name, values, ...fork }), first);
    if (values.length > 0) add("MsgUpdateState", MsgUpdateState.encode({ owner, name, values, firstSequence: first }), next - 1n);
    if (kind === "finish") add("MsgFinish", MsgFinish.encode({ owner, name, value, firstSequence: next }), next);
    if (kind === "fail") add("MsgFail", MsgFail.encode({ owner, name, reason: value, firstSequence: next }), next);
  }
}
