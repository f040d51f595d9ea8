// What a source's answer means. The Go reader has the same table, and both are tested on the same cases.

/**
 * - `absent`: it lacks that height or entry, here and now. Nothing else can become a gap.
 * - `busy`: slow down.
 * - `refused`: say so once, and use another way if there is one.
 * - `too-large`: split it, or use another way.
 * - `failed`: try again later.
 */
export type Meaning = "absent" | "busy" | "refused" | "too-large" | "failed";

/** An answer that is not what was asked for. */
export interface Answer {
  /** The HTTP status. */
  status: number;
  /** Whose error it is: JSON-RPC's, the application's in answer to a query, or a stream server's. Without one it is any other reply. */
  from?: "rpc" | "query" | "server";
  code?: number;
  text: string;
}

/** An answer with any meaning but `absent`, which is Missing. */
export class Declined extends Error {
  constructor(
    readonly meaning: Exclude<Meaning, "absent">,
    message: string,
  ) {
    super(message);
  }
}

export function means(error: unknown, ...meanings: Declined["meaning"][]): boolean {
  return error instanceof Declined && meanings.includes(error.meaning);
}

// The words are those of CometBFT 0.38 to 0.40 and the SDK 0.50 to 0.55, and then of providers.
const absentBlock =
  /height \d+ is not available|could not find (results|validator set) for height|couldn't find validators at height|must be less than or equal to the current blockchain height/;
const absentState = /proof is unexpectedly empty|cannot query with height in the future/;
/** Over JSON-RPC, running out of gas comes as the meter's panic. */
const overBudget = /^\{\w+\}: panic|exceed the limit/;
const noService = /unknown query path|no such store/;

const busy = /too many requests|rate.?limit|\brate\b.*exceed|quota|throttl|requests? (limit|per)|\bcredits\b|compute units/i;
const tooLarge = /\bbatch|(response|reply|request|body|payload|entity).*(too (large|big|long)|size.*exceed|exceed.*size)/i;
const blocked = /not persisting|method.*(not (found|allowed|available|supported|permitted|whitelisted)|disabled|blocked)|unauthorized|forbidden/i;

const rpcMethodNotFound = -32601;
const rpcLimitExceeded = -32005;
const grpcNotFound = 5;
/** For state that cannot be loaded: the SDK's "not found", or "invalid request" in 0.50. */
const sdkNotLoaded = [38, 18];

/** Only the start of a text is read, which bounds the patterns' time. */
const tellingLength = 500;

export function meaningOf({ status, from, code = 0, text: whole }: Answer): Meaning {
  const text = whole.slice(0, tellingLength);
  const rpc = from === "rpc";
  if (from === "query") return queryMeaning(code, text);
  if (status === 429 || status === 402 || (rpc && (code === 429 || busy.test(text)))) return "busy";
  if (status === 413 || (rpc && tooLarge.test(text))) return "too-large";
  if (rpc && code === rpcLimitExceeded) return "busy";
  if (status === 401 || status === 403 || (rpc && (code === rpcMethodNotFound || blocked.test(text)))) return "refused";
  return (rpc && absentBlock.test(text)) || (from === "server" && code === grpcNotFound) ? "absent" : "failed";
}

function queryMeaning(code: number, text: string): Meaning {
  const unloaded = code === 0 ? text.includes("version does not exist") : sdkNotLoaded.includes(code) && text.includes("failed to load state");
  if (unloaded || absentState.test(text)) return "absent";
  if (overBudget.test(text)) return "too-large";
  return noService.test(text) ? "refused" : "failed";
}
