// Keeps the newest verified header with its validators, to stand in for the trust root next time,
// and any conflict. Both are kept under the root's name, so a new root starts afresh, unless a function gave it.
import { equal, fromBase64, toBase64, toHex } from "../bytes.js";
import type { KeyValueStorage } from "../cursor.js";
import { BadRequestError, describe, quote, VerificationError } from "../errors.js";
import { LightBlock } from "../gen/tendermint/types/types.js";
import { checkRoot, type Root, type TrustRoot } from "../options.js";
import { formatTime, parseTime } from "../time.js";
import { type Block, checkBlock } from "./block.js";

const version = 1;
const saveInterval = 10_000;

interface SavedHeader extends TrustRoot {
  time: string;
  /** The name of the root that it comes from. */
  root?: string;
  /** A light block, as protobuf in base64. */
  block?: string;
}

/** Where verification starts. A saved header may come whole, for when the sources have pruned it. */
export type Start = Root & { block?: Block };

interface SavedConflict {
  source: string;
  reason: string;
  /** Both light blocks, as protobuf in base64. */
  headers: string[];
}

export class SavedTrust {
  private readonly name: string;
  private readonly key: string;
  private readonly conflictKey: string;
  private savedAt = 0;
  private unsaved: Block | undefined;

  constructor(
    private readonly storage: KeyValueStorage,
    private readonly root: Root,
    /** A function may give another root each time, so all of those share their keys: a reload must not clear a conflict. */
    private readonly fromFunction: boolean,
    private readonly warn: (message: string) => void,
  ) {
    this.name = `${root.chainId}:${root.height}:${toHex(root.hash)}`;
    const keptUnder = fromFunction ? root.chainId : this.name;
    this.key = `vstream-trust:${keptUnder}`;
    this.conflictKey = `vstream-conflict:${keptUnder}`;
  }

  load(): Start {
    const { chainId } = this.root;
    const parse = (saved: SavedHeader) => {
      if ((saved.root ?? this.name) !== this.name) return undefined;
      const root = checkRoot({ ...saved, chainId });
      const block = saved.block === undefined ? undefined : checkBlock(LightBlock.decode(fromBase64(saved.block)), chainId);
      if (block && (block.height !== root.height || !equal(block.hash, root.hash))) throw new Error("its block is another");
      return { ...root, time: parseTime(saved.time), block };
    };
    return this.read("header", this.key, "remove it to verify from the trust root again", parse) ?? this.root;
  }

  loadConflict(): VerificationError | undefined {
    const advice = this.fromFunction ? "remove it once you know which chain is true" : "set a new trust root";
    return this.read("conflict", this.conflictKey, advice, ({ source, reason, headers }: SavedConflict) => {
      const [evidence, conflicting] = headers.map(fromBase64);
      return new VerificationError(source, `${reason}; an earlier run saved this under "${this.conflictKey}"${this.fromFunction ? `, so ${advice}` : ""}`, evidence, conflicting);
    });
  }

  saveConflict({ source, reason, evidence, conflicting }: VerificationError): void {
    // If the storage has no room for the evidence, the verdict alone still stops later runs.
    for (const headers of [[evidence, conflicting].flatMap((header) => (header ? toBase64(header) : [])), []]) {
      try {
        return this.storage.setItem(this.conflictKey, JSON.stringify({ version, source, reason, headers }));
      } catch (error) {
        this.warn(`cannot save the conflict${headers.length > 0 ? " with its evidence" : ""}: ${describe(error)}`);
      }
    }
  }

  private read<Saved, T>(what: string, key: string, advice: string, parse: (saved: Saved) => T): T | undefined {
    const text = this.storage.getItem(key);
    if (text === null) return undefined;
    try {
      const saved = JSON.parse(text) as Saved & { version: unknown };
      if (saved.version !== version) throw new Error(`it has format version ${quote(saved.version)}, and this release reads ${version}`);
      return parse(saved);
    } catch (error) {
      throw new BadRequestError(`the ${what} saved under "${key}" is unusable: ${describe(error)}; ${advice}`);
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
      const header = { version, height: String(block.height), hash: toHex(block.hash), time: formatTime(block.time), root: this.name };
      // If the storage has no room for the whole block, this much still serves while a source has it.
      this.storage.setItem(this.key, JSON.stringify(header));
      this.storage.setItem(this.key, JSON.stringify({ ...header, block: toBase64(LightBlock.encode(block.message).finish()) }));
    } catch (error) {
      this.warn(`cannot save the newest verified header: ${describe(error)}`);
    }
  }
}
