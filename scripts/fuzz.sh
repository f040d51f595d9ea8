#!/usr/bin/env bash
# Runs each fuzz target in turn, since "go test" takes only one. "make fuzz" runs it:
#
#   fuzz.sh TIME [PATTERN]
set -euo pipefail
cd "$(dirname "$0")/.."

git grep -oE '^func Fuzz[A-Za-z0-9]+' -- '*_test.go' | grep -E "${2:-.}" | while IFS=': ' read -r file _ target; do
  echo "== $target in $(dirname "$file")"
  go test -run '^$' -fuzz "^$target\$" -fuzztime "$1" "./$(dirname "$file")" </dev/null
done
