#!/usr/bin/env bash
# Runs each fuzz target in turn. "make fuzz" runs it:
#
#   fuzz.sh TIME [PATTERN]
set -euo pipefail
cd "$(dirname "$0")/.."
out=$PWD/build/fuzz

git grep -oE '^func Fuzz[A-Za-z0-9]+' -- '*_test.go' | grep -E "${2:-.}" | while IFS=': ' read -r file _ target; do
  folder=$(dirname "$file")
  echo "== $target in $folder"
  binary=$out/${folder//\//-}.test # by folder, so that its next target needs no new link
  # "go test -fuzz" would count coverage in all of the SDK too, which slows each input many times over.
  go test -c -vet off -gcflags "$(go list -m)/...=-d=libfuzzer" -o "$binary" "./$folder"
  (cd "$folder" && "$binary" -test.run '^$' -test.fuzz "^$target\$" -test.fuzztime "$1" \
    -test.fuzzminimizetime 20x -test.fuzzcachedir "$out/corpus" </dev/null)
done
