import { fromHex } from "./bytes.js";
import type { Cursor, CursorStore, KeyValueStorage } from "./cursor.js";
import type { Entry } from "./entry.js";
import { BadRequestError, type GapError, quote, report, type VerificationError } from "./errors.js";
import { maxInt64 } from "./integers.js";
import type { State } from "./status.js";

/** A height or a sequence. A number must be a safe integer, and a string must be digits. */
export type Integer = bigint | number | string;

/**
 * A header that is known to be the chain's. Take it from somewhere other than the sources that
 * it will check: a node of your own, or several that agree.
 */
export interface TrustRoot {
  chainId: string;
  height: Integer;
  /** The block's hash, in hex or as bytes. */
  hash: string | Uint8Array;
}

/** What `trust show -o json` prints. Its newest verified header is the root, and its period is the default. */
export interface ShownTrust {
  chain_id: string;
  height: Integer;
  hash: string;
  verified_height?: Integer;
  verified_hash?: string;
  trusting_period_seconds?: number;
  conflict?: string;
}

/**
 * Supplies a root when a client connects. It is asked again, with `expired`, when the newest trusted header
 * has expired or no source has the headers that lead on from it. Whatever it returns is believed.
 * It then has six times `requestTimeout` to answer, and reads retry while it fails.
 */
export type TrustFunction = (request: { expired: boolean; signal?: AbortSignal }) => TrustRoot | ShownTrust | Promise<TrustRoot | ShownTrust>;

/** Where to read. Reads go to the source that is furthest ahead, and move on if it fails. */
export interface Sources {
  /** The HTTP addresses of stream servers. */
  servers?: readonly string[];
  /** The RPC addresses of unmodified nodes. For a page, they must allow its origin with CORS. */
  nodes?: readonly string[];
  /**
   * Headers to send, such as a provider's key, under each address as it is written in `servers`, `nodes` or `witnesses`.
   * A user name or password in an address is sent as Basic authentication. Messages name a source only by its scheme,
   * host and port, with ` (2)` after a repeated name. A browser's WebSocket takes no headers, so there such a node is polled.
   */
  headers?: Readonly<Record<string, Readonly<Record<string, string>>>>;
  /** Makes every request in place of the global `fetch`, as through a proxy. Nodes are then polled, since a WebSocket would go around it. */
  fetch?: typeof fetch;
}

/** Where to read and what to trust. A source and the trust root are required. Times are in milliseconds. */
export interface ConnectOptions extends Sources, ReadOptions {
  /** A header vouches for later ones only for `trustingPeriod`, so a root that is shipped with a page needs a function. */
  trust?: TrustRoot | ShownTrust | TrustFunction;
  /** Nodes that are asked only for headers. If there are any, no header is believed until one confirms it. */
  witnesses?: readonly string[];
  /** How long a verified header can vouch for later ones. Keep it well below the unbonding time. The default is 14 days. */
  trustingPeriod?: number;
  /**
   * Keeps the newest verified header, as in `localStorage`, so that trust lasts while the page is opened once in each
   * trusting period, even if the sources have pruned that header. It is used while `trust` first gives the same root,
   * once any witnesses have confirmed it again. Conflicting headers are kept too, under
   * `vstream-conflict:CHAIN:HEIGHT:HASH`, or `vstream-conflict:CHAIN` if `trust` is a function.
   * Later runs then fail until `trust` is a new root, or with a function until that key is removed.
   */
  trustStorage?: KeyValueStorage;
  /** Turns off headers and proofs, so that a source can make up anything. */
  noVerify?: boolean;
  /** Makes `latest` and `snapshot` throw a StaleError if the newest header is older. By default there is no limit. */
  maxAge?: number;
  /** A follower is `stale` while the newest header is older. The default is 60 seconds. */
  staleAfter?: number;
  /** How long `connect` waits for a first source. The default is 3 seconds; with 0 it does not wait, and cannot fail for want of one. */
  connectTimeout?: number;
  /**
   * How long `latest`, `snapshot` and `history` retry, or wait for the next header. Under a slow clock they, and the first
   * value of `updates`, wait this long for a header that covers the newest publication. The default is 20 seconds.
   */
  timeout?: number;
  /** How long a source has for a small request. A large one gets up to three times as long, and more while its reply comes at 64 kB/s. The default is 10 seconds. */
  requestTimeout?: number;
  /** How often followers ask for news, in case an event was lost. One request serves all streams. The default is 1 second. */
  pollInterval?: number;
  /** About how many bytes all reads together hold while they catch up. A longer stretch without paths is fetched twice. The default is 64 MiB. */
  memoryBudget?: number;
  /** Hears once of each source that is caught lying, even if others then answer. By default that goes to `console.error`. */
  onLiar?: (error: VerificationError) => void;
  /** Hears of what reads work around, such as a method that a provider refuses or a slow clock. By default that goes to `console.warn`. */
  onWarning?: (message: string) => void;
}

