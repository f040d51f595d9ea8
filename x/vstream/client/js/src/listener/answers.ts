// Reads answers. A member that is unknown is ignored, and one that is missing or of another type is an error.
import { fromBase64, utf8 } from "../bytes.js";
import type { Entry } from "../entry.js";
import { describe } from "../errors.js";
import { parseValue, plain, type Scalar } from "../filter/value.js";
import { snakeCase } from "../json.js";
import type { Batch, DeliveryOptions, Gap, Info, Parked, Status, Token } from "./types.js";

export type Reader<T> = (value: unknown) => T;

/** Parses JSON without rounding: a number that JavaScript's cannot hold becomes a bigint, or if it is no integer a string. */
export function parseExactly(bytes: Uint8Array): unknown {
  const value = parseValue(bytes);
  return value && plain(value, exactNumber);
}

function exactNumber({ text, decimal }: Scalar): number | bigint | string {
  const [digits = ""] = text.split(/e/i);
  if (digits.length <= 15 && Math.abs(decimal?.place ?? 0) < 300) return Number(text);
  return /^-?\d+$/.test(text) ? BigInt(text) : text;
}

/** The message never shows a value, which may be a secret. */
function check<T>(wanted: string, holds: (value: unknown) => boolean): Reader<T> {
  return (value) => {
    if (!holds(value)) throw new Error(value === undefined ? "is missing" : `is not ${wanted}`);
    return value as T;
  };
}

export const text = check<string>("a string", (value) => typeof value === "string");
export const confirmation = check<true>("true", (value) => value === true);
export const object = check<Record<string, unknown>>("an object", (value) => typeof value === "object" && value !== null && !Array.isArray(value));
const array = check<unknown[]>("an array", Array.isArray);
const flag = check<boolean>("true or false", (value) => typeof value === "boolean");
const whole = check<number | bigint>("a whole number", (value) => typeof value === "bigint" || Number.isSafeInteger(value));
const integer: Reader<bigint> = (value) => BigInt(whole(value));
const count: Reader<number> = (value) => Number(whole(value));
const oneOf = <T extends string>(...words: T[]) => check<T>(words.join(" or "), (value) => words.includes(value as T));
const matching = (wanted: string, pattern: RegExp) => check<string>(wanted, (value) => typeof value === "string" && pattern.test(value));
const time = matching("a time", /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d/);

function optional<T, const Absent = undefined>(read: Reader<T>, absent?: Absent): Reader<T | NoInfer<Absent>> {
  return (value) => (value === undefined || value === null ? (absent as Absent) : read(value));
}

function within<T>(place: string, read: Reader<T>, value: unknown): T {
  try {
    return read(value);
  } catch (error) {
    throw new Error(`${place}${/^[.[]/.test(describe(error)) ? "" : " "}${describe(error)}`, { cause: error });
  }
}

export function list<T>(read: Reader<T>): Reader<T[]> {
  return (value) => array(value).map((item, i) => within(`[${i}]`, read, item));
}

/** What is absent is left out. */
function record<T>(readers: { [Name in keyof Required<T>]: Reader<T[Name]> }): Reader<T> {
  const members = Object.entries<Reader<unknown>>(readers).map(([name, read]) => ({ name, read, key: snakeCase(name) }));
  return (value) => {
    const [given, result] = [object(value), {} as Record<string, unknown>];
    for (const { name, read, key } of members) {
      const member = within(`.${key}`, read, given[key]);
      if (member !== undefined) result[name] = member;
    }
    return result as T;
  };
}

const units: Record<string, number> = { h: 3_600_000, m: 60_000, s: 1000, ms: 1, µs: 1e-3, ns: 1e-6 };
const durationText = matching("a duration", /^([\d.]+(h|ms?|[µn]?s)){1,3}$/);
const duration: Reader<number> = (value) =>
  [...durationText(value).matchAll(/([\d.]+)([^\d.]+)/g)].reduce((sum, [, amount, unit = ""]) => sum + Number(`${amount}e3`) * (units[unit] ?? 0), 0) / 1000;

const entryFields = record<Omit<Entry, "value"> & { value?: string; valueBase64?: string }>({
  stream: text,
  sequence: integer,
  height: integer,
  time,
  kind: oneOf("update", "finish", "fail"),
  value: optional(text),
  valueBase64: optional(text),
  digest: matching("32 bytes in hex", /^[\da-f]{64}$/),
});

const entry: Reader<Entry> = (json) => {
  const { value, valueBase64, ...fields } = entryFields(json);
  if ((value === undefined) === (valueBase64 === undefined)) throw new Error("must have either value or value_base64");
  return { ...fields, value: value === undefined ? within(".value_base64", () => fromBase64(valueBase64 ?? ""), json) : utf8(value) };
};

const streamGap = record<Gap & { stream: string }>({ stream: text, firstSequence: integer, lastSequence: integer });
const blockGap = record<{ firstHeight: bigint; lastHeight: bigint }>({ firstHeight: optional(integer, 0n), lastHeight: integer });
const gaps: Reader<Gap[]> = (value) => list<Gap>((gap) => (object(gap).stream ? streamGap(gap) : blockGap(gap)))(value ?? []);

/** A batch as it travels. */
export type Delivery = Omit<Batch, "ack" | "nack" | "extend"> & { batch: number; previous?: number };

export const delivery = record<Delivery>({
  batch: count,
  previous: optional(count),
  delivery: count,
  partition: count,
  endsBlock: flag,
  replay: optional(flag, false),
  gaps,
  entries: list(entry),
});

export const info = record<Info>({
  name: text,
  filters: list(object),
  fromHeight: optional(integer),
  fromNext: optional(flag),
  since: optional(time),
  after: optional(record<{ stream: string; sequence: bigint }>({ stream: text, sequence: optional(integer, 0n) })),
  options: record<DeliveryOptions>({
    batchSize: count,
    ackTimeout: duration,
    onGap: oneOf("block_stream", "report"),
    maxDeliveries: optional(count, 0),
    window: count,
    partitions: count,
    retryDelay: duration,
    maxRetryDelay: duration,
    webhook: optional(record<{ url: string }>({ url: text })),
  }),
  started: flag,
  status: record<Status>({
    checkpoint: integer,
    lag: integer,
    gaps,
    heldStreams: count,
    subscribers: count,
    redeliveries: count,
    parked: count,
    oldestUnacked: optional(time),
    lastError: optional(text),
    problem: optional(text),
    holdsRetention: optional(flag, false),
  }),
  webhookSecret: optional(text),
});

export const parked = record<Parked>({ id: integer, entry, reason: text, parkedAt: time, replaying: flag });

const tokenFields = { name: text, role: oneOf("manage", "consume"), listeners: optional(text), prefixes: optional(list(text)), createdAt: time };
export const token = record<Token>(tokenFields);
export const newToken = record<Token & { token: string }>({ ...tokenFields, token: text });

/** Reads the result of a method. */
export const resultOf = <T>(read: Reader<T>, value: unknown): T => within("result", read, value);
