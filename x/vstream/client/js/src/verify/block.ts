// The form and the hashes of a CometBFT light block.
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { sha256 } from "@noble/hashes/sha2.js";
import { equal, noBytes, toHex, utf8 } from "../bytes.js";
import { quote } from "../errors.js";
import { Timestamp } from "../gen/google/protobuf/timestamp.js";
import { BlockID, type Commit, type CommitSig, type Header, type LightBlock } from "../gen/tendermint/types/types.js";
import { BlockIDFlag, SimpleValidator, type ValidatorSet } from "../gen/tendermint/types/validator.js";
import { Consensus } from "../gen/tendermint/version/types.js";
import { maxInt64 } from "../integers.js";
import { merkleRoot } from "../journal/merkle.js";
import { maxValidators, UnsupportedKey } from "../source/source.js";
import { fromTimestamp, toTimestamp, zeroTime } from "../time.js";

const blockProtocol = 11n;
const addressBytes = 20;
const maxSignatureBytes = 3309; // of the largest scheme that CometBFT knows

export interface Signer {
  /** In hex, derived from the key. */
  address: string;
  key: Uint8Array;
  power: bigint;
}

export interface Validators {
  message: ValidatorSet;
  signers: Signer[];
  totalPower: bigint;
  hash: Uint8Array;
}

/** A light block that agrees with itself. Its signatures are yet to be checked. */
export interface Block {
  message: LightBlock;
  header: Header;
  commit: Commit;
  validators: Validators;
  height: bigint;
  time: bigint;
  hash: Uint8Array;
}

export function checkValidators(message: ValidatorSet): Validators {
  const { validators, proposer } = message;
  if (validators.length === 0 || validators.length > maxValidators) throw new Error(`it has ${validators.length} validators`);
  const signers = validators.map(({ address, pubKey, votingPower }) => {
    // Decoding drops a key of a type that it does not know, and leaves the message empty.
    if (pubKey && !pubKey.ed25519) throw new UnsupportedKey(pubKey.secp256k1 ? "secp256k1" : "ML-DSA, BLS12-381, secp256k1eth or a newer one");
    const key = pubKey?.ed25519;
    if (key?.length !== 32 || votingPower < 0n) throw new Error("a validator has no ed25519 key, or negative power");
    // The set's hash does not cover addresses.
    if (!equal(address, sha256(key).subarray(0, addressBytes))) throw new Error("a validator's address is not that of its key");
    return { address: toHex(address), key, power: votingPower };
  });
  const listed = proposer && signers.find((signer) => signer.address === toHex(proposer.address));
  if (!listed || !equal(listed.key, proposer.pubKey?.ed25519 ?? noBytes) || proposer.votingPower < 0n) throw new Error("its proposer is not a validator");
  const totalPower = signers.reduce((sum, signer) => sum + signer.power, 0n);
  if (totalPower > maxInt64 / 8n) throw new Error("the total voting power is too large");
  const hash = merkleRoot(signers.map(({ key, power }) => SimpleValidator.encode({ pubKey: { ed25519: key }, votingPower: power }).finish()));
  return { message, signers, totalPower, hash };
}

/** Checks all that a light block can show alone, but for signatures. `known` saves hashing the same validators again. */
export function checkBlock(message: LightBlock, chainId: string, known?: Validators): Block {
  const { header, commit } = message.signedHeader ?? {};
  if (!header || !commit || !message.validatorSet) throw new Error("it lacks a header, a commit or validators");
  if (header.chainId !== chainId) throw new Error(`it is of the chain ${quote(header.chainId)}, not ${quote(chainId)}`);
  if (header.version?.block !== blockProtocol) throw new Error(`its block protocol is not ${blockProtocol}`);
  if (header.height < 1n || commit.height !== header.height || commit.round < 0) throw new Error("its height or round is wrong");
  const hashes = [
    header.lastBlockId?.hash,
    header.lastBlockId?.partSetHeader?.hash,
    header.lastCommitHash,
    header.dataHash,
    header.nextValidatorsHash,
    header.consensusHash,
    header.lastResultsHash,
    header.evidenceHash,
    commit.blockId?.partSetHeader?.hash,
  ];
  if (hashes.some((hash = noBytes) => hash.length !== 0 && hash.length !== 32) || header.proposerAddress.length !== addressBytes) {
    throw new Error("a hash or an address has the wrong length");
  }
  if (!commit.signatures.every(wellFormed)) throw new Error("a signature is malformed");

  const hash = headerHash(header);
  if (!equal(hash, commit.blockId?.hash ?? noBytes)) throw new Error("its commit is for another header");
  const validators = known?.message === message.validatorSet ? known : checkValidators(message.validatorSet);
  if (!equal(validators.hash, header.validatorsHash)) throw new Error("its validators are not those that the header names");
  return { message, header, commit, validators, height: header.height, time: fromTimestamp(header.time), hash };
}

/** CometBFT reads only the low byte. */
export function flagOf(vote: CommitSig): number {
  return vote.blockIdFlag & 0xff;
}

function wellFormed(vote: CommitSig): boolean {
  const { validatorAddress, signature } = vote;
  const time = fromTimestamp(vote.timestamp);
  switch (flagOf(vote)) {
    case BlockIDFlag.BLOCK_ID_FLAG_ABSENT:
      return validatorAddress.length === 0 && time === zeroTime && signature.length === 0;
    case BlockIDFlag.BLOCK_ID_FLAG_COMMIT:
    case BlockIDFlag.BLOCK_ID_FLAG_NIL:
      return validatorAddress.length === addressBytes && signature.length > 0 && signature.length <= maxSignatureBytes;
    default:
      return false;
  }
}

/** Returns a block ID with the parts that CometBFT always encodes. */
export function completeBlockId(id: BlockID | undefined): BlockID {
  return { hash: id?.hash ?? noBytes, partSetHeader: id?.partSetHeader ?? { total: 0, hash: noBytes } };
}

export function headerHash(header: Header): Uint8Array {
  // Plain values are hashed as field 1 of a message.
  const wrap = (bytes: Uint8Array) => (bytes.length === 0 ? noBytes : new BinaryWriter().uint32(10).bytes(bytes).finish());
  return merkleRoot([
    Consensus.encode(header.version ?? { block: 0n, app: 0n }).finish(),
    wrap(utf8(header.chainId)),
    new BinaryWriter().uint32(8).int64(header.height).finish(),
    Timestamp.encode(toTimestamp(fromTimestamp(header.time))).finish(),
    BlockID.encode(completeBlockId(header.lastBlockId)).finish(),
    ...[
      header.lastCommitHash,
      header.dataHash,
      header.validatorsHash,
      header.nextValidatorsHash,
      header.consensusHash,
      header.appHash,
      header.lastResultsHash,
      header.evidenceHash,
      header.proposerAddress,
    ].map(wrap),
  ]);
}
