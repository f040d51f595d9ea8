/**
 * - `conflict`: a stream is not where the publisher expects it, because something else has published to it.
 * - `refused`: the chain, its nodes or the signer will not take the write.
 * - `unavailable`: the time ran out, or the signal was aborted.
 * - `unknown-outcome`: the same, with a transaction that has been or may yet be committed.
 */
export type PublishErrorKind = "conflict" | "refused" | "unavailable" | "unknown-outcome";

/** Why a publisher has stopped. The writes that it rejects are not committed, unless the kind is `unknown-outcome`. */
export class PublishError extends Error {
  override readonly name = "PublishError";
  /** With `code`, names the chain's own error, if that is the cause. */
  readonly codespace?: string;
  readonly code?: number;

  constructor(
    readonly kind: PublishErrorKind,
    message: string,
    details: { cause?: unknown; codespace?: string; code?: number } = {},
  ) {
    super(message, "cause" in details ? { cause: details.cause } : {});
    this.codespace = details.codespace;
    this.code = details.code;
  }
}
