/**
 * Reads vstream streams in browsers and Node, and verifies every value with a light client.
 *
 * ```ts
 * const client = await connect({ servers: [url], trust: { chainId, height, hash } });
 * for await (const entry of client.updates("oracle/price/atom")) console.log(json(entry));
 * ```
 *
 * @packageDocumentation
 */
export type { Client, Listed, VerifiedHeader } from "./client/client.js";
export { connect, quorumRoot, unverifiedRoot } from "./client/connect.js";
export { type Cursor, type CursorStore, type KeyValueStorage, localStorageCursors } from "./cursor.js";
export { decode, type Decoder, json, text } from "./decode.js";
export type { Entry, Kind } from "./entry.js";
export {
  BadCursorError,
  BadRequestError,
  ClosedError,
  DecodeError,
  type ErrorKind,
  FutureHeightError,
  GapError,
  NotFoundError,
  StaleError,
  TrustExpiredError,
  UnavailableError,
  VerificationError,
  VstreamError,
} from "./errors.js";
export type { Clause, Operand } from "./filter/clause.js";
export type { Filter, Filters } from "./filter/matcher.js";
export type {
  ConnectOptions,
  FollowOptions,
  Fork,
  HistoryOptions,
  Integer,
  Match,
  QuorumOptions,
  ReadOptions,
  Selection,
  ShownTrust,
  SinceOptions,
  Sources,
  SubscribeOptions,
  Time,
  TrustFunction,
  TrustRoot,
} from "./options.js";
export type { SelectionState, Snapshot, State, Status, Store, StreamState, Watched } from "./status.js";