/**
 * Up to 4,096 streams by ID, or every stream but the journal whose ID starts with some text. Through a server, a change
 * costs only what changed. From a node, or with up to four IDs, all are proved again, and a node that lies in its listing
 * can delay a prefix's change by 20 seconds. A prefix may cover up to 100,000 streams and 1 GiB, and a server of the first
 * release cannot prove one.
 */
export type Selection = readonly string[] | { prefix: string };

/** Asks sources that are run by different people for a root. */
export interface QuorumOptions extends Sources, ReadOptions, Pick<ConnectOptions, "requestTimeout" | "onWarning"> {
  chainId: string;
  /** How many must agree, from 2 up. So many together can make up a whole chain. */
  quorum: number;
  /** Of the root. By default it is the newest that so many have. */
  height?: Integer;
}

export interface ReadOptions {
  /** Aborting makes the call or the loop throw the signal's reason. */
  signal?: AbortSignal;
}

export interface FollowOptions extends ReadOptions {
  /** Hears of each new state, starting with `loading`. */
  onState?: (state: State) => void;
}

/**
 * A Date, or text with only one meaning: a date in UTC, such as `2026-01-02`, or a time with its
 * zone, such as `2026-01-02T15:04:05.123456789Z` or `2026-01-02 15:04 +01:00`.
 */
export type Time = Date | string;

/** Selects a run of entries by their blocks' times. Both boundaries are verified. */
export interface Between {
  /** The run starts with the first entry at or after this, unless the cursor is already past that. */
  since?: Time;
  /** It ends before the next entry at or after this. A follower also ends once a header shows that none will come before it. */
  until?: Time;
}

export interface SinceOptions extends FollowOptions, Between {
  /** The last entry that was handled, its cursor or its sequence. The default is 0, the start. */
  after?: Cursor | Integer;
  /** Resumes from the store's cursor, in place of `after` if it has one, and saves each entry's when the loop asks for the next. */
  cursors?: CursorStore;
  /** Makes the loop go on after history that no source has, instead of throwing. */
  onGap?: (gap: GapError) => void;
  /** Hears how many entries of a backlog are verified. Where there are no paths, a whole stretch is verified before any of it is yielded. */
  onProgress?: (verified: bigint, total: bigint) => void;
}

/** Where one stream branches from another. The entries are verified, but not the kinship: anyone can copy a stream's values and get its digests. */
export interface Fork {
  stream: string;
  parent: string;
  /** The last entry inherited. */
  sequence: bigint;
}

export interface HistoryOptions extends ReadOptions, Between {
  /** Start with the entry that was newest after this block. */
  fromHeight?: Integer;
  /** Start with this entry. */
  fromSequence?: Integer;
  /** Hears of each branch point, before the first entry that was inherited there. */
  onFork?: (fork: Fork) => void;
}

export interface SubscribeOptions extends FollowOptions, Between {
  /** The first block to deliver. By default it is the next, or the first of `since`. */
  fromHeight?: Integer;
  /** Resumes after the match or the checkpoint that had this cursor, even inside a block, in place of `fromHeight`. It is refused under other filters. */
  after?: Cursor;
  /**
   * Resumes from the store's cursor, in place of `after` and `fromHeight` if it has one, and saves each
   * match's when the loop asks for the next. Each subscription needs a store of its own.
   */
  cursors?: CursorStore;
  /** Hears that the loop has had every match through a height. */
  onCheckpoint?: (height: bigint, cursor: Cursor) => void | Promise<void>;
  /** Makes the loop go on after blocks that no source has, instead of throwing. The gap is in journal sequences. */
  onGap?: (gap: GapError) => void;
}

