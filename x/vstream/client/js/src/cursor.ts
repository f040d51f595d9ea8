import type { Entry } from "./entry.js";
import { BadCursorError, BadRequestError, describe, quote } from "./errors.js";
import { maxInt64 } from "./integers.js";
import { parseTime } from "./time.js";

/**
 * A place in a stream: just after the entry with its sequence. It is valid on any source, and
 * an entry serves as one. With a digest it also identifies the history that it belongs to, and
 * is refused on any other. One with only a stream and a sequence is taken on faith.
 */
export interface Cursor {
  stream: string;
  sequence: bigint;
  /** In hex. */
  digest?: string;
  /** Under another chain ID the cursor holds only if its digest links to the stream's head, as after a restart from an export. */
  chainId?: string;
  /** The entry's. It tells a source that has not reached the entry from a chain that was reset and never will. */
  time?: string;
  /** Only a subscription's cursor has this. Its stream is the journal. Keep the text as it is. */
  subscription?: string;
}

/** Keeps one cursor for each stream. */
export interface CursorStore {
  /** Returns nothing if no cursor was ever saved. Damage must be an error, never the start. */
  load(stream: string): Cursor | undefined | Promise<Cursor | undefined>;
  save(cursor: Cursor): void | Promise<void>;
}

/** The part of the Web Storage API that the package uses. */
export interface KeyValueStorage {
  getItem(key: string): string | null;
  setItem(key: string, value: string): void;
}

const version = 1;

/** Returns a store that keeps each cursor under the key `name:stream`, by default in the page's localStorage. */
export function localStorageCursors(name = "vstream-cursor", storage: KeyValueStorage = globalThis.localStorage): CursorStore {
  if (typeof storage?.getItem !== "function") throw new BadRequestError('there is no localStorage; under Node, use fileCursors from "@vstream/client/node"');
  return {
    load(stream) {
      const key = `${name}:${stream}`;
      const text = storage.getItem(key);
      return text === null ? undefined : parseCursor(stream, text, `under ${quote(key)}`);
    },
    save: (cursor) => storage.setItem(`${name}:${cursor.stream}`, formatCursor(cursor)),
  };
}

export function formatCursor({ stream, sequence, digest, chainId, time, subscription }: Cursor): string {
  return JSON.stringify({ version, chain_id: chainId, stream, sequence: String(sequence), digest, time, subscription });
}

/** Reads a stream's cursor from the text that was saved in some place. */
export function parseCursor(stream: string, text: string, place: string): Cursor {
  try {
    const saved = JSON.parse(text) as Record<string, unknown>;
    if (saved.version !== version) throw new Error(`it has format version ${quote(saved.version)}, and this release reads ${version}`);
    if (typeof saved.sequence !== "string" || !/^\d+$/.test(saved.sequence)) throw new Error("it has no sequence");
    const { digest, chain_id: chainId, time, subscription } = saved;
    return checkCursor(stream, { stream: saved.stream, sequence: BigInt(saved.sequence), digest, chainId, time, subscription } as Cursor);
  } catch (error) {
    throw new BadCursorError(`the cursor saved ${place} is unusable: ${describe(error)}; remove it to read from the start`);
  }
}

/** Returns a copy of a well-formed cursor of the stream. */
export function checkCursor(id: string, { stream, sequence, digest, chainId, time, subscription }: Cursor): Cursor {
  const refuse = (reason: string) => new BadCursorError(`unusable cursor: ${reason}`);
  if (stream !== id) throw refuse(`it is from the stream ${quote(stream)}, not ${id}`);
  if (typeof sequence !== "bigint" || sequence < 0n || sequence > maxInt64) throw refuse("its sequence is not a bigint from 0 up");
  if (digest !== undefined && !/^[0-9a-f]{64}$/.test(digest)) throw refuse("its digest is not 64 lower-case hex digits");
  if (chainId !== undefined && typeof chainId !== "string") throw refuse("its chain ID is not a string");
  try {
    if (time !== undefined) parseTime(time);
  } catch (error) {
    throw refuse(describe(error));
  }
  const known = Object.entries({ digest, chainId, time, subscription }).filter(([, value]) => value !== undefined);
  return { stream, sequence, ...Object.fromEntries(known) };
}

export function cursorOf({ stream, sequence, digest, time }: Entry, chainId: string): Cursor {
  return { stream, sequence, digest, chainId, time };
}
