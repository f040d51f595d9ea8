import { BadRequestError, describe } from "../errors.js";
import type { BaseAccount } from "../gen/cosmos/auth/v1beta1/auth.js";
import type { Params } from "../gen/vstream/v1/params.js";
import { max, min } from "../integers.js";
import { Backoff, type Scope } from "../scope.js";
import { Declined, means } from "../source/meaning.js";
import { NoAnswer } from "../source/pool.js";
import type { Chain } from "./chain.js";
import { PublishError } from "./errors.js";
import type { Head } from "./node.js";
import type { Settings } from "./options.js";
import { type Attempt, hashOf, Search, type Success, Wait } from "./outcome.js";
import { pack, Parcel } from "./parcel.js";
import { Refusal } from "./refusal.js";
import type { Draft, Signing } from "./signing.js";
import type { Group, Stream } from "./writes.js";

/** How many blocks a transaction is valid for. That doubles each time that one expires, since blocks may be quick. */
const firstLifetime = 30n;
const longestLifetime = 1000n;
// A transaction counts as lost after so many blocks and milliseconds, or after so long with fewer blocks.
const overdueBlocks = 3n;
const overdueAfter = 1000;
const overdueAnyway = 10_000;
/** The next block is waited for at least so many milliseconds, so that a short time-out does not leave outcomes unknown on a slow chain. */
const leastBlockPatience = 30_000;
/** Bounds the attempts that fail in a block, since each costs its fee. */
const maxFailures = 3;
/** A refusal is final once it has lasted so many blocks, and each node has had its turn. Until its first block, a restarted node refuses even a good signature. */
const leastRefusals = 3;

/** What one commit passes on to the next. */
export interface Context {
  chain: Chain;
  signing: Signing;
  settings: Settings;
  warn: (message: string) => void;
  params: Params;
  /** Of one transaction. It is lowered when a node refuses the size. */
  maxBytes: number;
  /** The height of the last commit. */
  committed: bigint;
}

/** Resumed streams that are further on at a height than the publisher knew. */
export interface Moved {
  streams: Stream[];
  height: bigint;
}

/**
 * The work of getting the queue's first groups into a block. It may sign many transactions, but
 * all start with the same group, so only one can succeed. It fails only once none of them can.
 */
export class Commit {
  private readonly search: Search;
  /** The last height at which the groups were seen to be unpublished, and the account there. */
  private settled = 0n;
  private account: BaseAccount | undefined;
  /** Those that may be in a block above that height, or get into one. */
  private attempts: Attempt[] = [];
  /** What is being sent, and when it last was. */
  private current: { parcel: Parcel; draft: Draft; sent?: { at: number; height: bigint; accepted: boolean } } | undefined;

  /** The next that the mempool takes. */
  private accountSequence = 0n;
  private lifetime = firstLifetime;
  private maxGroups = Infinity;
  private refusals = 0;
  private refusedAt = -1n;
  private problem = "no block has included the transaction";

  constructor(
    private readonly context: Context,
    private readonly queue: readonly Group[],
  ) {
    this.search = new Search(context.chain, context.signing);
  }

  async run(parent: Scope): Promise<Success | Moved> {
    const { chain, settings, warn } = this.context;
    const scope = parent.child();
    const deadline = Date.now() + settings.timeout;
    const extend = scope.watchdog(Math.max(settings.timeout, leastBlockPatience));
    const [waiting, failing] = [new Backoff(20, 250), new Backoff(100, 1000)];
    let failure: Error | undefined;
    try {
      for (;;) {
        const [began, before] = [Date.now(), this.settled];
        let pause = waiting;
        try {
          const outcome = (await this.settle(scope)) ?? (failure || Date.now() >= deadline ? undefined : await this.send(scope));
          if (outcome) return outcome;
        } catch (error) {
          scope.check();
          if (error instanceof PublishError && error.kind === "unknown-outcome") throw error;
          if (error instanceof NoAnswer) {
            if (error.message !== this.problem) warn(`${error.message}; trying again`);
            [this.problem, pause] = [error.message, failing];
          } else if (!(error instanceof Wait)) {
            failure ??= error as Error;
          }
        }
        if (!this.undecided && (failure || Date.now() >= deadline)) throw failure ?? this.timedOut();
        // To give up with a transaction on its way would leave the outcome unknown, and a chain that moves will soon tell it.
        if (this.settled > before || (this.undecided && chain.busyAt >= began)) extend();
        await scope.sleep(pause.next());
      }
    } catch (error) {
      if (!scope.ended) throw error;
      const stop = failure ?? (parent.ended ? aborted(parent) : this.timedOut());
      if (!this.undecided) throw stop;
      const expiry = this.attempts.map(({ draft }) => draft.expiry).reduce(max, 0n);
      throw new PublishError("unknown-outcome", `a transaction was sent, and block ${expiry} is the last that may include it: ${stop.message}`, { cause: stop });
    } finally {
      scope.end();
    }
  }

