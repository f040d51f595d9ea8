// How numbers, times, names and states read on the page.
import { GapError, type Status } from "@vstream/client";
import { setText } from "./dom.js";

export const journalId = "vstream/journal";

const statusLabels: Record<Status, string> = {
  loading: "Verifying",
  absent: "Absent",
  live: "Live",
  stale: "Stale",
  reconnecting: "Reconnecting",
  finished: "Finished",
  failed: "Failed",
  "verification-failed": "Verification failed",
};

export function showStatus(badge: HTMLElement, status: Status, label = statusLabels[status]): void {
  badge.dataset.status = status;
  setText(badge, label);
}

const dayAndTime = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit", second: "2-digit", hourCycle: "h23" } as const;
const thisYear = new Intl.DateTimeFormat(undefined, dayAndTime);
const otherYear = new Intl.DateTimeFormat(undefined, { ...dayAndTime, year: "numeric" });

export function formatTime(time: string): string {
  const date = new Date(time);
  return (date.getFullYear() === new Date().getFullYear() ? thisYear : otherYear).format(date);
}

export const formatInteger = (value: bigint | number): string => value.toLocaleString();
export const formatSequence = (sequence: bigint): string => `#${formatInteger(sequence)}`;

export function counted(count: bigint | number, one: string, many = `${one}s`): string {
  return `${formatInteger(count)} ${Number(count) === 1 ? one : many}`;
}

/** Joiners and variation selectors are left alone, since they shape emoji and several scripts. */
const hidden = /(?![\n\t\p{Join_Control}\p{Variation_Selector}])[\p{Cc}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}]/gu;

/** Spells out, as JSON would, the characters that have no shape or reorder the text around them. */
export function visible(text: string): string {
  return text.replace(hidden, (character) => character.replace(/[^]/g, (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`));
}

/** A message may quote a link, a file or the server. */
export function messageOf(error: unknown): string {
  if (error instanceof GapError) return `This server does not have the entries up to ${formatSequence(error.last)}.`;
  const message = visible(error instanceof Error ? error.message : String(error));
  return `${message.charAt(0).toUpperCase()}${message.slice(1)}${message.endsWith(".") ? "" : "."}`;
}

/** Shortens a namespace as long as an address, in an ID or a folder's prefix. */
export const shortId = (id: string): string => id.replace(/^([^/]{12})[^/]{7,}([^/]{6})(?=\/)/, "$1…$2");

/** Splits an ID or a prefix into its folders, each with its slash, and the name. */
export const segmentsOf = (id: string): string[] => id.split(/(?<=\/)/);

/** Returns the prefixes of the folders on a path, from the namespace down. */
export const foldersOf = (path: string): string[] => Array.from(path.matchAll(/\//g), ({ index }) => path.slice(0, index + 1));

/** Puts `s2` before `s10`. */
export const naturalOrder = new Intl.Collator("en", { numeric: true }).compare;
