#!/usr/bin/env bash
# Builds the vstreamd of an earlier commit from git history, with Go's FLAGs:
#
#   release-binary.sh COMMIT OUTPUT [FLAG...]
set -euo pipefail
cd "$(dirname "$0")/.."

commit=$1 output=$2
shift 2
if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
  echo "This clone lacks the commit $commit. Fetch the history with: git fetch --unshallow" >&2
  exit 1
fi
tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
git archive "$commit" | tar -x -C "$tree"
go build -C "$tree" -buildvcs=false -o "$output" "$@" ./cmd/vstreamd
