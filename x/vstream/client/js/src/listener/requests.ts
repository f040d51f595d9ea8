// Writes requests. A member that the protocol lacks is passed on, for the server to refuse by name.
import { BadRequestError, quote } from "../errors.js";
import type { Filters } from "../filter/matcher.js";
import { snakeCase } from "../json.js";
import { toInteger } from "../options.js";
import { periodOf } from "../period.js";
import { formatTime } from "../time.js";
import type { Definition, DeliveryOptions, Update } from "./types.js";

/** JSON text that goes out as it is. */
class Verbatim {
  constructor(readonly text: string) {}
}

export function encodeRequest(id: number, method: string, params: unknown[]): string {
  return encode({ jsonrpc: "2.0", id, method: `vstream_${method}`, params: params.slice(0, params.findLastIndex((param) => param !== undefined) + 1) });
}

/** Unlike JSON.stringify it writes a bigint, and does not turn NaN into null. */
function encode(value: unknown): string {
  if (value instanceof Verbatim) return value.text;
  if (typeof value === "bigint") return String(value);
  if (typeof value === "number" && !Number.isFinite(value)) throw new BadRequestError(`${value} is not a number that a server takes`);
  if (Array.isArray(value)) return `[${value.map(encode).join()}]`;
  if (typeof value !== "object" || value === null || value instanceof Date) return JSON.stringify(value) ?? "null";
  const members = Object.entries(value).filter(([, member]) => member !== undefined);
  return `{${members.map(([name, member]) => `${JSON.stringify(snakeCase(name))}:${encode(member)}`).join()}}`;
}

export function definitionOf(definition: Definition): object {
  const { filters, fromHeight, after, options } = definition;
  const { since } = periodOf(definition);
  return {
    ...definition,
    filters: filtersOf(filters),
    fromHeight: fromHeight === undefined ? undefined : toInteger("fromHeight", fromHeight, 0n),
    since: since === undefined ? undefined : formatTime(since),
    after: after && { ...after, sequence: toInteger("after.sequence", after.sequence, 0n) },
    options: optionsOf(options),
  };
}

export function updateOf(update: Update): object {
  const { filters, options, reset } = update;
  return { ...update, filters: filtersOf(filters), options: optionsOf(options), reset: reset === undefined ? undefined : toInteger("reset", reset, 0n) };
}

export function durationOf(name: string, millis: unknown): string | undefined {
  if (millis === undefined) return undefined;
  if (typeof millis !== "number" || !(millis > 0 && millis < 2 ** 43)) throw new BadRequestError(`${name} is ${quote(millis)}, and must be a positive number of milliseconds`);
  return `${Math.ceil(millis)}ms`;
}

function optionsOf(options: Partial<DeliveryOptions> | undefined): object | undefined {
  const durations = (["ackTimeout", "retryDelay", "maxRetryDelay"] as const).map((name) => [name, durationOf(name, options?.[name])] as const);
  return options && { ...options, ...Object.fromEntries(durations) };
}

function filtersOf(filters: Filters | undefined): unknown {
  if (typeof filters !== "string") return filters === undefined || Array.isArray(filters) ? filters : [filters];
  try {
    return new Verbatim(Array.isArray(JSON.parse(filters)) ? filters : `[${filters}]`);
  } catch {
    throw new BadRequestError("invalid filter: the text is not JSON");
  }
}
