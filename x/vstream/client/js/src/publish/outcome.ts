// Finds out what became of transactions, by the best means that the nodes allow: blocks and their
// results, then an index, then the streams themselves.
import { sha256 } from "@noble/hashes/sha2.js";
import { toHex } from "../bytes.js";
import { describe } from "../errors.js";
import type { Scope } from "../scope.js";
import { Declined } from "../source/meaning.js";
import { NoAnswer } from "../source/pool.js";
import type { Chain } from "./chain.js";
import { PublishError } from "./errors.js";
import type { Executed } from "./node.js";
import type { Parcel, Part } from "./parcel.js";
import { Refusal } from "./refusal.js";
import type { Draft, Signing } from "./signing.js";
import { matches, Tail } from "./stored.js";
import type { Transaction } from "./writes.js";

/** How long an index may take to know of a committed transaction, in milliseconds. */
const indexLag = 5000;

const unknownCause = new Refusal("the nodes give no results, so the cause is unknown");

/** One signing of a parcel. */
export interface Attempt {
  parcel: Parcel;
  draft: Draft;
  hash: string;
  /** How many of its requests may have reached a mempool. */
  arrivals: number;
}

export interface Success {
  parcel: Parcel;
  height: bigint;
  /** What the parcel's first item got. */
  first: bigint;
  transaction?: Transaction;
}

export const hashOf = (tx: Uint8Array): string => toHex(sha256(tx)).toUpperCase();

/** Looks for attempts that all start with the same group. After an error it goes on where it was. */
export class Search {
  /** No attempt has succeeded up to this height. */
  searched = 0n;
  /** Why attempts failed in their blocks, having paid their fees. */
  readonly failures: Refusal[] = [];
  private unindexedSince: number | undefined;

  constructor(
    private readonly chain: Chain,
    private readonly signing: Signing,
  ) {}

  /** Takes the attempts whose account sequences are used up at the height. */
  async through(scope: Scope, height: bigint, attempts: Attempt[]): Promise<Success | undefined> {
    // Where only values tell, a longer parcel must not be taken for its start.
    const longestFirst = attempts.toSorted((a, b) => b.parcel.groups.length - a.parcel.groups.length);
    for (; this.searched < height; this.searched++) {
      const at = this.searched + 1n;
      if (attempts.every(({ draft }) => draft.expiry < at)) break;
      const txs = await this.chain.askIfAllowed(scope, (node, scope) => node.transactions(scope, at));
      if (txs instanceof Declined) return this.withoutBlocks(scope, height, longestFirst);
      const success = await this.inBlock(scope, at, txs, longestFirst);
      if (success) return success;
    }
    return undefined;
  }

  private async inBlock(scope: Scope, height: bigint, txs: Uint8Array[], attempts: Attempt[]): Promise<Success | undefined> {
    const hashes = txs.map(hashOf);
    const included = attempts.filter(({ hash }) => hashes.includes(hash));
    if (included.length === 0) return undefined;
    const others = txs.filter((_, i) => !included.some(({ hash }) => hash === hashes[i]));

    let results;
    try {
      results = await this.chain.askIfAllowed(scope, (node, scope) => node.results(scope, height, txs.length));
    } catch (error) {
      // The results may be late, and a cell that shows success will do. Anything less waits for the results.
      const success = await this.withoutResults(scope, height, included, others).catch(() => undefined);
      if (success) return success;
      throw error;
    }
    if (results instanceof Declined) {
      const success = await this.withoutResults(scope, height, included, others);
      if (!success) this.failures.push(unknownCause);
      return success;
    }
    for (const attempt of included) {
      const result = results[hashes.indexOf(attempt.hash)] as Executed | Refusal;
      if (!(result instanceof Refusal)) return this.decode(attempt, height, result);
      if (!result.is("expired") && !result.is("accountSequence")) this.failures.push(result);
    }
    return undefined;
  }

