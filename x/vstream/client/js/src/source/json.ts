// Reads CometBFT's JSON. A field that is null or left out has its zero value, as in Go.
import { compare, fromBase64, fromHex } from "../bytes.js";
import { quote } from "../errors.js";
import type { Timestamp } from "../gen/google/protobuf/timestamp.js";
import type { BlockID, SignedHeader } from "../gen/tendermint/types/types.js";
import type { BlockIDFlag, Validator, ValidatorSet } from "../gen/tendermint/types/validator.js";
import { parseTime, toTimestamp } from "../time.js";
import type { Answer } from "./meaning.js";
import { UnsupportedKey } from "./source.js";

export type Json = Record<string, unknown>;

function malformed(value: unknown, wanted: string): never {
  throw new Error(`the reply has ${quote(value)} in place of ${wanted}`);
}

/** Returns the object or the list that a reply holds, if it holds one. */
export function parse(text: string): object | undefined {
  try {
    return object(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** The gRPC codes that a stream server's subscriptions give by name. */
const grpcCodes: Json = { INVALID_ARGUMENT: 3, NOT_FOUND: 5, OUT_OF_RANGE: 11 };

/** Reads a reply that has no result: a JSON-RPC error, a stream server's, or anything else. */
export function errorAnswer(reply: unknown, status: number, text: string): Answer {
  const { error, code, message } = object(reply);
  if (error) {
    const fields = typeof error === "object" ? object(error) : { message: error };
    const words = [fields.message, fields.data].filter(Boolean).map((part) => (typeof part === "string" ? part : JSON.stringify(part)));
    return { status, from: "rpc", code: Number(fields.code), text: words.join(": ") };
  }
  if (code !== undefined && typeof message === "string") return { status, from: "server", code: Number(typeof code === "string" ? grpcCodes[code] : code), text: message };
  return { status, text };
}

export function object(value: unknown): Json {
  return typeof (value ??= {}) === "object" ? (value as Json) : malformed(value, "an object");
}

export function array(value: unknown): unknown[] {
  return Array.isArray((value ??= [])) ? (value as unknown[]) : malformed(value, "a list");
}

export function string(value: unknown): string {
  return typeof (value ??= "") === "string" ? value : malformed(value, "a string");
}

export function integer(value: unknown): bigint {
  const digits = typeof value === "number" ? String(value) : string(value ?? "0");
  return /^-?\d{1,20}$/.test(digits) ? BigInt(digits) : malformed(value, "an integer");
}

export const hex = (value: unknown): Uint8Array => fromHex(string(value));
export const base64 = (value: unknown): Uint8Array => fromBase64(string(value));

const time = (value: unknown): Timestamp | undefined => (value ? toTimestamp(parseTime(string(value))) : undefined);

function blockId(value: unknown): BlockID {
  const id = object(value);
  const parts = object(id.parts ?? id.part_set_header);
  return { hash: hex(id.hash), partSetHeader: { total: Number(integer(parts.total)), hash: hex(parts.hash) } };
}

export function signedHeader(value: unknown): SignedHeader {
  const header = object(object(value).header);
  const commit = object(object(value).commit);
  const version = object(header.version);
  return {
    header: {
      version: { block: integer(version.block), app: integer(version.app) },
      chainId: string(header.chain_id),
      height: integer(header.height),
      time: time(header.time),
      lastBlockId: blockId(header.last_block_id),
      lastCommitHash: hex(header.last_commit_hash),
      dataHash: hex(header.data_hash),
      validatorsHash: hex(header.validators_hash),
      nextValidatorsHash: hex(header.next_validators_hash),
      consensusHash: hex(header.consensus_hash),
      appHash: hex(header.app_hash),
      lastResultsHash: hex(header.last_results_hash),
      evidenceHash: hex(header.evidence_hash),
      proposerAddress: hex(header.proposer_address),
    },
    commit: {
      height: integer(commit.height),
      round: Number(integer(commit.round)),
      blockId: blockId(commit.block_id),
      signatures: array(commit.signatures)
        .map(object)
        .map((vote) => ({
          blockIdFlag: Number(integer(vote.block_id_flag)) as BlockIDFlag,
          validatorAddress: hex(vote.validator_address),
          // A vote without a signature has no time, which some encoders write as the Unix epoch.
          timestamp: vote.signature ? time(vote.timestamp) : undefined,
          signature: base64(vote.signature),
        })),
    },
  };
}

/** Returns the validators in the order in which they are hashed: by falling power, then by address. */
export function validatorSet(values: unknown[]): ValidatorSet {
  const validators = values.map(object).map((validator): Validator => {
    const key = object(validator.pub_key);
    if (key.type !== "tendermint/PubKeyEd25519") throw new UnsupportedKey(quote(key.type));
    return { address: hex(validator.address), pubKey: { ed25519: base64(key.value) }, votingPower: integer(validator.voting_power), proposerPriority: 0n };
  });
  validators.sort((a, b) => Number(b.votingPower - a.votingPower) || compare(a.address, b.address));
  return { validators, proposer: validators[0], totalVotingPower: 0n };
}
