import type { Entry } from "./entry.js";
import type { VstreamError } from "./errors.js";

/**
 * - `loading`: nothing is verified yet.
 * - `absent`: the stream is proved not to exist, so far.
 * - `live`: the stream is open, and its state is verified by a recent header.
 * - `stale`: the newest header that any source has is older than `staleAfter`.
 * - `reconnecting`: no source answers. The reader keeps trying.
 * - `finished`, `failed`: the stream has ended with an entry of that kind.
 * - `verification-failed`: only liars are left, two headers conflict, or trust has expired. The reader has stopped.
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

/** A stream as a store, in the form that Svelte's `$store` and React's `useSyncExternalStore` take. */
export interface Watched {
  readonly state: StreamState;
  /** Calls the listener now and after each change. The stream is followed while there is a listener. The result removes it. */
  subscribe: (listener: (state: StreamState) => void) => () => void;
}
