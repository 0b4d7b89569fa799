#!/usr/bin/env bash
# Packs a release archive and its checksum, and prints the archive's path.
# Usage: archive.sh [BUILD_DIRECTORY [OUTPUT_DIRECTORY]]. Without BUILD_DIRECTORY it makes a release build.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
build_directory=${1:-} output_directory=${2:-$root/target/dist}
if [ -z "$build_directory" ]; then
    (cd "$root" && cargo build --release --locked --package gatehouse --target-dir target)
    build_directory=$root/target/release
fi

version=$("$build_directory/gatehouse" --version)
archive_name=$(echo "${version/ /-}-$(uname -m)-$(uname -s)" | tr '[:upper:]' '[:lower:]')
staging_directory=$(mktemp -d)
trap 'rm -rf "$staging_directory"' EXIT
archive_root=$staging_directory/$archive_name

mkdir -p "$archive_root/bin" "$archive_root/completions" "$output_directory"
cp "$build_directory"/gatehouse{,-pre-tool-use,-stop-hook,-session-hook,-pre-commit} "$archive_root/bin/"
cp "$root/LICENSE" "$root/install.sh" "$archive_root/"
for shell in bash zsh fish; do
    "$build_directory/gatehouse" completions "$shell" >"$archive_root/completions/gatehouse.$shell"
done
"$build_directory/gatehouse" man --out "$archive_root/man1"

# COPYFILE_DISABLE stops macOS tar from adding an AppleDouble (`._*`) entry for each file.
COPYFILE_DISABLE=1 tar -cf - -C "$staging_directory" "$archive_name" | gzip -n >"$output_directory/$archive_name.tar.gz"
cd "$output_directory"
if command -v sha256sum >/dev/null; then checksum_command=(sha256sum); else checksum_command=(shasum -a 256); fi
"${checksum_command[@]}" "$archive_name.tar.gz" >"$archive_name.tar.gz.sha256"
echo "$PWD/$archive_name.tar.gz"
