#!/usr/bin/env bash
# Installs the programs that the tests drive, at the versions tested, and links them into TOOLS/bin.
# TOOLS is $GATEHOUSE_TEST_TOOLS, or target/test-tools. Needs Node 20 or later, Python 3 and micromamba; no root.
set -euo pipefail

node_packages=(@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0
    husky@9.1.7 lefthook@2.3.3 jest@30.5.2 vitest@4.1.12)
python_packages=(pytest==9.2.0 pre-commit==4.7.0 prek==0.6.2)
# These have a prefix of their own, with the Node 22 that Pi and Qwen Code need, and Pi's search programs.
conda_packages=(nodejs=22 ripgrep fd-find)
node22_packages=(@github/copilot@1.0.102 @earendil-works/pi-coding-agent@1.12.0 @qwen-code/qwen-code@0.35.1
    opencode-ai@1.19.6 @anthropic-ai/claude-agent-sdk@0.3.358)

for program in micromamba node npm python3; do
    command -v "$program" >/dev/null || { echo "$0: $program is not on PATH" >&2; exit 1; }
done
tools=${GATEHOUSE_TEST_TOOLS:-$(dirname "$0")/../target/test-tools}
mkdir -p "$tools/bin"
cd "$tools"

# A stamp names what was installed and where, and is written last, so a run cut short is repeated.
is_current() { [ -f "$1" ] && [ "$(cat "$1")" = "$2" ]; }

wanted="$PWD ${node_packages[*]}"
if ! is_current node_modules/.installed "$wanted"; then
    npm install --prefix . --save-exact --ignore-scripts --no-audit --no-fund "${node_packages[@]}"
    # The one install script that is needed: it puts Claude Code's native program in place.
    node node_modules/@anthropic-ai/claude-code/install.cjs
    echo "$wanted" >node_modules/.installed
fi

wanted="$PWD ${python_packages[*]}"
if ! is_current venv/.installed "$wanted"; then
    python3 -m venv --clear venv
    venv/bin/pip install --quiet --disable-pip-version-check "${python_packages[@]}"
    echo "$wanted" >venv/.installed
fi

expected_stamp="$PWD ${conda_packages[*]} ${node22_packages[*]}"
if ! is_current node22/.installed "$expected_stamp"; then
    rm -rf node22
    micromamba create -qy -p "$PWD/node22/runtime" -c conda-forge "${conda_packages[@]}"
    PATH=$PWD/node22/runtime/bin:$PATH npm install --prefix node22 --save-exact --ignore-scripts --no-audit \
        --no-fund "${node22_packages[@]}"
    # This install script links OpenCode's native program.
    (cd node22/node_modules/opencode-ai && node postinstall.mjs)
    for program in pi qwen; do
        printf '#!/usr/bin/env bash\nexec %q %q "$@"\n' "$PWD/node22/runtime/bin/node" \
            "$PWD/node22/node_modules/.bin/$program" >"bin/$program"
        chmod +x "bin/$program"
    done
    ln -sf ../node22/node_modules/.bin/{copilot,opencode} bin/
    echo "$expected_stamp" >node22/.installed
fi

# Node itself too, because tests run with a PATH and a home of their own.
ln -sf ../node_modules/.bin/{claude,codex,gemini,husky,lefthook,jest,vitest} ../venv/bin/{pytest,pre-commit,prek} \
    "$(node -p process.execPath)" bin/
