import type { Entry } from "./entry.js";
import type { VstreamError } from "./errors.js";

/**
 * - `loading`: nothing is verified yet.
 * - `absent`: the stream is proved not to exist, so far.
 * - `live`: the stream is open, and its state is verified by a recent header.
 * - `stale`: the newest header that any source has is older than `staleAfter`.
 * - `reconnecting`: no source answers. The reader keeps trying, and at once when the page comes online or into view.
 * - `finished`, `failed`: the stream has ended with an entry of that kind.
 * - `verification-failed`: only liars are left, two headers conflict, trust has expired, or a list is past its limit. The reader has stopped.
 */
export type Status = "loading" | "absent" | "live" | "stale" | "reconnecting" | "finished" | "failed" | "verification-failed";

/** Where a follower stands. A state is never changed, only replaced. */
export interface State {
  status: Status;
  /** The height at which the stream was last proved. */
  verifiedHeight?: bigint;
  /** The time of the header that proved it. */
  verifiedTime?: string;
  /** Why it is `reconnecting`, or why verification failed. */
  error?: VstreamError;
}

/** The state of a watched stream. */
export interface StreamState extends State {
  /** The newest verified entry. It stays through `stale`, `reconnecting` and `verification-failed`. */
  entry?: Entry;
}

/** The state of several watched streams. It is never `absent`, `finished` or `failed`. */
export interface SelectionState extends State {
  /** As in a {@link Snapshot}, and all of `verifiedHeight`. They stay through the bad states. */
  entries?: ReadonlyMap<string, Entry>;
}

/** Several streams as they all stood after one block. */
export interface Snapshot {
  /** Of that block. */
  height: bigint;
  /** The time of the header that proved it, unless verification is off. */
  time?: string;
  /** Each stream's newest entry, in order of ID. Any other selected stream is proved not to exist. */
  entries: ReadonlyMap<string, Entry>;
  /** Those that the loop's previous snapshot did not have. The rest are the same objects as there. */
  changed: Entry[];
}

/** A state as a store, in the form that Svelte's `$store` and React's `useSyncExternalStore` take. */
export interface Store<S> {
  readonly state: S;
  /** Calls the listener now and after each change. The streams are followed while there is a listener. The result removes it. */
  subscribe: (listener: (state: S) => void) => () => void;
}

/** A stream as a store. */
export type Watched = Store<StreamState>;
