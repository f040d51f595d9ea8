#!/usr/bin/env bash
# Starts two chains and a relayer, publishes on one chain, and reads the mirror on the other.
# Both reads are verified against their chain's headers. It succeeds only if they are equal.
#
# Usage: scripts/demo-interchain.sh [path of vstreamd]
set -euo pipefail

source "$(dirname "$0")/demo-lib.sh"

source_home=$work/source
destination_home=$work/destination

# on HOME COMMAND... runs a command against one of the chains.
on() { VSTREAMD_HOME=$1 "${@:2}"; }

# read_all ID FILE follows a stream to its end, and keeps each entry's sequence, kind and value.
read_all() {
  echo "\$ vstreamd follow $1"
  "$binary" follow "$1" --output json >"$work/entries" &
  local follower=$!
  await "the end of $1" ended "$follower"
  wait "$follower" || fail "follow exited with status $?"
  sed 's/.*"sequence":\([0-9]*\).*"kind":"\([a-z]*\)","value":"\(.*\)","digest".*/\1 \2 \3/' "$work/entries" >"$2"
}

query_is() { "$binary" query vstreamicq show "$1" --output json | tr -d ' \n' | grep -q "$2"; }

say "Start two chains."
on "$source_home" start_chain "$work/source.log" --chain-id source-1 --no-ticker
on "$destination_home" start_chain "$work/destination.log" --chain-id destination-1 --no-ticker
grep -h '^ready' "$work/source.log" "$work/destination.log"
stream=$(on "$source_home" "$binary" keys show dev --address)/price

say "Publish 500 values on the source, before the destination has a client of it."
seq 500 | on "$source_home" "$binary" publish price --from dev

say "Give the relayer a key of its own on the destination, and start it. It creates that client."
on "$destination_home" "$binary" keys add relayer --no-backup >/dev/null
on "$destination_home" transact bank send dev "$(on "$destination_home" "$binary" keys show relayer --address)" 1000000stake
echo "\$ vstreamd relay --home SOURCE --to http://127.0.0.1:$port --from relayer --keyring-dir DESTINATION"
"$binary" relay --home "$source_home" --to "http://127.0.0.1:$port" --from relayer --keyring-dir "$destination_home" \
  --poll 200ms --max-values 200 >"$work/relay.log" 2>&1 &
await "the relayer to start" ready_or_ended "$work/relay.log" $!
ready "$work/relay.log" || fail "the relayer did not start: $(cat "$work/relay.log")"
client=$(sed -n 's/^ready //p' "$work/relay.log")

say "On the destination, mirror the stream."
on "$destination_home" transact mirror start "$client" "$stream"
await "the backlog" on "$destination_home" query_is 1 '"cursor":{"sequence":"500"'

say "Ask once for a value other than the present one, and then publish one."
on "$destination_home" transact vstreamicq next "$client" "$stream" --differs-from 500 --wait 10m
on "$source_home" publish update-state price 9.41
await "the answer" on "$destination_home" query_is 2 "ANSWERED.*\"value\":\"$(printf 9.41 | base64)\""
echo '$ vstreamd query vstreamicq show 2'
on "$destination_home" "$binary" query vstreamicq show 2

say "Finish the stream, and read it on both chains."
on "$source_home" publish finish price closed
on "$source_home" read_all "$stream" "$work/original"
on "$destination_home" read_all mirror/1 "$work/copy"
tail -n 3 "$work/copy"

say "The relayer's log."
cat "$work/relay.log"

(($(wc -l <"$work/original") == 502)) || fail "the source does not have the 502 entries that were published"
diff "$work/original" "$work/copy" || fail "the mirror differs from its source"
say "The mirror equals its source: 502 entries, in order and verified on both chains."
