#!/usr/bin/env bash
# Holds the Go and TypeScript APIs to those of the last release:
#
#   api.sh breaking                   fails if code written against the baselines may no longer compile
#   api.sh baseline COMMIT [FLAG...]  writes the baselines from COMMIT, which it builds with Go's FLAGs
#
# It takes apidiff from PATH and TypeScript from the package's node_modules (the Makefile installs both).
# The baselines are committed, so the check needs no git history. It has two blind spots:
#
# - Go: the members of a type that has moved behind an alias. apidiff reports the move as a break,
#   so compare them yourself, and list its lines in api-accepted.txt.
# - TypeScript: code that reads an options object whose type has widened. The check demands only that
#   every export and member is still there, accepts all that it did, and returns nothing new.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
go_baseline=$PWD/scripts/api-baseline.zip
js=x/vstream/client/js

breaking() {
  local breaks failed=0
  # apidiff exits with 0 whatever it finds, and names each internal package that it leaves out.
  breaks=$(apidiff -m -incompatible "$go_baseline" "$module" 2>&1) || failed=1
  if grep -v -e '^Ignoring internal package' -e '^$' <<<"$breaks" | grep -v -x -F -f scripts/api-accepted.txt; then failed=1; fi
  node "$js/scripts/api.js" breaking || failed=1
  if ((failed)); then
    echo 'The APIs must stay compatible with the release: see docs/compatibility.md.' >&2
    exit 1
  fi
}

baseline() {
  tree=$(mktemp -d)
  trap 'rm -rf "$tree"' EXIT
  git archive "$1" | tar -x -C "$tree"
  shift
  ln -s "$PWD/$js/node_modules" "$tree/$js/node_modules"
  node "$js/scripts/api.js" baseline "$tree/$js"
  # Nobody can import the tools and examples, so they are free to move.
  rm -rf "$tree"/{cmd,docs,scripts,testutil/faultproxy/cmd,"$js"}
  (cd "$tree" && GOFLAGS="$(go env GOFLAGS) $*" apidiff -m -w "$go_baseline" "$module")
}

case ${1:-} in
  breaking | baseline) "$@" ;;
  *)
    echo 'usage: api.sh breaking | baseline COMMIT [FLAG...]' >&2
    exit 2
    ;;
esac