  private get undecided(): boolean {
    return this.attempts.some((attempt) => attempt.arrivals > 0);
  }

  private lengthenLifetime(): void {
    this.lifetime = min(2n * this.lifetime, longestLifetime);
  }

  private timedOut(): PublishError {
    return new PublishError("unavailable", `gave up after ${this.context.settings.timeout} ms: ${this.problem}`);
  }

  /** Finds out what the newest blocks did. */
  private async settle(scope: Scope): Promise<Success | undefined> {
    const { chain, signing } = this.context;
    const opening = this.settled === 0n && streamsOf(this.pack()).some((stream) => stream.sequence === undefined || stream.resuming);
    const height = await chain.advance(scope, opening);
    if (height === this.settled) return undefined;
    const account = await chain.ask(scope, (node, scope) => node.account(scope, signing.address, height));
    if (!account) throw new PublishError("refused", `the chain has no account ${signing.address}; check its prefix, and send it some tokens`);

    // A transaction that succeeds uses up its account sequence, so until then no block needs reading.
    const spent = (draft: Draft) => draft.account.sequence < account.sequence;
    const success = await this.search.through(scope, height, this.attempts.filter(({ draft }) => spent(draft)));
    if (success) return success;

    this.settled = this.search.searched = height;
    [this.account, this.accountSequence] = [account, account.sequence];
    const over = (draft: Draft) => spent(draft) || draft.expiry <= height;
    this.attempts = this.attempts.filter(({ draft }) => !over(draft));
    if (this.current && over(this.current.draft)) {
      if (!spent(this.current.draft)) this.lengthenLifetime();
      this.current = undefined;
    }
    return undefined;
  }

  /** Sees to it that a transaction is in a mempool. */
  private async send(scope: Scope): Promise<Moved | undefined> {
    const { chain, signing } = this.context;
    const { failures } = this.search;
    while (!this.current && this.refusedAt < this.settled) {
      const groups = await this.choose(scope);
      if (!Array.isArray(groups)) return groups;
      if (failures.length >= maxFailures) throw (failures.at(-1) as Refusal).toError(`${failures.length} transactions failed in their blocks`);
      await this.prepare(scope, new Parcel(groups));
    }
    if (!this.current) return undefined;

    const { parcel, draft, sent: before } = this.current;
    if (before) {
      const waited = Date.now() - before.at;
      if (waited < (before.accepted && this.settled < before.height + overdueBlocks ? overdueAnyway : overdueAfter)) return undefined;
      chain.changeSender();
    }
    const bytes = await scope.race(signing.sign(draft, chain.pool.chainId));
    const attempt = { parcel, draft, hash: hashOf(bytes), arrivals: 0 };
    const sent = { at: Date.now(), height: this.settled, accepted: false };
    this.current.sent = sent;
    // Even one that is refused is looked for: a balancer that repeats requests may have got it in elsewhere.
    this.attempts.push(attempt);
    // If the account sequence is taken, then by this transaction or by another, and a block will tell.
    const taken = (refusal: Refusal) => (refusal.expectedSequence ?? 0n) > draft.account.sequence;
    const answer = await chain.askSender(scope, this.leastHeight, async (node, scope) => {
      attempt.arrivals++;
      const refusal = await node.broadcast(scope, bytes).catch((error: unknown) => {
        if (means(error, "refused")) attempt.arrivals--;
        throw error;
      });
      if (!refusal || taken(refusal)) return undefined;
      attempt.arrivals--;
      return refusal;
    });
    sent.accepted = answer === undefined;
    if (answer) this.refused(parcel, answer);
    return undefined;
  }

  /** A node that is to simulate or check a transaction must have the last commit, and may be a little behind the others. */
  private get leastHeight(): bigint {
    return max(this.context.committed, this.settled - 2n);
  }

  private pack(): Group[] {
    return pack(this.queue, this.context.params, { groups: this.maxGroups, bytes: this.context.maxBytes });
  }

  /** Returns the groups for the next transaction: those that fit, up to the first that its streams cannot take. */
  private async choose(scope: Scope): Promise<Group[] | Moved> {
    const { context, settled: height } = this;
    const { chain } = context;
    context.params = await chain.ask(scope, (node, scope) => node.params(scope, height));
    const groups = this.pack();
    const streams = streamsOf(groups);
    const heads = await chain.ask(scope, (node, scope) => node.headsAt(scope, streams.map(({ id }) => id), height));

    const places = new Map(streams.map((stream, i) => [stream, { head: heads[i] as Head, next: (stream.sequence ??= heads[i]?.sequence ?? 0n) + 1n }]));
    const isAhead = ([stream, { head }]: [Stream, { head: Head }]) => stream.resuming && head.sequence > (stream.sequence ?? 0n) + BigInt(stream.ahead.size);
    const ahead = [...places].filter(isAhead).map(([stream]) => stream);
    // Attempts that hold the first group cannot succeed once one of its streams has moved.
    if (groups[0]?.items.some(({ stream }) => ahead.includes(stream))) return { streams: ahead, height };

    for (const [i, { items }] of groups.entries()) {
      for (const { stream, sequence, fork } of items) {
        const place = places.get(stream) as { head: Head; next: bigint };
        const error = obstacle(stream, place.head, fork !== undefined) ?? misnumbering(stream, sequence, place.next++);
        if (error && i > 0) return groups.slice(0, i);
        if (error && place.head.sequence !== stream.sequence) this.attempts = [];
        if (error) throw error;
      }
    }
    return groups;
  }

