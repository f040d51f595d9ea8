import type { Entry } from "./entry.js";

/** What went wrong. These are the kinds of the Go client. */
export type ErrorKind = "not-found" | "gap" | "verification" | "trust-expired" | "unavailable" | "bad-request" | "closed" | "decode";

/** The base of every error of reading, and of bad arguments anywhere. An aborted read throws its signal's reason instead. */
export abstract class VstreamError extends Error {
  abstract readonly kind: ErrorKind;
}

/** The stream, or the entry asked for, is proved not to exist. */
export class NotFoundError extends VstreamError {
  override readonly name = "NotFoundError";
  readonly kind = "not-found";
}

/**
 * No source has the last of these sequences, and without it the earlier ones cannot be verified.
 *
 * Each source that has reached the height was asked up to 40 times, in case it is a load balancer. One that is busy or
 * behind, or fails only on this request, holds a gap back. One that is down does so for two minutes, or if it has never
 * answered, for at most half the `timeout` of a read that has one.
 */
export class GapError extends VstreamError {
  override readonly name = "GapError";
  readonly kind = "gap";

  constructor(
    readonly stream: string,
    readonly first: bigint,
    /** Inclusive. */
    readonly last: bigint,
    /** What each source said. */
    readonly reasons: string,
  ) {
    super(
      `sequences ${first} to ${last} of ${stream} are missing (${reasons}); ` +
        `add an archive node or a stream server that has them, or go on after sequence ${last}`,
    );
  }
}

/**
 * A source sent what the trusted chain did not produce, and is not used again. A read fails
 * with this only when no other source is left, or when two validly signed headers conflict.
 */
export class VerificationError extends VstreamError {
  override readonly name = "VerificationError";
  readonly kind = "verification";

  constructor(
    /** Its scheme, host and port, with " (2)" and so on after a name that is repeated. No key is in it. */
    readonly source: string,
    readonly reason: string,
    /** What was sent, in protobuf: a StreamCell, ProofOps or a LightBlock. */
    readonly evidence?: Uint8Array,
    /** If two validly signed headers conflict, the other one: a LightBlock, as `evidence` then is. */
    readonly conflicting?: Uint8Array,
  ) {
    super(`verification failed: ${source}: ${reason}`);
  }
}

/** The newest trusted header is too old to vouch for another: a newer trust root is needed. */
export class TrustExpiredError extends VstreamError {
  override readonly name = "TrustExpiredError";
  readonly kind = "trust-expired";
}

/** No source could answer in time. Trying again may help, unless the message says that a validator's key is not ed25519. */
export class UnavailableError extends VstreamError {
  override readonly name: string = "UnavailableError";
  readonly kind = "unavailable";
}

/** The newest state that any source has is older than `maxAge`. */
export class StaleError extends UnavailableError {
  override readonly name = "StaleError";
}

/** An argument or an option is wrong. */
export class BadRequestError extends VstreamError {
  override readonly name: string = "BadRequestError";
  readonly kind = "bad-request";
}

/** The height asked for is above the chain's. Unlike other bad requests, this one may succeed later. It keeps their name and kind. */
export class FutureHeightError extends BadRequestError {
  constructor(
    readonly height: bigint,
    readonly chainHeight: bigint,
  ) {
    super(`height ${height} is in the future: the chain is at height ${chainHeight}`);
  }
}

/** A cursor is damaged, or is not from this history. */
export class BadCursorError extends BadRequestError {
  override readonly name = "BadCursorError";
}

/** Ends every read of a client that is closed. */
export class ClosedError extends VstreamError {
  override readonly name = "ClosedError";
  readonly kind = "closed";
}

/** A genuine entry has a value that the decoder refused. */
export class DecodeError extends VstreamError {
  override readonly name = "DecodeError";
  readonly kind = "decode";

  constructor(
    readonly entry: Entry,
    cause: unknown,
  ) {
    super(`sequence ${entry.sequence} of ${entry.stream} does not decode: ${describe(cause)}`, { cause });
  }
}

/** Returns the message of anything thrown, cut short since a source may have written it. */
export function describe(error: unknown): string {
  const message = error instanceof Error ? error.message : String(error);
  return message.length > 400 ? message.slice(0, 400) + "…" : message;
}

/** Quotes a value of any type for a message. */
export function quote(value: unknown): string {
  return typeof value === "string" ? JSON.stringify(value.slice(0, 100)) : String(value).slice(0, 100);
}

/** Runs a listener, whose failure must not stop the others. */
export function report(call: () => void): void {
  try {
    call();
  } catch (error) {
    console.error(error);
  }
}
