import { fromUtf8, toHex } from "./bytes.js";
import { DecodeError } from "./errors.js";
import { formatTime } from "./time.js";
import type { Cell } from "./verify/cell.js";

/** Whether an entry ends its stream, and how. The value of a `fail` is the reason. */
export type Kind = "update" | "finish" | "fail";

/** One published value. */
export interface Entry {
  /** The stream that was asked for, even if a fork inherited the entry. */
  stream: string;
  /** From 1, without gaps. */
  sequence: bigint;
  /** Of the block that published it. */
  height: bigint;
  /** That block's time in RFC 3339 form, with up to nine decimals. `new Date(time)` reads it. */
  time: string;
  kind: Kind;
  value: Uint8Array;
  /** In hex. It commits to this entry and all before it. */
  digest: string;
}

/** Returns the entries of a cell from an offset on, oldest first. */
export function entriesOf(stream: string, cell: Cell, from = 0): Entry[] {
  const time = formatTime(cell.time);
  return cell.values.slice(from).map((value, i) => {
    const sequence = cell.first + BigInt(from + i);
    return {
      stream,
      sequence,
      height: cell.height,
      time,
      kind: sequence === cell.sequence ? cell.end : "update",
      value: value.slice(), // a view would keep the whole reply alive, and expose it through .buffer
      digest: toHex(cell.digestAt(sequence)),
    };
  });
}

export function newestEntry(stream: string, cell: Cell): Entry {
  return entriesOf(stream, cell, cell.values.length - 1)[0] as Entry;
}

/** Turns bytes into a `T`: a function, or a generated protobuf type with a `decode` method. */
export type Decoder<T> = ((value: Uint8Array) => T) | { decode(value: Uint8Array): T };

/** Decodes an entry's value. Throws a {@link DecodeError} if the decoder does, or if the entry is a `fail`. */
export function decode<T>(entry: Entry, decoder: Decoder<T>): T {
  try {
    if (entry.kind === "fail") throw new Error(`the stream failed: ${new TextDecoder().decode(entry.value)}`);
    return "decode" in decoder ? decoder.decode(entry.value) : decoder(entry.value);
  } catch (error) {
    throw new DecodeError(entry, error);
  }
}

/** Returns an entry's value as text, or a `fail`'s reason. Throws a {@link DecodeError} unless it is UTF-8. */
export function text(entry: Entry): string {
  const result = fromUtf8(entry.value);
  if (result === undefined) throw new DecodeError(entry, "it is not UTF-8");
  return result;
}

/** Parses an entry's value as JSON, as {@link decode} does. `check` may test or convert the result. */
export function json<T = unknown>(entry: Entry, check: (parsed: unknown) => T = (parsed) => parsed as T): T {
  return decode(entry, (value) => check(JSON.parse(new TextDecoder("utf-8", { fatal: true }).decode(value))));
}
