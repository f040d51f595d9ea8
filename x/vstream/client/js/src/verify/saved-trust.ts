// Keeps the newest verified header's height, hash and time, to stand in for the trust root next time,
// and any conflict. Both are kept under the root's name, so a new root starts afresh.
import { fromBase64, toBase64, toHex } from "../bytes.js";
import type { KeyValueStorage } from "../cursor.js";
import { BadRequestError, describe, quote, VerificationError } from "../errors.js";
import { checkRoot, type Root, type TrustRoot } from "../options.js";
import { formatTime, parseTime } from "../time.js";
import type { Block } from "./block.js";

const version = 1;
const saveInterval = 10_000;

interface SavedConflict {
  source: string;
  reason: string;
  /** Both light blocks, as protobuf in base64. */
  headers: string[];
}

export class SavedTrust {
  private readonly key: string;
  private readonly conflictKey: string;
  private savedAt = 0;
  private unsaved: Block | undefined;

  constructor(
    private readonly storage: KeyValueStorage,
    private readonly root: Root,
    private readonly warn: (message: string) => void,
  ) {
    const name = `${root.chainId}:${root.height}:${toHex(root.hash)}`;
    this.key = `vstream-trust:${name}`;
    this.conflictKey = `vstream-conflict:${name}`;
  }

  load(): Root {
    const parse = (saved: TrustRoot & { time: string }) => ({ ...checkRoot({ ...saved, chainId: this.root.chainId }), time: parseTime(saved.time) });
    return this.read("header", this.key, "remove it to verify from the trust root again", parse) ?? this.root;
  }

  loadConflict(): VerificationError | undefined {
    return this.read("conflict", this.conflictKey, "set a new trust root", ({ source, reason, headers }: SavedConflict) => {
      const [evidence, conflicting] = headers.map(fromBase64);
      return new VerificationError(source, `${reason}; an earlier run saved this under "${this.conflictKey}"`, evidence, conflicting);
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
      this.storage.setItem(this.key, JSON.stringify({ version, height: String(block.height), hash: toHex(block.hash), time: formatTime(block.time) }));
    } catch (error) {
      this.warn(`cannot save the newest verified header: ${describe(error)}`);
    }
  }
}
