import { sha256 } from "@noble/hashes/sha2.js";
import { toHex, utf8 } from "../bytes.js";
import { allKinds, type Kind } from "../entry.js";
import { BadRequestError, describe, quote } from "../errors.js";
import { idFault, prefixFault, whyNoMatch } from "../id.js";
import type { Names } from "../journal/tree.js";
import { checkSatisfiable, type Clause, Test } from "./clause.js";
import { parseValue, plain, Scalar, type Value } from "./value.js";

const maxFilters = 16;

/** Matches an entry if every part that is present holds. It needs a stream or a prefix, and either may match. */
export interface Filter {
  /** Up to 256. */
  streams?: readonly string[];
  /** Up to 64. The empty prefix names every stream. */
  prefixes?: readonly string[];
  kinds?: readonly Kind[];
  /** Up to 32 conditions on a JSON value. */
  where?: readonly Clause[];
}

/** One filter, 1 to 16 of them, or either as JSON text, in which numbers keep all their digits. */
export type Filters = Filter | readonly Filter[] | string;

interface Compiled {
  streams: Set<string>;
  prefixes: string[];
  kinds: readonly Kind[];
  tests: Test[];
}

/** Matches entries against a set of filters, by the rules of the Go package `filter` for new ones. */
export class Matcher implements Names {
  private readonly compiled: Compiled[];

  constructor(filters: Filters) {
    try {
      const given = typeof filters === "string" ? parseFilters(filters) : filters;
      const all = (Array.isArray(given) ? given : [given]) as Filter[];
      if (all.length < 1 || all.length > maxFilters) throw new Error(`there are ${all.length} filters, and there must be 1 to ${maxFilters}`);
      this.compiled = items("filters", all, maxFilters, compile);
    } catch (error) {
      throw new BadRequestError(`invalid filter: ${describe(error)}`);
    }
  }

  get filters(): Names["filters"] {
    return this.compiled.map(({ streams, prefixes }) => ({ streams: [...streams], prefixes }));
  }

  /** It is stored in cursors, so it must never change for the same filters. Order makes no difference. */
  get fingerprint(): string {
    const set = (texts: Iterable<string>) => JSON.stringify([...new Set(texts)].sort());
    const clause = ({ path, op, operands }: Test) => JSON.stringify([path, op, set(operands.map(({ kind, text }) => `${kind} ${text}`))]);
    const filters = this.compiled.map(({ streams, prefixes, kinds, tests }) => set(streams) + set(prefixes) + set(kinds) + set(tests.map(clause)));
    return toHex(sha256(utf8(set(filters))).subarray(0, 8));
  }

  include(id: string): boolean {
    return this.compiled.some((filter) => names(filter, id));
  }

  /** Returns the indexes of the filters that match. The value is parsed at most once, and only if a clause needs it. */
  match(id: string, kind: Kind, value: Uint8Array): number[] {
    let parsed: { document: Value | undefined } | undefined;
    const holds = (test: Test) => {
      const { document } = (parsed ??= { document: parseValue(value) });
      return document !== undefined && test.holdsIn(document);
    };
    return this.compiled.flatMap((filter, i) => (names(filter, id) && filter.kinds.includes(kind) && filter.tests.every(holds) ? [i] : []));
  }
}

function parseFilters(text: string): unknown {
  const parsed = parseValue(utf8(text), (key) => {
    throw new Error(`the member ${quote(key)} is repeated`);
  });
  if (parsed === undefined) throw new Error("the text is not JSON, or is nested too deep");
  return plain(parsed, (number) => number);
}

function names({ streams, prefixes }: Compiled, id: string): boolean {
  return streams.has(id) || prefixes.some((prefix) => id.startsWith(prefix));
}

function compile(filter: Filter): Compiled {
  checkMembers(filter, ["streams", "prefixes", "kinds", "where"]);
  const streams = items("streams", filter.streams, 256, (id) => checkName(id, idFault(id)));
  const prefixes = items("prefixes", filter.prefixes, 64, (prefix) => checkName(prefix, prefixFault(prefix)));
  if (streams.length + prefixes.length === 0) throw new Error("it needs streams or prefixes; the empty prefix names every stream");
  const kinds = items("kinds", filter.kinds ?? allKinds, Infinity, (kind) => {
    if (!allKinds.includes(kind)) throw new Error(`${quote(kind)} is not update, finish or fail`);
    return kind;
  });
  if (kinds.length === 0) throw new Error("kinds is empty, so it can never match; leave it out to match every kind");
  const tests = items("where", filter.where, 32, (clause) => {
    checkMembers(clause, ["field", "op", "value"]);
    return new Test(clause);
  });
  checkSatisfiable(tests);
  return { streams: new Set(streams), prefixes, kinds, tests };
}

/** A misspelt member would otherwise widen the filter unnoticed. */
function checkMembers(value: unknown, known: string[]): void {
  if (typeof value !== "object" || value === null || Array.isArray(value) || value instanceof Scalar) throw new Error(`it is not an object with ${known.join(", ")}`);
  const unknown = Object.keys(value).find((member) => !known.includes(member));
  if (unknown !== undefined) throw new Error(`the member ${quote(unknown)} is unknown; there are ${known.join(", ")}`);
}

function checkName(name: string, fault: string | undefined): string {
  if (fault !== undefined) throw new Error(`${quote(name)} ${fault}`);
  const reason = whyNoMatch(name);
  if (reason !== undefined) throw new Error(reason);
  return name;
}

/** Converts each item of a list that may be left out, and names the one that is wrong. */
function items<T, U>(name: string, list: readonly T[] | undefined, limit: number, convert: (item: T) => U): U[] {
  const all = list ?? [];
  if (!Array.isArray(all)) throw new Error(`${name} must be an array`);
  if (all.length > limit) throw new Error(`${name} has ${all.length} items, and the limit is ${limit}`);
  return Array.from(all, (item: T, i) => {
    try {
      return convert(item);
    } catch (error) {
      throw new Error(`${name}[${i}]: ${describe(error)}`, { cause: error });
    }
  });
}