/** An entry of a subscription. */
export interface Match extends Entry {
  /** The indexes of the filters that matched. */
  filters: number[];
  /** Where a subscription with the same filters goes on after this match. */
  cursor: Cursor;
}

const defaults = {
  trustingPeriod: 14 * 24 * 3600_000,
  maxAge: Infinity,
  staleAfter: 60_000,
  connectTimeout: 3000,
  timeout: 20_000,
  requestTimeout: 10_000,
  pollInterval: 1000,
  memoryBudget: 64 << 20,
};

export type Settings = typeof defaults;

export function settingsOf(options: ConnectOptions): Settings {
  const settings = { ...defaults };
  for (const name of Object.keys(defaults) as (keyof Settings)[]) {
    settings[name] = toNumber(name, options[name] ?? defaults[name], name === "connectTimeout" || name === "timeout" ? 0 : 1);
  }
  if (settings.trustingPeriod === Infinity) throw new BadRequestError("trustingPeriod is Infinity, and must be a number from 1 up");
  if (options.noVerify && options.maxAge !== undefined) throw new BadRequestError("maxAge needs a verified header, and verification is off");
  return settings;
}

/** Returns the way to warn that some options ask for. */
export function warnerOf({ onWarning = (message) => console.warn(`vstream: ${message}`) }: Pick<ConnectOptions, "onWarning">): (message: string) => void {
  return (message) => report(() => onWarning(message));
}

export function toNumber(name: string, value: unknown, least: number, most = Infinity): number {
  if (typeof value === "number" && value >= least && value <= most) return value;
  throw new BadRequestError(`${name} is ${quote(value)}, and must be a number from ${least} ${most === Infinity ? "up" : `to ${most}`}`);
}

/** Says whether a value is an array of at least one. Unlike Array.isArray, it leaves the type of its items as it is. */
export const isList = (value: unknown): boolean => Array.isArray(value) && value.length > 0;

export function toInteger(name: string, value: unknown, least: bigint): bigint {
  const exact = typeof value === "bigint" || Number.isSafeInteger(value) || (typeof value === "string" && /^\d{1,19}$/.test(value));
  const integer = exact ? BigInt(value as Integer) : -1n;
  if (integer < least || integer > maxInt64) throw new BadRequestError(`${name} is ${quote(value)}, and must be a whole number from ${least} up`);
  return integer;
}

export interface Root {
  chainId: string;
  height: bigint;
  hash: Uint8Array;
  /** Known only of a header that was verified before. */
  time?: bigint;
  /** In milliseconds, if it came with one. */
  trustingPeriod?: number;
}

export function checkRoot(trust: TrustRoot | ShownTrust | undefined): Root {
  if (!trust || typeof trust !== "object") throw new BadRequestError("there is no trust root; set trust to a chain ID, a height and that block's hash");
  if ("chain_id" in trust) {
    const { chain_id: chainId, verified_height: height, verified_hash: hash, trusting_period_seconds: seconds, conflict } = trust;
    if (conflict) throw new BadRequestError("the trust root comes with a conflict between headers; set a new one");
    return { ...checkRoot({ chainId, height: (hash && height) || trust.height, hash: hash ?? trust.hash }), trustingPeriod: seconds && 1000 * seconds };
  }
  const { chainId, hash } = trust;
  if (typeof chainId !== "string" || !chainId) throw new BadRequestError("the trust root has no chainId");
  return { chainId, hash: checkHash(hash), height: toInteger("the trust root's height", trust.height, 1n) };
}

export function checkHash(hash: unknown): Uint8Array {
  const bytes = typeof hash === "string" && /^[0-9a-f]{64}$/i.test(hash) ? fromHex(hash) : hash;
  if (!(bytes instanceof Uint8Array) || bytes.length !== 32) throw new BadRequestError("the trust root's hash must be 64 hex digits or 32 bytes");
  return Uint8Array.from(bytes);
}
