/**
 * Publishes to an account's streams with a CosmJS signer. No time-out, lost reply or restart
 * makes it drop, repeat or reorder a value.
 *
 * ```ts
 * const publisher = await connectPublisher({ nodes: [url], signer });
 * const { sequence } = await publisher.publish({ name: "price/atom", value: "9.41" });
 * ```
 *
 * @packageDocumentation
 */
export { PublishError, type PublishErrorKind } from "./publish/errors.js";
export type { PublisherOptions, Signer } from "./publish/options.js";
export { connectPublisher, type Publisher } from "./publish/publisher.js";
export type { ForkWrite, Published, Transaction, Write } from "./publish/writes.js";
