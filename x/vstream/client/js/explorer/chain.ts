// The state of the chain as a whole: the badge at the top, and the notice that says what is wrong.
import { type Client, type State, TrustExpiredError, UnavailableError, unverifiedRoot, VerificationError, type VerifiedHeader } from "@vstream/client";
import { button, byId, el, setText } from "./dom.js";
import { formatInteger, formatTime, journalId, messageOf, showStatus, visible } from "./format.js";
import type { Root, Trust, TrustDialog } from "./trust.js";

/** How often a lasting problem is looked into again, in milliseconds. */
const recheckInterval = 3000;

interface Problem {
  title: string;
  text: string;
  /** `wrong` may be mended in the dialog, and `dead` must be replaced. */
  root?: "wrong" | "dead";
}

const changed: Problem = {
  title: "The chain has changed.",
  text: "The server no longer has the blocks that were verified here. That is so when a development chain is reset. On any other chain, do not trust this server.",
  root: "dead",
};
const mismatched: Problem = {
  title: "The chain has changed, or your root is wrong.",
  text: "The server's blocks do not follow from your root and what was verified from it.",
  root: "dead",
};
const expired: Problem = {
  title: "Trust has expired.",
  text: "The newest block that was verified here is too old to vouch for another, or this device's clock is wrong.",
  root: "dead",
};

export class ChainStatus {
  private readonly notice = byId("problem", HTMLParagraphElement);
  private readonly title = el("strong");
  private readonly text = el("span");
  private readonly startOver = button("", () => this.dialog.startOver());
  private readonly remedies = el("span", { class: "tools" }, this.startOver, button("Give another root", () => this.dialog.open()));
  private readonly badge = byId("verified", HTMLSpanElement);
  private readonly replacement = new AbortController();
  /** Aborts when another chain turns out to have taken this one's place, and its blocks pass for verified. */
  readonly replaced = this.replacement.signal;
  private own = true;
  private state: State | undefined;

  constructor(
    private readonly server: string,
    private readonly dialog: TrustDialog,
  ) {
    this.notice.append(el("span", {}, this.title, " ", this.text), this.remedies);
  }

  /** Returns the server's newest block, however long the server takes to answer. */
  async serverRoot(): Promise<Root> {
    for (;;) {
      try {
        const root = await unverifiedRoot({ servers: [this.server] });
        this.show();
        return { ...root, height: String(root.height) };
      } catch (error) {
        if (!(error instanceof UnavailableError)) throw error;
        this.show({ title: "Waiting for the server.", text: messageOf(error) });
      }
    }
  }

  /** The journal changes whenever any stream does, so its state is the chain's. */
  follow(client: Client, trust: Trust): void {
    const check = async (state: State) => {
      const problem = await this.diagnose(client, trust, state);
      if (state !== this.state) return;
      this.show(problem);
      if (state.status === "reconnecting") setTimeout(() => state === this.state && void check(state), recheckInterval);
    };
    let verified: VerifiedHeader | undefined;
    this.own = trust.own;
    setText(byId("chain", HTMLSpanElement), visible(client.chainId));
    client.watch(journalId).subscribe((state) => {
      const { status, verifiedHeight = 0n } = state;
      const current = status === "live" || status === "absent";
      // A chain that was reset with the same validators verifies again once it is higher than before.
      if (current && verified && this.state?.status === "reconnecting") void this.hasLost(verified).then((lost) => lost && this.abandon(client));
      if (current) verified = client.verified;
      showStatus(this.badge, current ? "live" : status, current ? `Verified to ${formatInteger(verifiedHeight)}` : undefined);
      void check((this.state = state));
    });
  }

  /** The news that the root is dead stays until the page starts again. */
  show(problem?: Problem): void {
    if (this.dialog.dead) return;
    this.notice.hidden = !problem;
    this.notice.classList.toggle("bad", problem?.root !== undefined || this.state?.status === "verification-failed");
    this.remedies.hidden = !problem?.root;
    this.dialog.dead = problem?.root === "dead";
    setText(this.title, problem?.title ?? "");
    setText(this.text, problem?.text ?? "");
    setText(this.startOver, this.own ? "Start over with the server's root" : "Start over");
  }

  /** Reading on would show the old chain's values as proved by the new one's blocks. */
  private abandon(client: Client): void {
    client.close();
    showStatus(this.badge, "verification-failed");
    this.show(changed);
    this.replacement.abort();
  }

  /** What the server says here is not verified. It only chooses the words of a warning. */
  private async diagnose(client: Client, { root, own }: Trust, { status, error, verifiedTime = "" }: State): Promise<Problem | undefined> {
    if (status === "stale") return { title: "There may be newer values.", text: `The server's newest block is from ${formatTime(verifiedTime)}.` };
    if (error instanceof TrustExpiredError) return expired;
    if (error instanceof VerificationError) {
      const failed = { title: "The server's answers could not be verified.", text: `Reading has stopped. ${messageOf(error.reason)}` };
      if (error.conflicting) return { ...failed, root: "dead" };
      if (!client.verified) return own ? mismatched : failed;
      return (await this.hasLost(client.verified)) ? changed : failed;
    }
    if (status !== "reconnecting" && !(status === "loading" && own)) return undefined;
    const tip = await this.ask();
    if (tip && !client.verified && tip.height < BigInt(root.height)) {
      const text = `It names block ${formatInteger(BigInt(root.height))}, and the server's chain is at block ${formatInteger(tip.height)}.`;
      return { title: "The trust root is above the chain's height.", text, root: "wrong" };
    }
    if (status === "loading") return undefined;
    return tip ? { title: "The server cannot be read for now.", text: messageOf(error) } : { title: "The server does not answer.", text: "Still trying." };
  }

  private async hasLost({ height, hash }: VerifiedHeader): Promise<boolean> {
    const tip = await this.ask();
    const block = tip && tip.height > height ? await this.ask(height) : tip;
    return block !== undefined && block.hash !== hash;
  }

  private ask(height?: bigint) {
    return unverifiedRoot({ servers: [this.server], height }).catch(() => undefined);
  }
}
