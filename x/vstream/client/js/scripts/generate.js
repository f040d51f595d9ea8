// Regenerates src/gen. "make generate-js" runs it, after it has put buf on PATH and the
// imported .proto files in build/proto-imports.
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { tablesOf } from "./tables.js";

const root = join(import.meta.dirname, "..");
const repository = join(root, "../../../..");
const work = join(repository, "build/proto-js");

const types = [
  "cosmos.auth.v1beta1.QueryAccountInfoRequest",
  "cosmos.auth.v1beta1.QueryAccountInfoResponse",
  "cosmos.authz.v1beta1.MsgExec",
  "cosmos.authz.v1beta1.MsgExecResponse",
  "cosmos.base.abci.v1beta1.TxMsgData",
  "cosmos.crypto.secp256k1.PubKey",
  "cosmos.tx.v1beta1.AuthInfo",
  "cosmos.tx.v1beta1.TxBody",
  "cosmos.tx.v1beta1.TxRaw",
  "ics23.CommitmentProof",
  "tendermint.crypto.ProofOps",
  "tendermint.types.CanonicalVote",
  "tendermint.types.LightBlock",
  "tendermint.types.SimpleValidator",
  "vstream.server.v1.Archive",
  "vstream.server.v1.Paths",
  "vstream.v1.LogHead",
  "vstream.v1.MsgFail",
  "vstream.v1.MsgFinish",
  "vstream.v1.MsgFork",
  "vstream.v1.MsgUpdateState",
  "vstream.v1.MsgUpdateStateResponse",
  "vstream.v1.Params",
  "vstream.v1.QueryHeadsRequest",
  "vstream.v1.QueryHeadsResponse",
  "vstream.v1.QueryStreamsRequest",
  "vstream.v1.QueryStreamsResponse",
  "vstream.v1.StreamCell",
];

// These files only define options.
const unused = /^(amino|cosmos_proto|gogoproto|cosmos\/msg|google\/api|google\/protobuf\/descriptor)/;

rmSync(work, { recursive: true, force: true });
for (const folder of [join(repository, "build/proto-imports"), join(repository, "proto"), join(root, "proto")]) {
  cpSync(folder, join(work, "in"), { recursive: true });
}
const comet = execFileSync("go", ["list", "-m", "-f", "{{.Dir}}", "github.com/cometbft/cometbft"], { encoding: "utf8" }).trim();
const canonical = "tendermint/types/canonical.proto";
writeFileSync(join(work, "in", canonical), readFileSync(join(comet, "proto", canonical)));

writeFileSync(join(work, "in/buf.yaml"), "version: v2\n");
const flags = ["--as-file-descriptor-set", "--exclude-source-info", "--output", "-#format=json", ...types.flatMap((type) => ["--type", type])];
const descriptors = JSON.parse(execFileSync("buf", ["build", "in", ...flags], { cwd: work, encoding: "utf8", maxBuffer: 64 << 20 }));

rmSync(join(root, "src/gen"), { recursive: true, force: true });
for (const [path, source] of tablesOf(descriptors.file.filter((file) => !unused.test(file.name)))) {
  const target = join(root, "src/gen", path);
  mkdirSync(dirname(target), { recursive: true });
  writeFileSync(target, source);
}
