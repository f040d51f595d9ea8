import { toNumber } from "../options.js";

/** What CosmJS calls an OfflineDirectSigner, such as a DirectSecp256k1HdWallet. */
export interface Signer {
  getAccounts(): Promise<readonly { readonly address: string; readonly algo: string; readonly pubkey: Uint8Array }[]>;
  signDirect(
    address: string,
    document: { bodyBytes: Uint8Array; authInfoBytes: Uint8Array; chainId: string; accountNumber: bigint },
  ): Promise<{ readonly signed: { bodyBytes: Uint8Array; authInfoBytes: Uint8Array }; readonly signature: { readonly signature: string } }>;
}

/** The nodes and the signer are required. Times are in milliseconds. */
export interface PublisherOptions {
  /** The RPC addresses of nodes of one chain. The publisher moves on from one that is dead, is behind or loses transactions. */
  nodes: readonly string[];
  /** Headers to send, such as a provider's key, under each address as it is written in `nodes`. */
  headers?: Readonly<Record<string, Readonly<Record<string, string>>>>;
  /** Makes every request in place of the global `fetch`. */
  fetch?: typeof fetch;
  /** If it is given, the nodes must have it. */
  chainId?: string;

  /** Its first account signs and pays. It must sign unattended, and change nothing. */
  signer: Signer;
  /** The type URL of the signer's public key, on a chain that has its own. By default it follows the account's `algo`. */
  publicKeyType?: string;
  /** The address whose streams are written, by default the signer's. Any other must have given the signer a grant. */
  owner?: string;

  /** Give each transaction's fee, as in `"0.025stake"`. With neither this nor `fees`, none is paid: a node never names the price. */
  gasPrices?: string;
  /** Fix each transaction's fee, as in `"5000stake"`. */
  fees?: string;
  /** The address of an account that has granted the fees. */
  feeGranter?: string;
  /** Multiplies the simulated gas. It is from 1 to 100, and the default is 1.2. */
  gasAdjustment?: number;
  /** Starts each memo. A random word of 16 characters follows, so that no two transactions are alike. */
  memo?: string;

  /** How long to try to commit one transaction. Those that were sent are then waited for until they expire, while blocks keep coming. The default is 2 minutes. */
  timeout?: number;
  /** How long a node has for a small request. The default is 10 seconds. */
  requestTimeout?: number;
  /** Aborting stops the publisher at once, where `close` waits for its writes. */
  signal?: AbortSignal;
  /** Hears of each problem that is waited out or worked around. By default that goes to `console.warn`. */
  onWarning?: (message: string) => void;
}

export type Settings = Required<Pick<PublisherOptions, "gasAdjustment" | "timeout" | "requestTimeout">>;

export function settingsOf({ gasAdjustment, timeout, requestTimeout }: PublisherOptions): Settings {
  return {
    gasAdjustment: toNumber("gasAdjustment", gasAdjustment ?? 1.2, 1, 100),
    timeout: toNumber("timeout", timeout ?? 120_000, 1),
    requestTimeout: toNumber("requestTimeout", requestTimeout ?? 10_000, 1),
  };
}
