#!/usr/bin/env bash
# Builds an archive of vstreamd for each platform, and a file of their checksums. "make dist" runs it:
#
#   dist.sh FOLDER VERSION 'OS/ARCH...' [flags for go build]
set -euo pipefail
cd "$(dirname "$0")/.."
out=$1 version=${2:-devel} platforms=$3
shift 3

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

for platform in $platforms; do
  case $platform in
    linux/amd64 | linux/arm64 | darwin/amd64 | darwin/arm64) ;;
    *)
      echo "dist: $platform is not supported; choose from linux/amd64 linux/arm64 darwin/amd64 darwin/arm64" >&2
      exit 2
      ;;
  esac
done

archives=()
for platform in $platforms; do
  name=vstreamd_${version//\//-}_${platform/\//_}
  echo "building $name"
  mkdir "$stage/$name"
  CGO_ENABLED=0 GOOS=${platform%/*} GOARCH=${platform#*/} go build "$@" -o "$stage/$name/vstreamd" ./cmd/vstreamd
  cp LICENSE README.md "$stage/$name"
  # The variable keeps macOS from adding its extended attributes as files.
  COPYFILE_DISABLE=1 tar -czf "$stage/$name.tar.gz" -C "$stage" "$name"
  archives+=("$name.tar.gz")
done

checksum=(sha256sum)
command -v sha256sum >/dev/null || checksum=(shasum -a 256)
(cd "$stage" && "${checksum[@]}" "${archives[@]}" >SHA256SUMS)

mkdir -p "$out"
mv "$stage"/*.tar.gz "$stage/SHA256SUMS" "$out"
echo "wrote ${archives[*]} and SHA256SUMS to $out"
