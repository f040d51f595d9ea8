import { Cell } from "../cell.js";
import { type Link, linkBefore } from "../source/source.js";
import type { Share } from "../walk/budget.js";
import { back, placeAt, type Step, type WalkOptions } from "../walk/walk.js";
import type { Read } from "./reader.js";

export function walkOptions({ reader: { pool }, ...read }: Read, share: Share, patience: number): WalkOptions {
  return { ...read, pool, share, patience };
}

/** Yields a proved cell, or the cell of a trusted entry, and then those before it, down to the one that holds after+1. */
export async function* stepsFrom(read: Read, from: Cell | Link, after: bigint, patience: number): AsyncGenerator<Step, void> {
  const rest = placeAt(from instanceof Cell ? linkBefore(from) : from);
  if (from instanceof Cell && from.sequence > after) yield { id: read.id, cell: from, rest };
  for await (const steps of read.reader.budget.spend((share) => back(walkOptions(read, share, patience), rest, after))) yield* steps;
}
