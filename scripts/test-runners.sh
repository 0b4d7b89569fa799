#!/usr/bin/env bash
# Runs the tests that drive every supported test runner, after installing those that need no root.
# `.ci/runners` lists the Debian packages of the others. Passes its arguments to `cargo test`.
set -euo pipefail

root=$(cd "$(dirname "$0")/.." && pwd)
export GATEHOUSE_TEST_TOOLS=${GATEHOUSE_TEST_TOOLS:-$root/target/test-tools}
"$root/scripts/runner-tools.sh"
exec "$root/scripts/test.sh" --test runners "$@"
