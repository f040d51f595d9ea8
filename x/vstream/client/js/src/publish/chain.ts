import type { Scope } from "../scope.js";
import type { Endpoint } from "../source/endpoint.js";
import { Declined, means } from "../source/meaning.js";
import { NoAnswer, type Op, type Pool } from "../source/pool.js";
import { Missing, NotYet } from "../source/source.js";
import type { TxNode } from "./node.js";

/** How often all the nodes are asked for their heights, which shows one that has fallen behind. In milliseconds. */
const surveyInterval = 1000;
/** A balancer may answer from a node that is behind, so a stream is opened at the highest of so many heights. */
const openingSurveys = 6;

// An error in unknown words counts as a refusal once it has come so often, so many milliseconds apart.
const unknownWordsTries = 3;
const unknownWordsPause = 100;

const withheld: Declined["meaning"][] = ["refused", "too-large"];

export type Question<T> = (node: TxNode, scope: Scope) => Promise<T>;

/** The nodes of one chain. Its methods throw NoAnswer where trying again may help. */
export class Chain {
  /** The newest that any node has reported. */
  height = 0n;
  /** When a node last said that it is busy. */
  busyAt = 0;
  /** Simulations and transactions stay with one node, whose mempool decides the account's next sequence. */
  private sender: Endpoint | undefined;
  private surveyedAt = 0;

  /** The pool's sources are TxNodes. */
  constructor(readonly pool: Pool) {
    this.sender = pool.sources[0];
  }

  /** Learns the newest height. Where an old one would be taken for the present, be `thorough`. */
  async advance(scope: Scope, thorough = false): Promise<bigint> {
    const { pool } = this;
    const op: Op<void> = (endpoint, scope) => this.learnHeight(scope, endpoint);
    const asked = pool.sources.filter((endpoint) => !endpoint.overdue);
    if (asked.length > 0 && (thorough || Date.now() - this.surveyedAt >= surveyInterval)) {
      this.surveyedAt = Date.now();
      const surveys = await Promise.allSettled(Array.from({ length: thorough ? openingSurveys : 1 }, () => pool.each(scope, asked, op)));
      if (surveys.every(({ status }) => status === "rejected")) await pool.any(scope, op);
    } else {
      await pool.any(scope, op);
    }
    if (this.height < 1n) throw new NoAnswer("the chain has no block yet", new Map());
    return this.height;
  }

  /** Puts a question to the node that is furthest ahead, or to the first of the others that answers. */
  ask<T>(scope: Scope, question: Question<T>): Promise<T> {
    return this.pool.any(scope, (endpoint, scope) => this.put(scope, endpoint, question));
  }

  /** Asks for what a provider may refuse or find too large, and returns that answer if no node gives a better one. */
  async askIfAllowed<T>(scope: Scope, question: Question<T>): Promise<T | Declined> {
    for (let tries = 1; ; tries++) {
      const answer = await this.tolerate(scope, [...withheld, "failed"], (endpoint, scope) => this.put(scope, endpoint, question));
      if (!means(answer, "failed") || tries === unknownWordsTries) return answer;
      await scope.sleep(unknownWordsPause);
    }
  }

  /** As `askIfAllowed`, but starts with the node that has the transactions, and passes over any below a height. */
  askSender<T>(scope: Scope, least: bigint, question: Question<T>): Promise<T | Declined> {
    const op: Op<T> = async (endpoint, scope) => {
      if (endpoint.height < least) await this.learnHeight(scope, endpoint);
      if (endpoint.height < least) throw new NotYet(`it is at height ${endpoint.height}, and has yet to reach ${least}`);
      const answer = await this.put(scope, endpoint, question);
      this.sender = endpoint;
      return answer;
    };
    return this.tolerate(scope, withheld, op, this.sender);
  }

  /** Gives the next working node its turn at the transactions. */
  changeSender(): void {
    const { sources } = this.pool;
    const next = sources.indexOf(this.sender as Endpoint) + 1;
    this.sender = [...sources.slice(next), ...sources].find((endpoint) => endpoint.healthy) ?? this.sender;
  }

  private async tolerate<T>(scope: Scope, meanings: Declined["meaning"][], op: Op<T>, preferred?: Endpoint): Promise<T | Declined> {
    let declined: Declined | undefined;
    const noting: Op<T> = (endpoint, scope) =>
      op(endpoint, scope).catch((error: unknown) => {
        if (!means(error, ...meanings)) throw error;
        declined = new Declined((error as Declined).meaning, `${endpoint.name}: ${endpoint.explain(error)}`);
        throw new Missing(endpoint.explain(error)); // the node works, and must not be rested
      });
    return this.pool.any(scope, noting, preferred).catch((error: unknown) => {
      if (error instanceof NoAnswer && declined) return declined;
      throw error;
    });
  }

  private async learnHeight(scope: Scope, endpoint: Endpoint): Promise<void> {
    endpoint.height = await this.put(scope, endpoint, (node) => node.freshHeight(scope));
    if (endpoint.height > this.height) this.height = endpoint.height;
  }

  private async put<T>(scope: Scope, endpoint: Endpoint, question: Question<T>): Promise<T> {
    try {
      return await question(endpoint.source as TxNode, scope);
    } catch (error) {
      if (means(error, "busy")) this.busyAt = Date.now();
      throw error;
    }
  }
}
