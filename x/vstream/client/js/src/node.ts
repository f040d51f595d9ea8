/**
 * Keeps cursors and trust in files, for Node. Each is a file of its own, replaced whole, so a
 * save costs the same however many there are and a crash leaves the old one or the new.
 *
 * @packageDocumentation
 */
/// <reference types="node" />
import { createHash, randomUUID } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join, resolve } from "node:path";
import { type CursorStore, formatCursor, type KeyValueStorage, parseCursor } from "./cursor.js";
import { BadRequestError } from "./errors.js";
import { ignore } from "./scope.js";

/** Returns a store that keeps each stream's cursor in a folder, which it makes if need be. A save returns once it is on disk. Give a folder to one process at a time. */
export function fileCursors(folder: string): CursorStore {
  const pathOf = filesIn(folder);
  /** The last save of each file that is still under way. The next waits for it, or the older might win. */
  const saving = new Map<string, Promise<void>>();
  return {
    async load(stream) {
      const path = pathOf(stream);
      await Promise.allSettled([saving.get(path)]);
      const text = read(path);
      return text === null ? undefined : parseCursor(stream, text, `in ${path}`);
    },
    save(cursor) {
      const [path, text] = [pathOf(cursor.stream), formatCursor(cursor) + "\n"];
      const saved = Promise.allSettled([saving.get(path)])
        .then(() => replace(path, text))
        .finally(() => saving.get(path) === saved && saving.delete(path));
      saving.set(path, saved);
      return saved;
    },
  };
}

/** Returns a `trustStorage` that keeps its items in a folder, which it makes if need be. */
export function fileStorage(folder: string): KeyValueStorage {
  const pathOf = filesIn(folder);
  return {
    getItem: (key) => read(pathOf(key)),
    setItem(key, value) {
      const path = pathOf(key);
      const draft = draftOf(path);
      try {
        fs.writeFileSync(draft, value, { flush: true });
        fs.renameSync(draft, path);
        syncFolderNow(dirname(path));
      } finally {
        fs.rmSync(draft, { force: true });
      }
    },
  };
}

/** A key may be too long for a name, or differ from another only in case. So a name is its end, for people, and its hash. */
function filesIn(folder: string): (key: string) => string {
  if (typeof folder !== "string" || !folder) throw new BadRequestError("give the path of a folder");
  const absolute = resolve(folder);
  fs.mkdirSync(absolute, { recursive: true });
  return (key) => join(absolute, `${key.replace(/\W+/g, "_").slice(-80)}-${createHash("sha256").update(key).digest("hex").slice(0, 32)}.json`);
}

const draftOf = (path: string) => `${path}.${randomUUID()}.tmp`;

/** An editor may have added a byte order mark. */
function read(path: string): string | null {
  try {
    return new TextDecoder().decode(fs.readFileSync(path));
  } catch (error) {
    if ((error as { code?: string }).code === "ENOENT") return null;
    throw error;
  }
}

/** How many files are written at once, so that thousands of streams do not use up the process's descriptors. */
const lanes = Array.from({ length: 16 }, () => Promise.resolve());

function replace(path: string, text: string): Promise<void> {
  const draft = draftOf(path);
  const written = (lanes.shift() as Promise<void>)
    .then(() => fs.promises.writeFile(draft, text, { flush: true }))
    .then(() => fs.promises.rename(draft, path))
    .then(() => syncFolder(dirname(path)));
  lanes.push(written.catch(() => fs.promises.rm(draft, { force: true })).catch(ignore));
  return written;
}

/** Makes a rename outlast a loss of power. Windows cannot open a folder for that. */
async function syncFolder(path: string): Promise<void> {
  if (process.platform === "win32") return;
  const folder = await fs.promises.open(path);
  await folder.sync().finally(() => folder.close());
}

/** Is {@link syncFolder} for a caller that cannot wait. */
function syncFolderNow(path: string): void {
  if (process.platform === "win32") return;
  const folder = fs.openSync(path, "r");
  try {
    fs.fsyncSync(folder);
  } finally {
    fs.closeSync(folder);
  }
}
