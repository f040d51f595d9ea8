/**
 * Makes and checks receipts: files that prove one entry to someone who has no access to the chain.
 *
 * ```ts
 * const { text } = await prove(client, "ticker/clock", 5);
 * const { entry } = verifyReceipt(text, { trust });
 * ```
 *
 * @packageDocumentation
 */
export { maxReceiptBytes } from "./receipt/file.js";
export { NoPathError, prove } from "./receipt/prove.js";
export { type Checker, OtherRootError, type Receipt, verifyReceipt } from "./receipt/verify.js";
