import { utf8 } from "../bytes.js";
import { newestEntry } from "../cell.js";
import { Client } from "../client/client.js";
import { existing } from "../client/history.js";
import type { Read } from "../client/reader.js";
import { stepsFrom } from "../client/steps.js";
import type { Entry } from "../entry.js";
import { BadRequestError, describe, NotFoundError, UnavailableError, VerificationError } from "../errors.js";
import { LightBlock } from "../gen/tendermint/types/types.js";
import { EntryPath } from "../gen/vstream/server/v1/archive.js";
import { checkId } from "../id.js";
import { type Integer, type ReadOptions, toInteger } from "../options.js";
import { NoAnswer } from "../source/pool.js";
import { type Link, linkTo } from "../source/source.js";
import type { Block } from "../verify/block.js";
import type { Light } from "../verify/light.js";
import { holderOf, lineageOf } from "../walk/lineage.js";
import { Paths, type ProvedEntry, serversOf } from "../walk/paths.js";
import { encodeReceipt, maxEarlierHeaders, maxReceiptBytes, type ReceiptFile } from "./file.js";
import { type Receipt, verifyReceipt } from "./verify.js";

/** How long sources may deny a proof or a header before that is taken as their last word, in milliseconds. */
const denialPatience = 1000;

/** An entry exists, but has no receipt: the chain has no log, the entry is older than the log, or no server has kept its path. */
export class NoPathError extends UnavailableError {
  override readonly name = "NoPathError";
}

/**
 * Returns the receipt of an entry under the newest header. Proving again renews it. It needs a
 * stream server. For an entry that a fork inherited, the receipt is that of the ancestor that
 * published it. It also carries the client's trust root, so a checker with that root needs nothing else.
 * It throws a NotFoundError if there is no such entry, and a {@link NoPathError} if the entry has no receipt.
 */
export async function prove(client: Client, id: string, sequence: Integer, options: ReadOptions = {}): Promise<Receipt> {
  const reader = Client.readerOf(client);
  const { pool, light } = reader;
  checkId(id);
  const wanted = toInteger("sequence", sequence, 1n);
  if (!light) throw new BadRequestError("a receipt needs a verified header, and verification is off");
  if (serversOf(pool).length === 0) throw new BadRequestError("a receipt needs a stream server, and there is none: nodes keep no paths");
  const scope = pool.scope.child(options.signal);
  return proveEntry({ reader, scope, id }, light, wanted).finally(() => scope.end());
}

async function proveEntry(read: Read, light: Light, sequence: bigint): Promise<Receipt> {
  const { reader, scope, id } = read;
  const { pool, prover, settings } = reader;
  const snapshot = await prover.head(scope, { id, committed: true, patience: settings.timeout });
  const head = existing(id, snapshot);
  if (sequence > head.sequence) throw new NotFoundError(`${id} has no sequence ${sequence}: it is at sequence ${head.sequence}`);

  const { log, proof } = await insist(read, () => prover.log(scope, snapshot)).catch((error: unknown) => {
    throw error instanceof NoAnswer && error.denials.size > 0 ? new NoPathError(`no source proves the log: ${error.reasons}`) : error;
  });
  if (!log?.size) throw new NoPathError("the chain has no log, or an empty one; receipts are for entries after its upgrade to format 2");
  const paths = new Paths(pool, scope, log, settings.timeout);
  const { proved, heirs } = await publisherOf(paths, linkTo(id, head), sequence);
  const header = snapshot.header as Block;
  const file = {
    chainId: pool.chainId,
    entry: await entryAt(read, paths.linkTo(proved)),
    path: EntryPath.encode(proved.path).finish(),
    logProof: proof.ops.map((op) => op.data),
    header: encode(header),
    earlierHeaders: [],
    ancestryHint: heirs,
  };
  return verifyReceipt(await withEarlierHeaders(read, light, file, header), { trust: { hash: header.hash } });
}

/** The stream's own path is asked for first, since an ancestry holds just as well for a stream that only copied it. */
async function publisherOf(paths: Paths, head: Link, sequence: bigint): Promise<{ proved: ProvedEntry; heirs: string[] }> {
  const own = await paths.nearest(head.stream, sequence);
  if (own?.sequence === sequence) return { proved: own, heirs: [] };
  const lineage = await lineageOf(paths, head, sequence);
  const holder = holderOf(lineage, sequence);
  const proved = holder === head ? undefined : await paths.nearest(holder.stream, sequence);
  if (proved?.sequence === sequence) return { proved, heirs: lineage.slice(0, lineage.indexOf(holder)).map(({ stream }) => stream) };

  const { failure, log } = paths;
  if (failure && !(failure instanceof NoAnswer && failure.denials.size > 0)) throw failure;
  const older = log.first > 1n ? `it is older than the log, which starts at the journal's entry ${log.first}, or ` : "";
  throw new NoPathError(
    `sequence ${sequence} of ${head.stream} has no path to the log (${failure?.reasons}): ` +
      `${older}the servers have dropped it or have a hole in their journal, or it was put into the genesis by hand`,
  );
}

/** Fetches the value, which a path has only the hash of. */
async function entryAt(read: Read, link: Link): Promise<Entry> {
  for await (const { cell } of stepsFrom(read, link, link.sequence - 1n, read.reader.settings.timeout)) return newestEntry(link.stream, cell);
  throw new Error("internal error: a walk gave no cell");
}

/** Without them the receipt still holds for its own header, so a failure is only a warning. */
async function withEarlierHeaders(read: Read, light: Light, file: ReceiptFile, header: Block): Promise<string> {
  const { reader, scope } = read;
  try {
    const earlier = await insist(read, () => reader.pool.any(scope, (endpoint) => light.bridge(endpoint, header)));
    const text = encodeReceipt({ ...file, earlierHeaders: earlier.map(encode) });
    if (earlier.length > maxEarlierHeaders || utf8(text).length > maxReceiptBytes) throw new Error(`${earlier.length} of them are beyond a receipt's limits`);
    return text;
  } catch (error) {
    scope.check();
    if (error instanceof VerificationError) throw error;
    light.options.warn(`the receipt lacks the headers that lead to it from the trust root: ${describe(error)}`);
    return encodeReceipt(file);
  }
}

function insist<T>({ reader, scope }: Read, op: () => Promise<T>): Promise<T> {
  return reader.pool.retry(scope, reader.settings.timeout, op, (error, waited) => {
    if (error.denials.size > 0 && waited >= denialPatience) throw error;
  });
}

const encode = ({ message }: Block) => LightBlock.encode(message).finish();
