// Reads valid JSON token by token, since parsing it would round large numbers.

export interface Token {
  kind: "key" | "string" | "scalar" | "open" | "close" | "comma";
  /** As it is written. An empty array or object is one scalar. */
  text: string;
}

const token = /("[^"\\]*(?:\\.[^"\\]*)*")(\s*:)?|\[\s*\]|\{\s*\}|[[\]{},]|[\w.+-]+/g;
const punctuation: Record<string, Token["kind"]> = { "[": "open", "{": "open", "]": "close", "}": "close", ",": "comma" };
/** Deeper levels are indented no further, or the text would grow with the square of the depth. */
const maxIndent = 16;
/** Likewise, every field repeats its parents' names. */
const maxFieldLength = 500;

export function isJson(text: string): boolean {
  try {
    JSON.parse(text);
    return true;
  } catch {
    return false;
  }
}

function* tokensOf(json: string): Generator<Token, void> {
  for (const [text, string, colon] of json.matchAll(token)) {
    if (string) yield { kind: colon ? "key" : "string", text: string };
    else yield { kind: (text.length === 1 && punctuation[text]) || "scalar", text };
  }
}

/** Yields the tokens, and the white space and colons that lay them out. */
export function* indented(json: string): Generator<Token | string, void> {
  let depth = 0;
  const newline = () => "\n" + "  ".repeat(Math.min(depth, maxIndent));
  for (const next of tokensOf(json)) {
    if (next.kind === "open") depth++;
    if (next.kind === "close") {
      depth--;
      yield newline();
    }
    yield next;
    if (next.kind === "key") yield ": ";
    if (next.kind === "open" || next.kind === "comma") yield newline();
  }
}

/** Yields each scalar, and each string without its quotes, under a name such as `bids.0.price`. The whole value's is empty. */
export function* fieldsOf(json: string): Generator<[field: string, text: string], void> {
  const parents: { field: string; index: number }[] = [];
  const within = (name: string | number) => `${parents.at(-1)?.field ? `${parents.at(-1)?.field}.` : ""}${name}`;
  let field = "";
  for (const { kind, text } of tokensOf(json)) {
    const parent = parents.at(-1);
    if (kind === "open") {
      parents.push({ field, index: 0 });
      field = within(0);
    } else if (kind === "close") parents.pop();
    else if (kind === "comma") field = within(parent ? ++parent.index : 0);
    else if (kind === "key") field = within(/^"[^.]+"$/.test(text) ? text.slice(1, -1) : text);
    else if (field.length <= maxFieldLength) yield [field, kind === "string" ? text.slice(1, -1) : text];
  }
}
