/** Whether an entry ends its stream, and how. The value of a `fail` is the reason. */
export type Kind = "update" | "finish" | "fail";

/** One published value. */
export interface Entry {
  /** The stream that was asked for, even if a fork inherited the entry. */
  stream: string;
  /** From 1, without gaps. */
  sequence: bigint;
  /** Of the block that published it. */
  height: bigint;
  /** That block's time in RFC 3339 form, with up to nine decimals. `new Date(time)` reads it. */
  time: string;
  kind: Kind;
  value: Uint8Array;
  /** In hex. It commits to this entry and all before it. */
  digest: string;
}

export const allKinds: readonly Kind[] = ["update", "finish", "fail"];
