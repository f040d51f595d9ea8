import { utf8 } from "../bytes.js";
import { quote } from "../errors.js";
import { maxExponentDigits, Scalar, type Value, wellFormed } from "./value.js";

const maxFieldBytes = 256;
const maxOperands = 256;
const maxOperandBytes = 1024;
const ops = ["==", "!=", "<", "<=", ">", ">=", "in", "starts_with", "exists"] as const;
/** A number to a person, and text to JSON. */
const looseNumber = /^([+-]?\.\d+|[+-]?\d+\.|\+\d+(\.\d+)?|[+-]?\d{1,3}([,_' ]\d{3})+(\.\d+)?|[+-]?\d+,\d+)$/;

/** A number is compared exactly as `String` writes it. For more digits, give a bigint or a numeric string. */
export type Operand = string | number | bigint | boolean | null;

/** A condition on one field of a JSON value. */
export interface Clause {
  /** Keys and array indexes joined by dots, or "." for the whole value. */
  field: string;
  op: (typeof ops)[number];
  /** An array for `in`. For `exists` it is true, the default, or false. */
  value?: Operand | readonly Operand[];
}

/** A checked clause. An == is held as an in with one operand. */
export class Test {
  readonly path: string[];
  readonly op: Exclude<Clause["op"], "==">;
  readonly operands: Scalar[];
  readonly operand: Scalar;

  constructor({ field, op, value }: Clause) {
    this.path = parseField(field);
    if (!ops.includes(op)) throw new Error(`op ${quote(op)} is not one of ${ops.join(" ")}`);
    if (value === undefined && op !== "exists") throw new Error(`${op} needs a value`);
    const values: unknown = op === "in" ? value : [value === undefined ? true : value];
    if (!Array.isArray(values) || values.length < 1 || values.length > maxOperands) throw new Error(`in needs an array of 1 to ${maxOperands} values`);
    this.op = op === "==" ? "in" : op;
    this.operands = Array.from(values, (each) => toOperand(op, each));
    this.operand = this.operands[0] as Scalar;
  }

  get wantsAbsence(): boolean {
    return this.op === "exists" && this.operand.text === "false";
  }

  holdsIn(document: Value): boolean {
    let field: Value | undefined = document;
    for (const key of this.path) {
      if (field instanceof Map) field = field.get(key);
      else field = Array.isArray(field) && /^(0|[1-9]\d*)$/.test(key) ? field[Number(key)] : undefined;
    }
    if (field === undefined) return this.wantsAbsence;
    return this.holdsFor(field instanceof Scalar ? field : composite);
  }

  /** Tests a field that is present. */
  holdsFor(field: Scalar): boolean {
    const { op, operand } = this;
    if (op === "exists") return !this.wantsAbsence;
    if (op === "in") return this.operands.some((each) => field.equals(each));
    if (op === "!=") return !field.equals(operand);
    if (op === "starts_with") return field.kind === "string" && field.text.startsWith(operand.text);
    const order = field.compare(operand);
    return (order < 0 && op.startsWith("<")) || (order > 0 && op.startsWith(">")) || (order === 0 && op.endsWith("="));
  }
}

/** Stands for an array or an object, which equals nothing and has no order. */
const composite = new Scalar("literal", "");

function toOperand(op: Clause["op"], value: unknown): Scalar {
  let operand;
  if (value instanceof Scalar) operand = value;
  else if (typeof value === "string") operand = new Scalar("string", wellFormed(value));
  else if (typeof value === "bigint" || (typeof value === "number" && Number.isFinite(value))) operand = new Scalar("number", String(value));
  else if (typeof value === "boolean" || value === null) operand = new Scalar("literal", String(value));
  else throw new Error(`${op} compares numbers, strings, true, false and null; for an array or an object, name a field inside it`);

  const { kind, text } = operand;
  if (utf8(text).length > maxOperandBytes) throw new Error(`a value has ${utf8(text).length} bytes, and the limit is ${maxOperandBytes}`);
  if (op === "exists" && (kind !== "literal" || text === "null")) throw new Error("exists takes true, false or no value");
  if (op === "starts_with" && kind !== "string") throw new Error("starts_with needs a string");
  if (/^[<>]/.test(op) && kind === "literal") throw new Error(`${op} needs a number or a string`);
  if (/^[<>]/.test(op) && looseNumber.test(text)) throw new Error(`${quote(text)} would be compared as text; write a number as JSON does, such as 0.5, -3 or 1000`);
  if (kind === "number" && !operand.decimal) throw new Error(`the exponent of ${text.slice(0, 40)} has more than ${maxExponentDigits} digits`);
  return operand;
}

function parseField(field: unknown): string[] {
  if (typeof field !== "string") throw new Error("field must be a string");
  if (field === ".") return [];
  if (utf8(field).length > maxFieldBytes) throw new Error(`the field has ${utf8(field).length} bytes, and the limit is ${maxFieldBytes}`);
  if (!/^([^\\]|\\[.\\[$*])*$/.test(field)) throw new Error(`in the field ${quote(field)}, a backslash must come before a dot, a backslash or one of [ $ *`);
  if (/\[|^\$(\.|$)|(^|\.)\*(\.|$)/.test(field.replace(/\\./g, "_"))) {
    throw new Error(`the field ${quote(field)} is not keys and indexes joined by dots, such as price or bids.0.price; there is no wildcard, and a key's own [ $ or * takes a backslash`);
  }
  const keys = wellFormed(field).match(/([^.\\]|\\.)+/g) ?? [""];
  if (field === "" || keys.join(".").length !== field.length) throw new Error(`the field ${quote(field)} has an empty key; write a.b, or "." for the whole value`);
  return keys.map((key) => key.replace(/\\(.)/g, "$1"));
}

/** Throws if the clauses surely cannot all hold. It does not find every contradiction. */
export function checkSatisfiable(tests: Test[]): void {
  for (const [i, a] of tests.entries()) {
    const j = tests.findIndex((b) => b !== a && excludes(a, b));
    if (j >= 0) throw new Error(`it can never match, since where[${Math.min(i, j)}] and where[${Math.max(i, j)}] cannot both hold`);
    const peers = tests.filter((b) => b.path.length === a.path.length && isWithin(b, a));
    if (a.op === "in" && !a.operands.some((operand) => peers.every((b) => allowsEqualOf(b, operand)))) {
      throw new Error(`it can never match, since other clauses rule out all that where[${i}] allows`);
    }
  }
}

function isWithin(inner: Test, outer: Test): boolean {
  return outer.path.every((key, i) => key === inner.path[i]);
}

function excludes(a: Test, b: Test): boolean {
  const [x, y] = [a.operand, b.operand];
  if (!isWithin(b, a) || b.wantsAbsence) return false;
  if (a.wantsAbsence) return true;
  if (b.path.length > a.path.length) return a.op !== "exists" && a.op !== "!=";
  if (a.op === "starts_with" && b.op === "starts_with") return !x.text.startsWith(y.text) && !y.text.startsWith(x.text);
  return a.op.startsWith(">") && b.op.startsWith("<") && !x.decimal === !y.decimal && (!a.holdsFor(y) || !b.holdsFor(x));
}

/** Reports whether the test may hold for some field that equals the operand. */
function allowsEqualOf(test: Test, operand: Scalar): boolean {
  if (test.holdsFor(operand)) return true;
  if (operand.kind === "string") return operand.decimal !== undefined && test.holdsFor(new Scalar("number", operand.text));
  // A number also equals strings of many spellings, so a test of text may hold for one.
  const { op, operand: own } = test;
  return operand.kind === "number" && (op === "starts_with" || (own.kind === "string" && (op === "!=" || (op !== "in" && !own.decimal))));
}
