// Keeps the newest verified header's height, hash and time, to stand in for the trust root next time.
import { toHex } from "../bytes.js";
import type { KeyValueStorage } from "../cursor.js";
import { BadRequestError, describe, quote } from "../errors.js";
import { checkRoot, type Root, type TrustRoot } from "../options.js";
import { formatTime, parseTime } from "../time.js";
import type { Block } from "./block.js";

const version = 1;
const saveInterval = 10_000;

export class SavedTrust {
  private readonly key: string;
  private savedAt = 0;
  private unsaved: Block | undefined;

  constructor(
    private readonly storage: KeyValueStorage,
    private readonly root: Root,
  ) {
    this.key = `vstream-trust:${root.chainId}:${root.height}:${toHex(root.hash)}`;
  }

  load(): Root {
    const text = this.storage.getItem(this.key);
    if (text === null) return this.root;
    try {
      const saved = JSON.parse(text) as TrustRoot & { version: unknown; time: string };
      if (saved.version !== version) throw new Error(`it has format version ${quote(saved.version)}, and this release reads ${version}`);
      return { ...checkRoot({ ...saved, chainId: this.root.chainId }), time: parseTime(saved.time) };
    } catch (error) {
      throw new BadRequestError(`the header saved under "${this.key}" is unusable: ${describe(error)}; remove it to verify from the trust root again`);
    }
  }

  offer(block: Block): void {
    if (block.height === this.root.height) return;
    this.unsaved = block;
    if (Date.now() - this.savedAt >= saveInterval) this.save();
  }

  /** Only warns of a failure, since the header can be verified again from the root. */
  save(): void {
    const block = this.unsaved;
    if (!block) return;
    [this.unsaved, this.savedAt] = [undefined, Date.now()];
    try {
      if (this.load().height >= block.height) return; // another tab is further
      this.storage.setItem(this.key, JSON.stringify({ version, height: String(block.height), hash: toHex(block.hash), time: formatTime(block.time) }));
    } catch (error) {
      console.warn(`vstream: cannot save the newest verified header: ${describe(error)}`);
    }
  }
}
