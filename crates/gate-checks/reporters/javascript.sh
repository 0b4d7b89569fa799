# shellcheck shell=sh
# Source this before a command. Each JavaScript test runner that the command starts, through any number of
# scripts and workspaces, then runs once and writes a report to the directory $GATEHOUSE_JUNIT.
mkdir -p "$GATEHOUSE_JUNIT"
# Turborepo filters the environment, so the selection is passed in a file.
for path in ${GATEHOUSE_TESTS-}; do echo "$(pwd -P)/$path"; done >"$GATEHOUSE_REPORTERS/selection"
export CI=1 NODE_OPTIONS="${NODE_OPTIONS-} --require \"$GATEHOUSE_REPORTERS/preload.cjs\""
# A cached task writes no report.
export TURBO_FORCE=true TURBO_DAEMON=false NX_SKIP_NX_CACHE=true NX_DAEMON=false
if [ -e pnpm-workspace.yaml ]; then export npm_config_bail=false pnpm_config_bail=false; fi
# Bun's runner ignores NODE_OPTIONS, so it is wrapped instead.
if GATEHOUSE_BUN=$(command -v bun); then export GATEHOUSE_BUN PATH="$GATEHOUSE_REPORTERS/bin:$PATH"; fi
