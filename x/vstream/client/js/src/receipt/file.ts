// The file that docs/receipts.md specifies.
import { fromBase64, fromUtf8, toBase64, utf8 } from "../bytes.js";
import type { Entry } from "../entry.js";
import { quote } from "../errors.js";
import { idFault } from "../id.js";
import { tokensOf } from "../json.js";

/** The most bytes that a receipt may have: 8 MiB. */
export const maxReceiptBytes = 8 << 20;
export const maxEarlierHeaders = 100;
const version = 1;

/** Nothing in it is checked but its form. */
export interface ReceiptFile {
  chainId: string;
  entry: Omit<Entry, "kind"> & { kind: string };
  path: Uint8Array;
  logProof: Uint8Array[];
  header: Uint8Array;
  earlierHeaders: Uint8Array[];
  ancestryHint: string[];
}

export function encodeReceipt({ chainId, entry, path, logProof, header, earlierHeaders, ancestryHint }: ReceiptFile): string {
  const { stream, sequence, height, time, kind, digest } = entry;
  const value = fromUtf8(entry.value);
  const stated = { stream, sequence, height, time, kind, ...(value === undefined ? { value_base64: toBase64(entry.value) } : { value }), digest };
  const file = {
    version,
    chain_id: chainId,
    entry: stated,
    path: toBase64(path),
    log_proof: logProof.map(toBase64),
    header: toBase64(header),
    earlier_headers: earlierHeaders.length > 0 ? earlierHeaders.map(toBase64) : undefined,
    ancestry_hint: ancestryHint.length > 0 ? ancestryHint : undefined,
  };
  // JSON.stringify cannot write a bigint as a number. No string holds a line break, so only members match.
  const text = JSON.stringify(file, (_, value: unknown) => (typeof value === "bigint" ? String(value) : value), 2);
  return text.replace(/(\n +"(?:sequence|height)": )"(\d+)"/g, "$1$2") + "\n";
}

/** Returns a receipt's text, if it is within the limit and is UTF-8. */
export function receiptText(input: string | Uint8Array): string {
  if (input.length > maxReceiptBytes || (typeof input === "string" && utf8(input).length > maxReceiptBytes)) {
    throw new Error(`it is larger than the limit of ${maxReceiptBytes} bytes`);
  }
  const text = typeof input === "string" ? input : fromUtf8(input);
  if (text === undefined || halfSurrogate.test(text)) throw new Error("it is not UTF-8");
  return text.replace(/^\uFEFF/, "");
}

/** Refuses all that two parsers of JSON might read in two ways, so that whoever looks into a verified file sees the entry that was verified. */
export function decodeReceipt(text: string): ReceiptFile {
  let stated: unknown;
  try {
    stated = (JSON.parse(text) as { version?: unknown } | null)?.version;
  } catch {
    throw new Error("it is not JSON"); // the parser's message would quote the file
  }
  if (typeof stated === "number" && stated !== version) throw new Error(`it has format version ${stated}, and this release reads ${version}`);

  const file = members(parseExactly(text), (take) => {
    take("version", integer);
    return {
      chainId: take("chain_id", string),
      entry: take("entry", entry),
      path: take("path", binary),
      logProof: take("log_proof", listOf(binary)),
      header: take("header", binary),
      earlierHeaders: take("earlier_headers", optional(listOf(binary))) ?? [],
      ancestryHint: take("ancestry_hint", optional(listOf(string))) ?? [],
    };
  });
  if (file.earlierHeaders.length > maxEarlierHeaders) throw new Error(`it has more than ${maxEarlierHeaders} earlier headers`);
  if (file.ancestryHint.some((id) => idFault(id) !== undefined)) throw new Error("a hint in it is not a stream's ID");
  return file;
}

type Value = string | bigint | Value[] | Map<string, Value>;
/** Converts a member, which is undefined if it is left out. */
type Form<T> = (value: Value | undefined, name: string) => T;

const halfSurrogate = /\p{Cs}/u;

/** Reads valid JSON again, for what JSON.parse hides: repeated names, and how a number is spelled. */
function parseExactly(text: string): Value {
  const tokens = tokensOf(text);
  const next = () => tokens.next().value ?? "";
  const read = (token: string, depth: number): Value => {
    if (/^\d{1,20}$/.test(token)) return BigInt(token);
    if (token.startsWith('"')) {
      const value = JSON.parse(token) as string;
      if (halfSurrogate.test(value)) throw new Error("a string in it has half a surrogate pair");
      return value;
    }
    if (token === "[" && depth < 2) {
      const list = [];
      while ((token = next()) !== "]") list.push(read(token, depth + 1));
      return list;
    }
    if (token !== "{" || depth === 2) throw new Error(`it has ${quote(token)} where a receipt has no such thing`);
    const object = new Map<string, Value>();
    while ((token = next()) !== "}") {
      const name = read(token, depth + 1) as string;
      if (object.has(name)) throw new Error(`it has the member ${quote(name)} twice`);
      object.set(name, read(next(), depth + 1));
    }
    return object;
  };
  return read(next(), 0);
}

/** Lets `read` take an object's members, and refuses any that it leaves. */
function members<T>(object: Value | undefined, read: (take: <M>(name: string, form: Form<M>) => M) => T): T {
  if (!(object instanceof Map)) throw new Error("it, or its entry, is not a JSON object");
  const left = new Set(object.keys());
  const result = read((name, form) => {
    left.delete(name);
    return form(object.get(name), name);
  });
  for (const name of left) throw new Error(`it has the unknown member ${quote(name)}`);
  return result;
}

function malformed(name: string, wanted: string): never {
  throw new Error(`its member ${name} is missing, or is not ${wanted}`);
}

const string: Form<string> = (value, name) => (typeof value === "string" ? value : malformed(name, "a string"));
const integer: Form<bigint> = (value, name) => (typeof value === "bigint" ? value : malformed(name, "a number"));

const binary: Form<Uint8Array> = (value, name) => {
  const text = string(value, name);
  const bytes = /^[A-Za-z0-9+/]*={0,2}$/.test(text) && text.length % 4 === 0 ? fromBase64(text) : undefined;
  return bytes && toBase64(bytes) === text ? bytes : malformed(name, "plain base64");
};

function listOf<T>(form: Form<T>): Form<T[]> {
  return (value, name) => (Array.isArray(value) ? value.map((item) => form(item, name)) : malformed(name, "a list"));
}

function optional<T>(form: Form<T>): Form<T | undefined> {
  return (value, name) => (value === undefined ? undefined : form(value, name));
}

const entry: Form<ReceiptFile["entry"]> = (object) =>
  members(object, (take) => {
    const [text, bytes] = [take("value", optional(string)), take("value_base64", optional(binary))];
    if ((text === undefined) === (bytes === undefined)) throw new Error("its entry must have either value or value_base64");
    return {
      stream: take("stream", string),
      sequence: take("sequence", integer),
      height: take("height", integer),
      time: take("time", string),
      kind: take("kind", string),
      value: bytes ?? utf8(text ?? ""),
      digest: take("digest", string),
    };
  });
