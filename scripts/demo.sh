#!/usr/bin/env bash
# Starts a chain in a temporary folder, publishes, follows, forks and finishes streams, and checks
# all that it reads. Every read is verified against the chain's headers, the last one offline.
#
# Usage: scripts/demo.sh [path of vstreamd]
set -euo pipefail

source "$(dirname "$0")/demo-lib.sh"

# expect ENTRIES FILE prints a file of JSON lines, and demands these "sequence:kind:value" entries.
expect() {
  local entries
  cat "$2"
  entries=$(sed 's/.*"sequence":\([0-9]*\).*"kind":"\([a-z]*\)","value":"\(.*\)","digest".*/\1:\2:\3/' "$2" | paste -sd ' ' -)
  # shellcheck disable=SC2053 # ENTRIES is a pattern.
  [[ $entries == $1 ]] || fail "expected $1, but read $entries"
}

# read_back ENTRIES ARGUMENTS... runs a reading command and checks its output.
read_back() {
  local entries=$1
  shift
  echo "\$ vstreamd $*"
  "$binary" "$@" --output json >"$work/entries"
  expect "$entries" "$work/entries"
}

say "Start a chain."
echo '$ vstreamd dev'
start_chain "$work/dev.log"
chain=$!
cat "$work/dev.log"
me=$("$binary" keys show dev --address)

say "A module publishes in every block. Follow its first three values."
read_back '1:update:*height??:1,* 2:update:*height??:2,* 3:update:*height??:3,*' follow ticker/blocks --limit 3

say "Follow a stream that does not exist yet, and publish to it with signed transactions."
echo "\$ vstreamd follow $me/price &"
"$binary" follow "$me/price" --output json >"$work/followed" &
follower=$!
publish update-state price 9.41 9.43
publish update-state price 9.38 --first-sequence 3
read_back '3:update:9.38' latest "$me/price"

say "Fork it, then finish the original. The follower gets every value, and ends with the stream."
publish fork what-if "$me/price" 12.00
publish finish price closed
await "the follower to end" ended "$follower"
wait "$follower" || fail "follow exited with status $?"
expect '1:update:9.41 2:update:9.43 3:update:9.38 4:finish:closed' "$work/followed"

say "Read both histories, newest first. They share their first three values."
read_back '4:finish:closed 3:update:9.38 2:update:9.43 1:update:9.41' history "$me/price"
read_back '4:update:12.00 3:update:9.38 2:update:9.43 1:update:9.41' history "$me/what-if"

say "Even the absence of a stream is proved."
echo "\$ vstreamd latest $me/nothing"
status=0
"$binary" latest "$me/nothing" || status=$?
((status == 6)) || fail "expected exit status 6, not $status"

say "Write a receipt for an old entry, stop the chain, and verify the receipt without it."
echo "\$ vstreamd prove $me/price 2 > receipt.json"
"$binary" prove "$me/price" 2 >"$work/receipt.json"
kill "$chain"
wait "$chain" || fail "the chain stopped with status $?"
echo '$ vstreamd verify receipt.json'
"$binary" verify "$work/receipt.json" >"$work/entries"
expect '2:update:9.43' "$work/entries"

say "All values arrived, in order and verified."
