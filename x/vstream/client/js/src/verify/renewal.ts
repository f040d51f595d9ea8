import { BadRequestError, describe, quote } from "../errors.js";
import { checkRoot, type Root, type TrustFunction } from "../options.js";
import { ignore, type Scope } from "../scope.js";
import { NotYet } from "../source/source.js";

// How long an answer stands, in milliseconds. The sources may take a while to reach a new root.
const rootKept = 60_000;
const failureKept = 2000;

/** Asks the user's function for newer roots: once at a time, however many reads want one. */
export class Renewal {
  private answer: Promise<Root> | undefined;
  private until = 0;

  constructor(
    private readonly scope: Scope,
    private readonly trust: TrustFunction,
    private readonly chainId: string,
    private readonly timeout: number,
  ) {}

  /** Returns a root above a height, if the function has one. A failure of the function is one to try again. */
  async above(height: bigint): Promise<Root | undefined> {
    if (!this.answer || Date.now() >= this.until) {
      this.until = Infinity;
      this.answer = this.ask();
      const keep = (root?: Root) => (this.until = Date.now() + (root && root.height > height ? rootKept : failureKept));
      void this.answer.catch(ignore).then(keep);
    }
    const root = await this.answer;
    if (root.chainId !== this.chainId) throw new BadRequestError(`the trust function gave a root of the chain ${quote(root.chainId)}, not ${quote(this.chainId)}`);
    return root.height > height ? root : undefined;
  }

  /** Has the next call ask again. */
  forget(): void {
    this.answer = undefined;
  }

  private async ask(): Promise<Root> {
    const scope = this.scope.child();
    const controller = new AbortController();
    scope.onEnd(() => controller.abort());
    scope.watchdog(this.timeout);
    let root;
    try {
      root = await scope.race(Promise.resolve(this.trust({ expired: true, signal: controller.signal })));
    } catch (error) {
      throw new NotYet(`a newer trust root is needed, and the trust function failed: ${describe(error)}`);
    } finally {
      scope.end();
    }
    return checkRoot(root);
  }
}
