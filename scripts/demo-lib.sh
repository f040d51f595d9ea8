# shellcheck shell=bash
# What the demos share: a temporary folder, chains that end with the script, and transactions.

binary=${1:-$(dirname "$0")/../build/vstreamd}
work=$(mktemp -d)
export VSTREAMD_HOME=$work/home
# The keyring library would otherwise start a session bus where there is none, and leave it running.
export DBUS_SESSION_BUS_ADDRESS=${DBUS_SESSION_BUS_ADDRESS:-disabled:}

clean_up() {
  local pid
  for pid in $(jobs -p); do kill "$pid" 2>/dev/null || true; done
  wait
  rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 130' INT TERM

fail() {
  echo "demo failed: $*" >&2
  exit 1
}

say() { printf '\n# %s\n' "$*"; }

# await WHAT COMMAND... repeats the command until it succeeds, for up to three minutes.
await() {
  local what=$1 deadline=$((SECONDS + 180))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || fail "gave up waiting for $what"
    sleep 0.1
  done
}

ended() { ! kill -0 "$1" 2>/dev/null; }
ready() { grep -qs '^ready' "$1"; }
ready_or_ended() { ready "$1" || ended "$2"; }

# start_chain LOG FLAGS... runs "vstreamd dev" on free ports, and sets port to that of its RPC.
start_chain() {
  local log=$1 _
  shift
  for _ in 1 2 3 4 5 6 7 8; do
    port=$((10000 + RANDOM % 320 * 50))
    "$binary" dev --block-time 200ms --port-base "$port" "$@" >"$log" 2>&1 &
    await "the chain to start" ready_or_ended "$log" $!
    if ready "$log"; then return; fi
    grep -q 'port is taken' "$log" || break
  done
  fail "the chain did not start: $(cat "$log")"
}

committed() { "$binary" query tx "$1" --output json >"$work/tx" 2>/dev/null; }

# transact ARGUMENTS... signs and sends a message, and waits until it has succeeded in a block.
transact() {
  echo "\$ vstreamd tx $* --from dev"
  "$binary" tx "$@" --from dev --gas auto --gas-adjustment 1.3 --yes --output json >"$work/tx" 2>&1 || fail "$(cat "$work/tx")"
  grep -q '"code":0,' "$work/tx" || fail "the node refused it: $(cat "$work/tx")"
  await "a block" committed "$(sed -n 's/.*"txhash":"\([0-9A-F]*\)".*/\1/p' "$work/tx")"
  grep -q '"code":0,' "$work/tx" || fail "it failed in its block: $(cat "$work/tx")"
}

publish() { transact vstream "$@"; }
