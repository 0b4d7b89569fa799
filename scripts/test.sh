#!/usr/bin/env bash
# Runs every test, after installing the external programs that the tests need. Passes its arguments to `cargo test`.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
export GATEHOUSE_TEST_TOOLS=${GATEHOUSE_TEST_TOOLS:-$root/target/test-tools}
"$root/scripts/test-packages.sh"
"$root/scripts/test-tools.sh"
GATEHOUSE_TEST_TOOLS=$(cd "$GATEHOUSE_TEST_TOOLS" && pwd)

cd "$root"
PATH=$GATEHOUSE_TEST_TOOLS/bin:$PATH exec cargo test --workspace --locked "$@"
