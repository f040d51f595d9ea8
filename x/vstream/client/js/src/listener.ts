/**
 * Manages and consumes a stream server's listeners, in Node and in browsers. It trusts the server.
 *
 * ```ts
 * const listeners = new Listeners({ servers: [url], token });
 * for await (const batch of listeners.consume("trades")) {
 *   await store(batch.entries);
 *   await batch.ack();
 * }
 * ```
 *
 * The entries' type, `text`, `json`, `decode` and `BadRequestError` are those of `@vstream/client`.
 *
 * @packageDocumentation
 */
export { ListenerError, type ListenerErrorKind } from "./listener/errors.js";
export { Listeners } from "./listener/listeners.js";
export type { ListenersOptions } from "./listener/server.js";
export type { Batch, Definition, DeliveryOptions, Gap, Info, Parked, Status, Token, TokenScope, Update } from "./listener/types.js";
