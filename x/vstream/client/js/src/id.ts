import { concat, utf8 } from "./bytes.js";
import { BadRequestError, quote } from "./errors.js";

export const storeName = "vstream";

/** The built-in stream that commits to the streams that each block changed. */
export const journalId = "vstream/journal";

const maxIdBytes = 255;
const alphabet = /^[\w./-]*$/;
const badSegment = /(^|\/)\.{0,2}\//;

export const logKey = Uint8Array.of(4);

export function streamKey(id: string): Uint8Array {
  return concat(Uint8Array.of(1), utf8(id));
}

/** Says why no valid ID starts with the prefix, if none does. */
export function prefixFault(prefix: unknown): string | undefined {
  if (typeof prefix !== "string") return "is not a string";
  if (!alphabet.test(prefix)) return "may hold only A-Z a-z 0-9 . _ - and /";
  if (prefix.length > maxIdBytes) return `has ${prefix.length} bytes, and the limit is ${maxIdBytes}`;
  if (badSegment.test(prefix)) return 'has an empty, "." or ".." segment';
  return undefined;
}

/** Says why an ID is not valid, if it is not. */
export function idFault(id: unknown): string | undefined {
  const fault = prefixFault(id);
  if (fault !== undefined || typeof id !== "string") return fault;
  if (!id.includes("/")) return "is not of the form namespace/name";
  return prefixFault(id.slice(id.lastIndexOf("/") + 1) + "/");
}

/** An account's namespace, or enough of its start to tell it from a word. */
const address = /^([a-z]+1[02-9ac-hj-np-z]{38,}\/|[a-z]+1[02-9ac-hj-np-z]{10,}$|0x[0-9a-f]{40}(\/|$))/i;

/** Says why a filter or a list would find nothing under a valid ID or prefix, if that is sure. */
export function whyNoMatch(name: string): string | undefined {
  if (name.startsWith("vstream/")) return `${quote(name)} can never match, since that namespace is reserved; read ${journalId} by its ID`;
  const lower = name.replace(address, (owner) => owner.toLowerCase());
  return lower === name ? undefined : `${quote(name)} can never match, since an address in an ID is in lower case; write ${lower}`;
}

export function checkId(id: unknown): void {
  const fault = idFault(id);
  if (fault !== undefined) throw new BadRequestError(`the stream ID ${quote(id)} ${fault}`);
}

export function checkPrefix(prefix: unknown): void {
  const fault = prefixFault(prefix);
  if (fault !== undefined) throw new BadRequestError(`the prefix ${quote(prefix)} ${fault}`);
}
