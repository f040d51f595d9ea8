import { fromUtf8 } from "./bytes.js";
import type { Entry } from "./entry.js";
import { DecodeError } from "./errors.js";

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
