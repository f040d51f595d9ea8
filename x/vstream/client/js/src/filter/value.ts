// JSON as filters read it. JSON.parse would round numbers, and filters compare them exactly.
import { compare, fromUtf8, utf8 } from "../bytes.js";
import { tokensOf } from "../json.js";

const maxDepth = 128;
export const maxExponentDigits = 15;

/** sign × 0.digits × 10^place, where digits has no leading or trailing zeros. */
interface Decimal {
  sign: number;
  digits: string;
  place: number;
}

/** Anything but an array or an object. `text` is a string's content, or else the JSON text. */
export class Scalar {
  constructor(
    readonly kind: "string" | "number" | "literal",
    readonly text: string,
  ) {}

  /** The value of a number or a numeric string. */
  get decimal(): Decimal | undefined {
    const [, minus, whole, fraction = "", exponent = ""] = /^(-?)(0|[1-9]\d*)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/.exec(this.text) ?? [];
    if (whole === undefined || exponent.replace(/^[+-]?0*/, "").length > maxExponentDigits) return undefined;
    const digits = (whole + fraction).replace(/^0+/, "");
    let end = digits.length;
    while (digits[end - 1] === "0") end--;
    if (end === 0) return { sign: 0, digits: "", place: 0 };
    return { sign: minus ? -1 : 1, digits: digits.slice(0, end), place: digits.length - fraction.length + Number(exponent) };
  }

  equals(operand: Scalar): boolean {
    if (this.kind !== "number" && operand.kind !== "number") return this.kind === operand.kind && this.text === operand.text;
    return operand.decimal !== undefined && this.compare(operand) === 0;
  }

  /** Orders by value or by code points, as the operand decides. NaN means no order. */
  compare(operand: Scalar): number {
    const [a, b] = [this.decimal, operand.decimal];
    if (!b) return this.kind === "string" ? compare(utf8(this.text), utf8(operand.text)) : NaN;
    if (!a) return NaN;
    return a.sign - b.sign || a.sign * (a.place - b.place || (a.digits < b.digits ? -1 : Number(a.digits > b.digits)));
  }
}

export type Value = Scalar | Value[] | Map<string, Value>;

/** Replaces each surrogate that lacks its pair with U+FFFD. */
export function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, "\ufffd");
}

/** Returns nothing unless the bytes are one JSON text in UTF-8, nested at most 128 deep. Of repeated keys the last counts. */
export function parseValue(bytes: Uint8Array, onRepeated?: (key: string) => void): Value | undefined {
  const text = fromUtf8(bytes) ?? "";
  try {
    JSON.parse(text);
  } catch {
    return undefined;
  }

  const top: Value[] = [];
  const open: { parent: Value[] | Map<string, Value>; key?: string }[] = [];
  for (const token of tokensOf(text)) {
    if (token === "]" || token === "}") {
      open.pop();
      continue;
    }
    const value = token === "[" ? [] : token === "{" ? new Map<string, Value>() : scalarOf(token);
    const place = open.at(-1) ?? { parent: top };
    if (Array.isArray(place.parent)) {
      place.parent.push(value);
    } else if (place.key === undefined) {
      place.key = (value as Scalar).text;
    } else {
      if (place.parent.has(place.key)) onRepeated?.(place.key);
      place.parent.set(place.key, value);
      place.key = undefined;
    }
    if (!(value instanceof Scalar) && open.push({ parent: value }) > maxDepth) return undefined;
  }
  return top[0];
}

/** Turns a value into what JSON.parse would give, but for its numbers. */
export function plain(value: Value, number: (scalar: Scalar) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => plain(item, number));
  if (value instanceof Map) return Object.fromEntries(Array.from(value, ([key, member]) => [key, plain(member, number)]));
  return value.kind === "number" ? number(value) : value.kind === "string" ? value.text : JSON.parse(value.text);
}

function scalarOf(token: string): Scalar {
  if (token.startsWith('"')) return new Scalar("string", wellFormed(JSON.parse(token) as string));
  return new Scalar(/^[a-z]/.test(token) ? "literal" : "number", token);
}
