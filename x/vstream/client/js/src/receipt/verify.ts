// Checks a receipt. Nothing here does I/O.
import { sha256 } from "@noble/hashes/sha2.js";
import { equal, toHex, utf8 } from "../bytes.js";
import { kinds } from "../cell.js";
import type { VerifiedHeader } from "../client/client.js";
import type { Entry } from "../entry.js";
import { BadRequestError, describe, quote, VerificationError, VstreamError } from "../errors.js";
import { CommitmentProof } from "../gen/ics23.js";
import { LightBlock } from "../gen/tendermint/types/types.js";
import { EntryPath } from "../gen/vstream/server/v1/archive.js";
import { logKey, storeName } from "../id.js";
import { checkPath, decodeLog, type Log } from "../journal/path.js";
import { checkHash, type Integer, settingsOf, toInteger } from "../options.js";
import { formatTime } from "../time.js";
import { type Block, checkBlock } from "../verify/block.js";
import { checkProof } from "../verify/proof.js";
import { checkCommit, type Clock, clockAt, step } from "../verify/step.js";
import { decodeReceipt, type ReceiptFile, receiptText } from "./file.js";

/** A verified proof that a stream published an entry. */
export interface Receipt {
  /** It names the stream that published it, and never a fork that inherited it. */
  entry: Entry;
  /** The block whose hash verifies the receipt for good. */
  header: VerifiedHeader;
  /** The file to hand to a checker. */
  text: string;
}

/** What the checker of a receipt brings. */
export interface Checker {
  /** The receipt's own header, or an earlier one that the receipt carries. Take it from a source of your own. */
  trust: { hash: string | Uint8Array; chainId?: string; height?: Integer };
  /** How long an earlier header vouches for the receipt's, in milliseconds. The default is 14 days. */
  trustingPeriod?: number;
  /** The time by which an earlier header expires. The default is the present. */
  now?: Date;
}

const source = "the receipt";

/** A receipt does not connect to the checker's root, which may be newer or another chain's. It may be sound, and proving it again may help. */
export class OtherRootError extends VerificationError {
  constructor(reason: string) {
    super(source, `it is not for this trust root: ${reason}`);
  }
}

/** Checks a receipt with no network, and keeps no state. It throws a VerificationError, which may be an {@link OtherRootError}, or a TrustExpiredError. */
export function verifyReceipt(receipt: string | Uint8Array, checker: Checker): Receipt {
  const { trust, trustingPeriod, now = new Date() } = (checker as Partial<Checker> | undefined) ?? {};
  if (typeof receipt !== "string" && !(receipt instanceof Uint8Array)) throw new BadRequestError("a receipt is the file's text or bytes");
  if (!(now instanceof Date) || Number.isNaN(now.getTime())) throw new BadRequestError("now is not a Date");
  const root = {
    hash: checkHash(trust?.hash),
    chainId: trust?.chainId,
    height: trust?.height === undefined ? undefined : toInteger("the trust root's height", trust.height, 1n),
  };
  const clock = clockAt(now.getTime(), settingsOf({ trustingPeriod }).trustingPeriod);
  try {
    const text = receiptText(receipt);
    const file = decodeReceipt(text);
    const headers = [...file.earlierHeaders, file.header].map((encoded) => checkBlock(LightBlock.decode(encoded), file.chainId));
    if (headers.some((block, i) => block.height <= (headers[i - 1]?.height ?? 0n))) throw new Error("its headers are not by rising height");
    const last = headers.at(-1) as Block;
    const entry = provedEntry(file, provedLog(last, file.logProof));
    checkHeaders(headers, root, clock);
    return { entry, text, header: { chainId: file.chainId, height: last.height, hash: toHex(last.hash), time: formatTime(last.time) } };
  } catch (error) {
    throw error instanceof VstreamError ? error : new VerificationError(source, describe(error));
  }
}

function provedLog({ header }: Block, [inner, outer, ...more]: Uint8Array[]): Log {
  const value = inner && CommitmentProof.decode(inner).exist?.value;
  if (!inner || !outer || more.length > 0 || !value?.length) throw new Error("its proof of the log is not two proofs of existence");
  const ops = [
    { type: "ics23:iavl", key: logKey, data: inner },
    { type: "ics23:simple", key: utf8(storeName), data: outer },
  ];
  about("its proof of the log", () => checkProof(header.appHash, logKey, { value, ops }));
  return decodeLog(value);
}

function provedEntry({ path, entry: stated }: ReceiptFile, log: Log): Entry {
  const proved = about("its path", () => checkPath(log, EntryPath.decode(path)));
  const { stream, sequence, height } = proved;
  const kind = kinds[proved.kind];
  if (!kind || !equal(sha256(stated.value), proved.valueHash)) throw new Error("its value is not the one that was published");
  const entry = { stream, sequence, height, time: formatTime(proved.time), kind, value: stated.value, digest: toHex(proved.digest) };
  for (const name of Object.keys(entry) as (keyof Entry)[]) {
    if (stated[name] !== entry[name]) throw new Error(`its entry's ${name} is not what its path proves`);
  }
  return entry;
}

/** Verifies the last header from the root, through those in between as far as it must. */
function checkHeaders(headers: Block[], root: { hash: Uint8Array; chainId?: string; height?: bigint }, clock: Clock): void {
  const last = headers.at(-1) as Block;
  // It never gives the header's hash, which the checker must have from elsewhere.
  const otherRoot = (reason: string) =>
    new OtherRootError(`${reason}; verify with the hash of block ${last.height} from a source that you trust, or have the entry proved again with your root`);
  const start = headers.findIndex((block) => equal(block.hash, root.hash));
  let trusted = headers[start];
  if (root.chainId !== undefined && root.chainId !== last.header.chainId) {
    throw new OtherRootError(`it names the chain ${quote(last.header.chainId)}, and the root is of ${quote(root.chainId)}`);
  }
  if (!trusted) throw otherRoot("it has no header with the root's hash, and a newer root cannot verify");
  if (root.height !== undefined && root.height !== trusted.height) throw new OtherRootError(`the root's hash is that of height ${trusted.height}, not ${root.height}`);
  if (trusted === last) return about("its header", () => checkCommit(last));

  const follows = (from: Block, to: Block) => about(`its header at height ${to.height}`, () => step(from, to, clock)) === "verified";
  for (const next of headers.slice(start + 1)) {
    if (follows(trusted, last)) return;
    if (next === last || !follows(trusted, next)) throw otherRoot(`too few of the validators of height ${trusted.height} signed its header at height ${next.height}`);
    trusted = next;
  }
}

function about<T>(part: string, check: () => T): T {
  try {
    return check();
  } catch (error) {
    throw error instanceof VstreamError ? error : new Error(`${part} does not hold: ${describe(error)}`);
  }
}
