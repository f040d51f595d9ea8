// Reads through stream servers' paths to one proved log.
import { VerificationError } from "../errors.js";
import { EntryPath } from "../gen/vstream/server/v1/archive.js";
import { checkPath, type Log, type Published } from "../journal/path.js";
import type { Scope } from "../scope.js";
import { NoAnswer, type OnFailure, type Pool } from "../source/pool.js";
import { ServerSource } from "../source/server.js";
import { judge, type Link, Missing } from "../source/source.js";

/** An entry with the path that proved it. */
export type ProvedEntry = Published & { path: EntryPath };

/** Its methods return nothing where no server gives a path, and the caller then walks the hash chain. */
export class Paths {
  /** Why the servers last gave nothing. */
  failure: NoAnswer | VerificationError | undefined;

  constructor(
    private readonly pool: Pool,
    private readonly scope: Scope,
    readonly log: Log,
    /** How long to retry while no server answers at all. */
    private readonly patience: number,
    private readonly onFailure?: OnFailure,
  ) {}

  /** Runs op as `Pool.any` does, on servers only. That all have lied ends nothing while there are nodes to walk on. */
  async ask<T>(op: (server: ServerSource, scope: Scope) => Promise<T>): Promise<T | undefined> {
    const { pool, scope } = this;
    if (serversOf(pool).length === 0) return undefined;
    const attempt = () => pool.any(scope, ({ source }, scope) => op(source as ServerSource, scope), undefined, serversOf(pool));
    try {
      return await pool.retry(scope, this.patience, attempt, (error, waited) => {
        if (error.denials.size > 0) throw error;
        return this.onFailure?.(error, waited);
      });
    } catch (error) {
      if (!(error instanceof NoAnswer || (error instanceof VerificationError && pool.sources.some(({ lie }) => !lie)))) throw error;
      this.failure = error;
      return undefined;
    }
  }

  /** Verifies a path, which must be the stream's and pass the caller's own test. Anything else is a lie. */
  check(path: EntryPath | undefined, id: string, fits: (entry: Published) => boolean = () => true): ProvedEntry {
    const check = () => {
      if (!path) throw new Error("it is left out");
      const entry = checkPath(this.log, path);
      if (entry.stream !== id || !fits(entry)) throw new Error(`it is that of sequence ${entry.sequence} of ${entry.stream}, which does not belong there`);
      return { ...entry, path };
    };
    return judge(`its path for ${id.slice(0, 255)} does not hold`, check, () => path && EntryPath.encode(path).finish());
  }

  /** Proves the entry that a stream published under a sequence or, if no server has its path, the nearest later one that has. */
  async nearest(id: string, sequence: bigint): Promise<ProvedEntry | undefined> {
    let nearest: ProvedEntry | undefined;
    await this.ask(async (server, scope) => {
      const entry = this.check(await server.path(scope, id, sequence, this.log.size), id, (entry) => entry.sequence >= sequence);
      if (!nearest || entry.sequence < nearest.sequence) nearest = entry;
      if (entry.sequence > sequence) throw new Missing(`its first path from sequence ${sequence} of ${id} on is for ${entry.sequence}`);
    });
    return nearest;
  }

  linkTo({ stream, sequence, digest, height, journalSequence }: Published): Link {
    const imported = journalSequence < (this.log.imports.at(-1) ?? 0n);
    return { stream, sequence, digest, height, nextHeight: 0n, dueBy: imported ? 0n : height };
  }
}

export const serversOf = (pool: Pool) => pool.sources.filter(({ source }) => source instanceof ServerSource);
