// The protocol's objects. Names are its own in camel case, and durations are in milliseconds.
import type { Entry } from "../entry.js";
import type { Filter, Filters } from "../filter/matcher.js";
import type { Integer, Time } from "../options.js";

/** What a listener delivers, and how. It takes at most one start, and by default begins with the archive. */
export interface Definition {
  /** 1 to 128 of A-Z a-z 0-9 . _ - that start with a letter or a digit. */
  name: string;
  filters: Filters;
  /** Starts with this block. */
  fromHeight?: Integer;
  /** Starts with the next block. */
  fromNext?: boolean;
  /** Starts with the first block at or after this time. */
  since?: Time;
  /** Starts after this entry. */
  after?: { stream: string; sequence: Integer };
  options?: Partial<DeliveryOptions>;
}

export interface DeliveryOptions {
  /** The most entries in a batch. The default is 100. */
  batchSize: number;
  /** How long a consumer has to answer. The default is 30 seconds. */
  ackTimeout: number;
  /** Whether a stream that lacks entries is held back, which is the default, or goes on after a notice. */
  onGap: "block_stream" | "report";
  /** How often a batch may fail before its entries come one by one, and an entry before it is parked. The default, 0, never gives up. */
  maxDeliveries: number;
  /** How many batches of a partition may be on their way. The default is 1. */
  window: number;
  /** Over how many independent places the streams are spread, for consumers to share. The default is 1. */
  partitions: number;
  /** The pause before a batch comes again doubles from this, by default 250. */
  retryDelay: number;
  /** It doubles up to this, by default 30 seconds. */
  maxRetryDelay: number;
  /** Makes the server itself post the batches. In an update, an empty URL removes it. */
  webhook?: { url: string };
}

/** A change that keeps the listener's place. What is left out stays as it is. */
export interface Update {
  filters?: Filters;
  options?: Partial<DeliveryOptions>;
  /** Also resets the listener to this height, which another number of partitions needs. */
  reset?: Integer;
}

/** A listener and its status. */
export interface Info {
  name: string;
  filters: Filter[];
  fromHeight?: bigint;
  fromNext?: boolean;
  since?: string;
  after?: { stream: string; sequence: bigint };
  options: DeliveryOptions;
  started: boolean;
  status: Status;
  /** Is only in the answer that gave the listener its webhook. */
  webhookSecret?: string;
}

export interface Status {
  /** The height through which every match is acknowledged, parked, in a gap or in a held stream. */
  checkpoint: bigint;
  /** The archive's height minus the checkpoint. */
  lag: bigint;
  /** The missing blocks, and what the first 100 waiting streams lack. */
  gaps: Gap[];
  heldStreams: number;
  subscribers: number;
  redeliveries: number;
  parked: number;
  /** The time of the oldest block that is not yet acknowledged. */
  oldestUnacked?: string;
  /** Why the batch that is due came back. */
  lastError?: string;
  /** Why the archive cannot be read. */
  problem?: string;
  holdsRetention: boolean;
}

/** History that the archive lacks: sequences of a stream, or blocks in which any stream may have changed. Both ends are included. */
export type Gap = { stream: string; firstSequence: bigint; lastSequence: bigint } | { stream?: undefined; firstHeight: bigint; lastHeight: bigint };

/** An entry that was set aside. */
export interface Parked {
  id: bigint;
  entry: Entry;
  /** How its last delivery failed, such as "timeout" or "nack: " and the consumer's words. */
  reason: string;
  parkedAt: string;
  replaying: boolean;
}

export interface TokenScope {
  name: string;
  role: "manage" | "consume";
  /** What the names of its listeners start with. */
  listeners?: string;
  /** What the IDs of their streams start with. */
  prefixes?: readonly string[];
}

export interface Token extends TokenScope {
  createdAt: string;
}

/**
 * Entries to handle and then answer, in the order of their arrival. The methods never reject: they
 * resolve with false if the server has not confirmed, and the batch may then come again.
 */
export interface Batch {
  /** Is empty only if `gaps` is not. */
  readonly entries: Entry[];
  /** What is missing before the entries, for a listener that reports gaps. */
  readonly gaps: Gap[];
  /** 1, plus the times that the server has seen the batch come back. One that crashed has not, so even a first delivery may be a repeat. */
  readonly delivery: number;
  readonly partition: number;
  /** Is false if the partition's next batch goes on in the same block. */
  readonly endsBlock: boolean;
  /** Marks a parked entry, which is out of its stream's order. */
  readonly replay: boolean;
  /** Says that the batch is handled. True means that the server has stored that, and the entries never come again. */
  ack(): Promise<boolean>;
  /** Asks for the batch again after a pause. With `outage`, the failure is not the batch's own, and does not count toward `maxDeliveries`. */
  nack(reason?: string, options?: { outage?: boolean }): Promise<boolean>;
  /** Gives the batch at least so long from now, by default the listener's `ackTimeout`. */
  extend(millis?: number): Promise<boolean>;
}
