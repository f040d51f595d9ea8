import { describe } from "../errors.js";
import type { Address } from "../source/address.js";
import { type Json, string } from "../source/json.js";
import { PublishError } from "./errors.js";

const codes = {
  tooLarge: "sdk/21",
  insufficientFee: "sdk/13",
  expired: "sdk/30",
  accountSequence: "sdk/32",
  mempoolFull: "sdk/20",
  noGrant: "authz/2",
};

/** An error code from the chain. It is an answer and no failure of the node, so it is returned, not thrown. */
export class Refusal {
  constructor(
    readonly text: string,
    readonly codespace?: string,
    readonly code?: number,
  ) {}

  /** Stands for the same refusal by a mempool or a proxy, which has no code. */
  static tooLarge(text: string): Refusal {
    return new Refusal(text, "sdk", 21);
  }

  /** Reads the outcome of a query, a check or a transaction. */
  static in(result: Json, address: Address): Refusal | undefined {
    const code = Number(result.code ?? 0);
    return code === 0 ? undefined : new Refusal(address.hide(describe(causeIn(string(result.log)))), string(result.codespace), code);
  }

  is(name: keyof typeof codes): boolean {
    return `${this.codespace}/${this.code}` === codes[name];
  }

  /** The account sequence that a node wants, which it tells in no other way. */
  get expectedSequence(): bigint | undefined {
    const digits = this.is("accountSequence") ? /expected (\d+)/.exec(this.text)?.[1] : undefined;
    return digits === undefined ? undefined : BigInt(digits);
  }

  toError(what: string): PublishError {
    const advice = this.is("insufficientFee") ? "; set gasPrices that the node accepts" : this.is("noGrant") ? '; the owner must allow it with "tx vstream grant"' : "";
    return new PublishError("refused", `${what}: ${this.text}${advice}`, { codespace: this.codespace, code: this.code });
  }
}

/** Leaves out the message that x/authz quotes before the cause, values and all, and the stack trace after a panic. */
function causeIn(log: string): string {
  const quoted = log.includes("failed to execute message; message owner:") ? log.lastIndexOf(" : ") : -1;
  const [line = ""] = log.slice(quoted < 0 ? 0 : quoted + 3).split("\n", 1);
  return line.replace(/\p{Cc}+/gu, " ");
}
