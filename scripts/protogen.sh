#!/usr/bin/env bash
# Runs buf on proto/:
#
#   protogen.sh [generate]  lints it, and regenerates the Go code and docs/openapi.json
#   protogen.sh breaking    fails if it breaks anything in the baseline
#   protogen.sh baseline    makes it the baseline
#
# It takes buf and the plugins from PATH (the Makefile installs them), and the imported .proto
# files from the Go module cache, so they match go.mod and need no Buf registry.
set -euo pipefail
cd "$(dirname "$0")/.."

baseline=proto/baseline.binpb
imports=build/proto-imports
out=build/proto-out
rm -rf "$imports" "$out"

# copy_import MODULE ROOT PATH... copies the .proto files under each PATH of the module's ROOT folder.
copy_import() {
  local module=$1 root=$2 dir file
  shift 2
  go mod download "$module"
  dir=$(go list -m -f '{{.Dir}}' "$module")/$root
  (cd "$dir" && find "$@" -name '*.proto') | while read -r file; do
    mkdir -p "$imports/$(dirname "$file")"
    cat "$dir/$file" >"$imports/$file"
  done
}
copy_import github.com/cosmos/cosmos-sdk proto cosmos amino tendermint
copy_import github.com/cosmos/cosmos-proto proto cosmos_proto
copy_import github.com/cosmos/gogoproto . gogoproto
copy_import github.com/grpc-ecosystem/grpc-gateway third_party/googleapis google/api

generate() {
  buf format --write proto
  buf lint proto

  buf generate --template proto/buf.gen.yaml proto
  cp -R "$out"/github.com/vstream-zone/vstream/. .

  queries=()
  for file in proto/*/v1/query.proto; do queries+=(--path "$file"); done
  buf generate --template proto/buf.gen.openapi.yaml "${queries[@]}"
  mkdir -p docs
  sed -e 's|"title": ".*\.proto"|"title": "vstream REST queries"|' -e 's|"version": "version not set"|"version": "v1"|' \
    "$out/openapi.swagger.json" >docs/openapi.json
  # Left in place, the generated code would be taken for packages of the module.
  rm -rf "$out"
}

case ${1:-generate} in
  generate) generate ;;
  baseline) buf build proto --exclude-source-info --output "$baseline" ;;
  breaking)
    buf breaking proto --against "$baseline" --exclude-imports || {
      echo 'The protos must stay compatible with the baseline: see docs/compatibility.md.' >&2
      exit 1
    }
    ;;
  *)
    echo 'usage: protogen.sh [generate|breaking|baseline]' >&2
    exit 2
    ;;
esac
