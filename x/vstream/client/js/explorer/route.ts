// The page's addresses. No ID has a question mark, or ends in a slash.
//
//   #/                          the list
//   #/dex/pairs/                a folder
//   #/dex/trades                a stream
//   #/dex/trades?sequence=5     an entry, which may also be given by height or time
import type { Entry } from "@vstream/client";

const coordinates = ["sequence", "height", "time"] as const;

/** Where an entry is in its stream. The value is as it was typed. */
export interface Place {
  by: (typeof coordinates)[number];
  value: string;
}

export interface Route {
  /** A stream's ID, a folder's prefix, or nothing. */
  path: string;
  place?: Place;
}

export const isFolder = (path: string): boolean => path.endsWith("/");

export function routeOf(hash: string): Route {
  const [path = "", query] = hash.replace(/^#\/?/, "").split("?");
  const parameters = new URLSearchParams(query?.replaceAll("+", "%2B")); // a plus is a time's zone
  const by = coordinates.find((name) => parameters.has(name));
  return { path, place: by && { by, value: parameters.get(by) ?? "" } };
}

export const hrefOf = (path: string, place?: Place): string => `#/${path}${place ? `?${place.by}=${place.value}` : ""}`;
export const entryHref = ({ stream, sequence }: Pick<Entry, "stream" | "sequence">): string => hrefOf(stream, { by: "sequence", value: String(sequence) });
