/**
 * - `bad-request`: the message names the field, and nothing has changed.
 * - `unauthorized`: the token is wrong or revoked, or the page's origin is not allowed.
 * - `forbidden`: the token's role or scope does not allow it.
 * - `not-found`: there is no such listener, token or parked entry.
 * - `conflict`: the name belongs to another definition, or the listener has a webhook.
 * - `limit`: a quota is used up.
 * - `unavailable`: the server or its database did not answer. The request may have taken effect.
 * - `malformed`: the answer is not one of the protocol's. The request may have taken effect.
 */
export type ListenerErrorKind = "bad-request" | "unauthorized" | "forbidden" | "not-found" | "conflict" | "limit" | "unavailable" | "malformed";

/** A server's refusal, or the want of its answer. */
export class ListenerError extends Error {
  override readonly name = "ListenerError";

  constructor(
    readonly kind: ListenerErrorKind,
    message: string,
  ) {
    super(message);
  }
}

const kinds = new Map<unknown, ListenerErrorKind>([
  [-32001, "unauthorized"],
  [-32002, "not-found"],
  [-32003, "conflict"],
  [-32004, "conflict"], // a stale batch
  [-32005, "limit"],
  [-32007, "forbidden"],
  [-32600, "bad-request"],
  [-32601, "bad-request"],
  [-32602, "bad-request"],
]);

export function kindOf(code: unknown): ListenerErrorKind {
  return kinds.get(code) ?? "unavailable";
}

/** Says whether trying again may help. */
export function passing(error: unknown): error is ListenerError {
  return error instanceof ListenerError && (error.kind === "unavailable" || error.kind === "limit");
}
