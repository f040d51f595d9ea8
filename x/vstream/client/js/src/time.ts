// Times are Unix nanoseconds, since hashes cover all nine digits and a Date holds three.
import type { Timestamp } from "./gen/google/protobuf/timestamp.js";

const second = 1_000_000_000n;
const yearOne = -62_135_596_800n;
const yearTenThousand = 253_402_300_800n;

/** Go's zero time, which is what a missing timestamp means. */
export const zeroTime = yearOne * second;

export const fromMillis = (millis: number): bigint => BigInt(Math.round(millis)) * 1_000_000n;
export const toMillis = (time: bigint): number => Number(time / 1_000_000n);

export function fromTimestamp(stamp: Timestamp | undefined): bigint {
  if (!stamp) return zeroTime;
  if (stamp.seconds < yearOne || stamp.seconds >= yearTenThousand || stamp.nanos < 0 || stamp.nanos >= 1e9) {
    throw new Error("a timestamp is out of range");
  }
  return stamp.seconds * second + BigInt(stamp.nanos);
}

export function toTimestamp(time: bigint): Timestamp {
  const nanos = ((time % second) + second) % second;
  return { seconds: (time - nanos) / second, nanos: Number(nanos) };
}

/** A block's entries all have one time. */
let lastFormatted = { time: 0n, text: "1970-01-01T00:00:00Z" };

/** Formats as Go's RFC3339Nano does in UTC. */
export function formatTime(time: bigint): string {
  if (time !== lastFormatted.time) {
    const { seconds, nanos } = toTimestamp(time);
    const fraction = nanos === 0 ? "" : "." + String(nanos).padStart(9, "0").replace(/0+$/, "");
    lastFormatted = { time, text: `${new Date(Number(seconds) * 1000).toISOString().slice(0, 19)}${fraction}Z` };
  }
  return lastFormatted.text;
}

export function parseTime(text: string): bigint {
  const [, whole = "", fraction = "", zone = ""] = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)$/.exec(text) ?? [];
  const millis = Date.parse(whole + zone);
  if (Number.isNaN(millis)) throw new Error("a time is not in RFC 3339 form");
  return fromMillis(millis) + BigInt(fraction.padEnd(9, "0"));
}
