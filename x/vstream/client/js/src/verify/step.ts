// CometBFT's light-client rules for one header. Nothing here does I/O or reads a clock.
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import { hashes, verify } from "@noble/ed25519";
import { sha512 } from "@noble/hashes/sha2.js";
import { equal, toHex } from "../bytes.js";
import { TrustExpiredError } from "../errors.js";
import { CanonicalVote } from "../gen/tendermint/types/canonical.js";
import { type CommitSig, SignedMsgType } from "../gen/tendermint/types/types.js";
import { BlockIDFlag } from "../gen/tendermint/types/validator.js";
import { NotYet } from "../source/source.js";
import { formatTime, fromMillis, fromTimestamp, toTimestamp } from "../time.js";
import { type Block, completeBlockId, flagOf, type Signer, type Validators } from "./block.js";

/** All in nanoseconds. */
export interface Clock {
  now: bigint;
  trustingPeriod: bigint;
  drift: bigint;
}

const driftMillis = 10_000;

export function clockAt(nowMillis: number, trustingMillis: number): Clock {
  return { now: fromMillis(nowMillis), trustingPeriod: fromMillis(trustingMillis), drift: fromMillis(driftMillis) };
}

export type Trusted = Pick<Block, "header" | "height" | "time" | "validators">;

/** A header is ahead of this machine's clock, which need not be the source's fault. */
export class FromTheFuture extends NotYet {
  readonly height: bigint;

  constructor(
    { height, time }: Block,
    /** Whether trusted validators signed it. Otherwise it may be a forgery, and says nothing of the clock. */
    readonly vouchedFor: boolean,
  ) {
    super(`the header at height ${height} is from ${formatTime(time)}, in the future; check this machine's clock`);
    this.height = height;
  }
}

export function checkUnexpired(trusted: Trusted, clock: Clock): void {
  if (trusted.time + clock.trustingPeriod > clock.now) return;
  throw new TrustExpiredError(
    `trust has expired: the trusted header at height ${trusted.height} is from ${formatTime(trusted.time)}, ` +
      "beyond the trusting period; set a newer trust root",
  );
}

/** Checks a header against an earlier, trusted one. "too-far" asks for a header in between; anything wrong is thrown. */
export function step(trusted: Trusted, untrusted: Block, clock: Clock): "verified" | "too-far" {
  checkUnexpired(trusted, clock);
  if (untrusted.height <= trusted.height || untrusted.time <= trusted.time) throw new Error("its height or time is not later");
  const adjacent = untrusted.height === trusted.height + 1n;
  if (adjacent && !equal(untrusted.header.validatorsHash, trusted.header.nextValidatorsHash)) {
    throw new Error("its validators are not those that the previous header announced");
  }
  const vouchedFor = adjacent || signedByAThird(trusted.validators, untrusted);
  checkCommit(untrusted); // even if it is too far: bisecting toward an unsigned header is wasted work
  // The clock is checked last, as a wrong one here must not hide a forgery.
  if (untrusted.time >= clock.now + clock.drift) throw new FromTheFuture(untrusted, vouchedFor);
  return vouchedFor ? "verified" : "too-far";
}

/** Throws unless more than two thirds of a header's own validators signed it. */
export function checkCommit(block: Block): void {
  const { signers, totalPower } = block.validators;
  const { signatures } = block.commit;
  if (signatures.length !== signers.length) throw new Error(`it has ${signatures.length} signatures for ${signers.length} validators`);
  const enough = tally(block, (totalPower * 2n) / 3n, (address, index) => {
    if (signers[index]?.address !== address) throw new Error(`signature ${index} names another validator`);
    return signers[index];
  });
  if (!enough) throw new Error("no more than two thirds of its validators' power signed it");
}

function signedByAThird(trusted: Validators, block: Block): boolean {
  const byAddress = new Map(trusted.signers.map((signer) => [signer.address, signer]));
  const counted = new Set<string>();
  return tally(block, trusted.totalPower / 3n, (address) => {
    const signer = byAddress.get(address);
    if (signer && counted.has(address)) throw new Error(`the validator ${address} signed twice`);
    counted.add(address);
    return signer;
  });
}

/** Checks signatures until their power is more than needed, and reports whether it got there. */
function tally(block: Block, needed: bigint, signerOf: (address: string, index: number) => Signer | undefined): boolean {
  let power = 0n;
  for (const [index, vote] of block.commit.signatures.entries()) {
    const signer = flagOf(vote) === BlockIDFlag.BLOCK_ID_FLAG_COMMIT && signerOf(toHex(vote.validatorAddress), index);
    if (!signer) continue;
    if (!signedBy(signer, block, vote)) throw new Error(`signature ${index} is wrong`);
    power += signer.power;
    if (power > needed) return true;
  }
  return false;
}

// Most votes count in both tallies, and checking one takes milliseconds.
const checkedVotes = new WeakMap<CommitSig, { block: Block; key: Uint8Array }>();

function signedBy({ key }: Signer, block: Block, vote: CommitSig): boolean {
  const checked = checkedVotes.get(vote);
  if (checked?.block === block && equal(checked.key, key)) return true;
  const message = CanonicalVote.encode({
    type: SignedMsgType.SIGNED_MSG_TYPE_PRECOMMIT,
    height: block.height,
    round: BigInt(block.commit.round),
    blockId: completeBlockId(block.commit.blockId),
    timestamp: toTimestamp(fromTimestamp(vote.timestamp)),
    chainId: block.header.chainId,
  }).finish();
  hashes.sha512 ??= sha512; // the library brings none that is synchronous
  const valid = vote.signature.length === 64 && verify(vote.signature, new BinaryWriter().bytes(message).finish(), key, { zip215: true });
  if (valid) checkedVotes.set(vote, { block, key });
  return valid;
}