  /** Simulates a parcel, and makes it the current one unless it is refused. */
  private async prepare(scope: Scope, parcel: Parcel): Promise<void> {
    const { chain, signing, settings } = this.context;
    const { settled } = this;
    const account = { accountNumber: this.account?.accountNumber ?? 0n, sequence: this.accountSequence };
    // A limit of 1 gives the smallest fee, so that the cost of paying one is counted.
    const draft = { messages: parcel.messages, account, gas: 1n, expiry: settled + this.lifetime };
    const [used, limit] = await Promise.all([
      chain.askSender(scope, this.leastHeight, (node, scope) => node.simulate(scope, signing.unsigned(draft))),
      chain.askIfAllowed(scope, (node, scope) => node.blockGas(scope, settled)),
    ]);
    if (typeof used !== "bigint") return this.refused(parcel, used);

    draft.gas = BigInt(Math.ceil(Number(used) * settings.gasAdjustment * (1 + this.search.failures.length)));
    if (typeof limit === "bigint" && draft.gas > limit) {
      const count = parcel.groups.length;
      if (count > 1) return void (this.maxGroups = Math.max(Math.floor((0.9 * count * Number(limit)) / Number(draft.gas)), 1));
      // A fork's estimate assumes the largest parent.
      if (used > limit && !parcel.isFork) throw new Refusal(`it needs ${used} gas, and the chain's blocks hold ${limit}`).toError(refusedWrite(parcel));
      draft.gas = limit;
    }
    this.current = { parcel, draft };
  }

  /** Decides what follows from the refusal of a simulation or a broadcast. */
  private refused(parcel: Parcel, answer: Refusal | Declined): void {
    const { context } = this;
    const refusal = answer instanceof Refusal ? answer : means(answer, "too-large") ? Refusal.tooLarge(answer.message) : new Refusal(answer.message);
    const expected = refusal.expectedSequence;
    [this.current, this.problem] = [undefined, refusal.text];
    if (expected !== undefined) {
      // The account has other transactions in the mempool, or had.
      const committed = this.account?.sequence ?? 0n;
      if (expected < committed) context.chain.changeSender();
      this.accountSequence = max(expected, committed);
      throw new Wait();
    }
    if (refusal.is("expired")) {
      this.lengthenLifetime();
      throw new Wait();
    }
    if (parcel.groups.length > 1 && !refusal.is("mempoolFull")) {
      // Halving finds the group that is to blame, and lets those before it through.
      this.maxGroups = parcel.groups.length >> 1;
      if (refusal.is("tooLarge")) context.maxBytes = parcel.bytes / 2;
      return;
    }
    this.refusedAt = this.settled;
    context.chain.changeSender();
    if (!refusal.is("mempoolFull") && ++this.refusals >= Math.max(leastRefusals, context.chain.pool.sources.length)) throw refusal.toError(refusedWrite(parcel));
  }
}

export function aborted({ reason }: Scope): PublishError {
  return new PublishError("unavailable", `the publisher was stopped: ${describe(reason)}`, { cause: reason });
}

function streamsOf(groups: Group[]): Stream[] {
  return [...new Set(groups.flatMap(({ items }) => items.map(({ stream }) => stream)))];
}

function refusedWrite({ parts }: Parcel): string {
  return `the write to ${parts[0]?.stream.id}${parts.length > 1 ? ` and ${parts.length - 1} more` : ""} is refused`;
}

/** Says why a stream cannot take its next write, if it cannot. */
function obstacle({ id, sequence = 0n, ahead }: Stream, head: Head, isFork: boolean): Error | undefined {
  if (isFork && head.sequence > 0n) return new PublishError("conflict", `${id} exists, and a fork needs a new name`);
  if (ahead.size > 0) return new PublishError("conflict", `${id} has entries from sequence ${sequence + 1n} on, and they are not those of this write and its group`);
  if (head.sequence !== sequence) return new PublishError("conflict", `${id} is at sequence ${head.sequence}, and this publisher expects ${sequence}`);
  if (head.end === "finish" || head.end === "fail") return new PublishError("refused", `${id} took its last entry at sequence ${sequence}`, { codespace: "vstream", code: 5 });
  return undefined;
}

function misnumbering({ id }: Stream, named: bigint | undefined, next: bigint): Error | undefined {
  return named === undefined || named === next ? undefined : new BadRequestError(`a write to ${id} names sequence ${named}, and would get ${next}`);
}
