#!/usr/bin/env bash
# Builds the example chain on one line of the SDK, as a module of its own that imports this
# checkout, and runs that module's tests. It leaves FOLDER/acmed.
#
# Usage: scripts/lines.sh LINE FOLDER
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD line=$1 folder=$2 extras=docs/examples/lines

mkdir -p "$folder"
rm -f "$folder"/*.go
cp docs/examples/acmed/*.go "$extras/simulation_test.go" go.sum "$folder"
cp "$extras/$line.mod" "$folder/go.mod"
cd "$folder"

edit() { sed -E -i.old "$@" ./*.go && rm ./*.old; }

# These edits are all that the example needs to follow the SDK. None concerns vstream's own wiring.
if [[ $line == 0.5[45] ]]; then
  edit -f "$root/scripts/sdk54.sed" -e 's/Build\(db, nil,/Build(db,/' -e 's/ _ io\.Writer,//'
  sed -i.old '/"io"$/d' main.go && rm main.go.old
  cp "$root/$extras/blockstm.go" .
  # wasmd needs cgo. The same setting lets v0.55 share what that compiled.
  export CGO_ENABLED=1
fi
case $line in
  0.54) cp "$root/$extras/wasmd.go" . ;;
  0.55) edit -e '/(auth|bank|staking)\.NewAppModule/s/, nil\),$/),/' -e 's/"fee_collector": +nil,/& "key_rotation_fee_pool": {"burner"},/' ;;
esac

go mod edit -require github.com/vstream-zone/vstream@v0.0.0 -replace "github.com/vstream-zone/vstream=$root"
go mod tidy
go build -ldflags '-s -w' -o acmed
go test -vet off
