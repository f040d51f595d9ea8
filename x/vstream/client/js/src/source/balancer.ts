import { Missing, NotYet } from "./source.js";

/** A balancer that picks at random between two nodes misses one so often in a row once in 10^12 times; among four, once in 10^5. */
const thoroughTries = 40;
/** Questions that are asked together take separate connections, which a balancer may give to separate nodes. */
const burst = 4;
/** How long a source counts as a balancer after it last showed that, in milliseconds. */
const memory = 600_000;

/**
 * One address may stand for several nodes that keep different heights, so a denial is only one
 * node's. It is the denied request itself that is repeated: starting a read of several requests
 * again could fall in step with the balancer's turns.
 */
export class Balancer {
  /** What the source last claimed. No denial from there up is repeated, since only time can help. */
  height = 0n;
  private mixedUntil = 0;

  /** Asks questions, and again those that are denied: once or twice, or many times if that has ever helped. */
  async insist<Question extends { height?: bigint }, Answer>(
    questions: Question[],
    ask: (questions: Question[]) => Promise<(Answer | Missing)[]>,
  ): Promise<(Answer | Missing)[]> {
    const answers = await ask(questions);
    const few = Math.random() < 0.5 ? 2 : 3; // a fixed number could fall in step too
    for (let tries = 1; tries < (Date.now() < this.mixedUntil ? thoroughTries : few); tries++) {
      const denied = [...questions.entries()].filter(([i, { height = -1n }]) => answers[i] instanceof Missing && height < this.height);
      if (denied.length === 0) break;
      const again = await ask(denied.map(([, question]) => question));
      for (const [j, [i]] of denied.entries()) answers[i] = again[j] as Answer | Missing;
      if (again.some((answer) => !(answer instanceof Missing))) this.mixedUntil = Date.now() + memory;
    }
    return answers;
  }

  /** Returns a denial that is confirmed by asking many times. `stillDenied` asks once, in one request. */
  denial(reason: string, stillDenied: () => Promise<boolean>): Missing {
    return new Missing(reason, async () => {
      for (let tries = 0; tries < thoroughTries; tries += burst) {
        if ((await Promise.all(Array.from({ length: burst }, stillDenied))).every(Boolean)) continue;
        this.mixedUntil = Date.now() + memory;
        throw new NotYet("only some of the nodes behind it have what is wanted");
      }
    });
  }
}
