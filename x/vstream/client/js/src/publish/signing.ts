import { randomBytes } from "@noble/hashes/utils.js";
import { equal, fromBase64, noBytes, toHex } from "../bytes.js";
import { BadRequestError, describe, quote } from "../errors.js";
import type { BaseAccount } from "../gen/cosmos/auth/v1beta1/auth.js";
import { MsgExec, MsgExecResponse } from "../gen/cosmos/authz/v1beta1/tx.js";
import { TxMsgData } from "../gen/cosmos/base/abci/v1beta1/abci.js";
import { PubKey } from "../gen/cosmos/crypto/secp256k1/keys.js";
import { SignMode } from "../gen/cosmos/tx/signing/v1beta1/signing.js";
import { AuthInfo, TxBody, TxRaw } from "../gen/cosmos/tx/v1beta1/tx.js";
import type { Any } from "../gen/google/protobuf/any.js";
import { MsgUpdateStateResponse } from "../gen/vstream/v1/tx.js";
import { PublishError } from "./errors.js";
import type { PublisherOptions } from "./options.js";

const ethereumKey = "/cosmos.evm.crypto.v1.ethsecp256k1.PubKey";
const keyTypes: Partial<Record<string, string>> = { secp256k1: "/cosmos.crypto.secp256k1.PubKey", eth_secp256k1: ethereumKey, ethsecp256k1: ethereumKey };

/** A transaction, but for its memo and its signature. */
export interface Draft {
  messages: Any[];
  account: Pick<BaseAccount, "accountNumber" | "sequence">;
  gas: bigint;
  /** The last block that may include it. */
  expiry: bigint;
}

/** An amount is in units of 10^-18, as the SDK's decimals are. */
type Amounts = { denom: string; amount: bigint }[];
const one = 10n ** 18n;

/** Encodes and signs the transactions of one key. */
export class Signing {
  readonly owner: string;
  private readonly fees: Amounts;
  private readonly gasPrices: Amounts;

  static async of(options: PublisherOptions): Promise<Signing> {
    if (typeof options.signer?.signDirect !== "function") throw new BadRequestError("signer must sign in direct mode, as CosmJS's DirectSecp256k1HdWallet does");
    const [account] = await options.signer.getAccounts();
    if (!account) throw new BadRequestError("the signer has no account");
    const typeUrl = options.publicKeyType ?? keyTypes[account.algo];
    if (!typeUrl) throw new BadRequestError(`the signer's key is of the kind ${quote(account.algo)}; name its type URL in publicKeyType`);
    return new Signing(options, account.address, { typeUrl, value: PubKey.encode({ key: account.pubkey }).finish() });
  }

  private constructor(
    private readonly options: PublisherOptions,
    readonly address: string,
    private readonly publicKey: Any,
  ) {
    for (const name of ["owner", "feeGranter"] as const) {
      const given = options[name];
      if (given !== undefined && !/^[\w.-]+1[a-z\d]{6,}$/i.test(given)) throw new BadRequestError(`${name} is ${quote(given)}, which is not an address`);
    }
    if (options.fees && options.gasPrices) throw new BadRequestError("give gasPrices or fees, not both");
    this.owner = (options.owner ?? address).toLowerCase();
    this.fees = parseAmounts("fees", options.fees);
    this.gasPrices = parseAmounts("gasPrices", options.gasPrices);
  }

  /** Returns what a simulation takes. */
  unsigned(draft: Draft): Uint8Array {
    return TxRaw.encode({ ...this.encode(draft), signatures: [noBytes] }).finish();
  }

  /** Returns other bytes each time, since a node that has lost a transaction may still refuse it as one that it has seen. */
  async sign(draft: Draft, chainId: string): Promise<Uint8Array> {
    const parts = this.encode(draft);
    try {
      const { signed, signature } = await this.options.signer.signDirect(this.address, { ...parts, chainId, accountNumber: draft.account.accountNumber });
      // The guarantee rests on the sequences and the expiry being the publisher's own.
      if (!equal(signed.bodyBytes, parts.bodyBytes) || !equal(signed.authInfoBytes, parts.authInfoBytes)) throw new Error("it changed the transaction; tell it to keep the fee and the memo");
      return TxRaw.encode({ ...parts, signatures: [fromBase64(signature.signature)] }).finish();
    } catch (cause) {
      throw new PublishError("refused", `the signer failed: ${describe(cause)}`, { cause });
    }
  }

  /** Returns the sequence that each message of a transaction reached, from the data of its result. All the module's responses have the same fields. */
  sequencesIn(data: Uint8Array): bigint[] {
    const responses = TxMsgData.decode(data).msgResponses.map(({ value }) => value);
    const own = this.owner === this.address ? responses : responses.flatMap((response) => MsgExecResponse.decode(response).results);
    return own.map((response) => MsgUpdateStateResponse.decode(response).sequence);
  }

  private encode({ messages, account, gas, expiry }: Draft) {
    const { memo = "", feeGranter = "" } = this.options;
    // Each has a MsgExec of its own, since the SDK unpacks no more than 100 messages inside one.
    const exec = (message: Any) => ({ typeUrl: "/cosmos.authz.v1beta1.MsgExec", value: MsgExec.encode({ grantee: this.address, msgs: [message] }).finish() });
    const wrapped = this.owner === this.address ? messages : messages.map(exec);
    const costs = [...this.fees, ...this.gasPrices.map(({ denom, amount }) => ({ denom, amount: amount * gas }))];
    const amount = costs.map(({ denom, amount }) => ({ denom, amount: String((amount + one - 1n) / one) }));
    return {
      bodyBytes: TxBody.encode({ ...TxBody.decode(noBytes), messages: wrapped, memo: `${memo} ${toHex(randomBytes(8))}`.trim(), timeoutHeight: expiry }).finish(),
      authInfoBytes: AuthInfo.encode({
        signerInfos: [{ publicKey: this.publicKey, modeInfo: { single: { mode: SignMode.SIGN_MODE_DIRECT } }, sequence: account.sequence }],
        fee: { amount, gasLimit: gas, payer: "", granter: feeGranter },
        tip: undefined,
      }).finish(),
    };
  }
}

/** Returns them as the chain wants a fee: in order of denomination, and without zeros. */
function parseAmounts(name: string, text = ""): Amounts {
  const amounts = String(text).split(",").map((part) => part.trim()).filter(Boolean).map((part) => {
    const [, whole, fraction = "", denom] = /^(\d+|(?=\.))(?:\.(\d{1,18}))? *([a-z][\w/:.-]{2,127})$/i.exec(part) ?? [];
    if (!denom) throw new BadRequestError(`${name} has ${quote(part)} in place of an amount and its denomination, such as "0.025stake"`);
    return { denom, amount: BigInt(whole + fraction.padEnd(18, "0")) };
  });
  return amounts.filter(({ amount }) => amount > 0n).sort((a, b) => (a.denom < b.denom ? -1 : 1));
}
