// Regenerates src/gen. "make generate-js" runs it, after it has put buf on PATH and the
// imported .proto files in build/proto-imports.
import { execFileSync } from "node:child_process";
import { cpSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";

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

const options = [
  "comments=false",
  "enumsAsLiterals=true",
  "env=browser",
  "esModuleInterop=true",
  "exportCommonSymbols=false",
  "forceLong=bigint",
  "importSuffix=.js",
  "outputJsonMethods=false",
  "outputPartialMethods=false",
  "outputServices=none",
  "useDate=false",
  "annotateFilesWithVersion=false",
];

// ts-proto skips a field of the wrong wire type, stops at a stray tag, and lets a field
// run past the end of its message. Go refuses all three, and both must give one verdict.
function strict(source) {
  const refuse = 'throw new globalThis.Error("malformed protobuf");';
  const patched = source
    .replace(/(if \(tag !== \d+\) \{\s+)break;/g, `$1${refuse}`)
    .replace(/if \(\(tag & 7\) === 4 \|\| tag === 0\) \{(\s+)break;/g, `if ((tag & 7) === 4 || tag < 8) {$1${refuse}`)
    .replace(/(reader\.skip\(tag & 7\);\s+\}\n)( +)(return message;)/g, `$1$2if (reader.pos !== end) {\n$2  ${refuse}\n$2}\n$2$3`);
  const decoders = source.split("while (reader.pos < end)").length;
  if (patched.split("reader.pos !== end").length !== decoders || patched.split("tag < 8").length !== decoders) {
    throw new Error("ts-proto's output has changed shape: adapt strict()");
  }
  return patched;
}

// A bundler cannot drop half of an object, and the reader only writes a server's requests and reads
// the rest. It keeps paths as evidence and in receipts, and its tests forge light blocks.
function oneWay(source) {
  return source.replace(/^export const (\w+): (MessageFns<\w+>) = \{\n(.*?\n {2}\},\n)\n(.*?)^\};/gms, (whole, name, type, encode, decode) => {
    if (name === "EntryPath" || name === "LightBlockResponse") return whole;
    const [kept, code] = name.endsWith("Request") ? ["encode", encode] : ["decode", decode];
    return `export const ${name}: Pick<${type}, "${kept}"> = {\n${code}};`;
  });
}

rmSync(work, { recursive: true, force: true });
for (const folder of [join(repository, "build/proto-imports"), join(repository, "proto"), join(root, "proto")]) {
  cpSync(folder, join(work, "in"), { recursive: true });
}
const comet = execFileSync("go", ["list", "-m", "-f", "{{.Dir}}", "github.com/cometbft/cometbft"], { encoding: "utf8" }).trim();
const canonical = "tendermint/types/canonical.proto";
writeFileSync(join(work, "in", canonical), readFileSync(join(comet, "proto", canonical)));

const template = {
  version: "v2",
  inputs: [{ directory: "in", types }],
  plugins: [{ local: join(root, "node_modules/.bin/protoc-gen-ts_proto"), out: "out", strategy: "all", opt: options }],
};
writeFileSync(join(work, "in/buf.yaml"), "version: v2\n");
execFileSync("buf", ["generate", "--template", JSON.stringify(template)], { cwd: work, stdio: "inherit" });

rmSync(join(root, "src/gen"), { recursive: true, force: true });
for (const file of readdirSync(join(work, "out"), { recursive: true })) {
  if (file.endsWith(".ts") && !unused.test(file)) {
    const target = join(root, "src/gen", file);
    mkdirSync(dirname(target), { recursive: true });
    const source = strict(readFileSync(join(work, "out", file), "utf8"));
    writeFileSync(target, file.endsWith("archive.ts") ? oneWay(source) : source);
  }
}