  /** A stream's having our values shows that our transaction put them there only if no other in the block names the stream. */
  private async withoutResults(scope: Scope, height: bigint, included: Attempt[], others: Uint8Array[]): Promise<Success | undefined> {
    for (const { parcel, hash } of included) {
      const witness = parcel.parts.find(({ stream }) => stream === parcel.groups.at(-1)?.items[0]?.stream) as Part;
      const found = await this.locate(scope, witness, height);
      if (found?.height !== height) continue;
      // Every message of the module starts with the owner and the name, each after its tag and length.
      const { owner, name, id } = witness.stream;
      const mention = new RegExp(`${literal(owner)}\\x12[^]{1,2}${literal(name)}`, "i");
      if (others.some((tx) => mention.test(new TextDecoder("latin1").decode(tx)))) {
        throw new PublishError("unknown-outcome", `two transactions for ${id} are in block ${height}, and the nodes do not give the results that would tell them apart`);
      }
      return { parcel, height, first: parcel.isFork ? found.first : firstOf(parcel), transaction: { hash } };
    }
    return undefined;
  }

  /** Without an index too, a competitor with the same key and the same values is taken for this publisher. */
  private async withoutBlocks(scope: Scope, height: bigint, attempts: Attempt[]): Promise<Success | undefined> {
    for (const parcel of new Set(attempts.map((attempt) => attempt.parcel))) {
      const places = await Promise.all(parcel.parts.map((part) => this.locate(scope, part, height)));
      const [place] = places;
      if (!place || places.some((each) => each?.height !== place.height)) continue;

      for (const attempt of attempts.filter((attempt) => attempt.parcel === parcel)) {
        const found = await this.chain.ask(scope, (node, scope) => node.lookUp(scope, attempt.hash));
        if (found === "no-index") return { parcel, ...place };
        if (found !== "not-found" && !(found.result instanceof Refusal)) return this.decode(attempt, found.height, found.result);
      }
      if (Date.now() - (this.unindexedSince ??= Date.now()) < indexLag) throw new Wait();
      throw new PublishError("unknown-outcome", `block ${place.height} has the values, but the nodes give no blocks, and their index does not show that this publisher wrote them`);
    }
    // Unless an index says otherwise, one of them has used the account sequence, and paid for failing.
    const found = await Promise.all(attempts.map(({ hash }) => this.chain.ask(scope, (node, scope) => node.lookUp(scope, hash))));
    if (found.includes("no-index")) this.failures.push(unknownCause);
    for (const each of found) if (typeof each === "object" && each.result instanceof Refusal) this.failures.push(each.result);
    return undefined;
  }

  /** Returns where a part's items are, if its stream has them in their place. */
  private async locate(scope: Scope, { stream, first: least, items }: Part, height: bigint): Promise<{ first: bigint; height: bigint } | undefined> {
    const { entries, oldest } = await new Tail(stream, least, height).read(scope, this.chain);
    const first = items[0]?.fork && oldest ? oldest.first : least;
    const stored = items.map((_, i) => entries.get(first + BigInt(i)));
    return stored[0] && items.every((item, i) => matches(item, stored[i])) ? { first, height: stored[0].height } : undefined;
  }

  private decode({ parcel, hash }: Attempt, height: bigint, { data, gasUsed }: Executed): Success {
    try {
      const reached = this.signing.sequencesIn(data);
      const [last = 0n] = reached;
      if (parcel.isFork ? last < 1n : reached.join() !== parcel.reaches.join()) throw new Error("it has other sequences than the transaction names");
      return { parcel, height, first: parcel.isFork ? last : firstOf(parcel), transaction: { hash, gasUsed } };
    } catch (error) {
      throw new NoAnswer(`the result of transaction ${hash} is malformed: ${describe(error)}`, new Map());
    }
  }
}

/** Asks for another try although nothing is wrong. */
export class Wait extends Error {}

const firstOf = (parcel: Parcel) => (parcel.parts[0] as Part).first;

/** Of the characters that an ID may hold, only the dot has a meaning in a pattern. */
const literal = (text: string) => text.replaceAll(".", "\\.");
