#!/usr/bin/env bash
# Installs the test runners that the `runners` tests drive, at the versions tested, into TOOLS/runners.
# TOOLS is $GATEHOUSE_TEST_TOOLS, or target/test-tools. Needs Node 20 or later, Python 3 and micromamba; no root.
# `.ci/runners` installs the runners that come from Debian's packages.
set -euo pipefail

node_packages=(ava@6.4.1 bun@1.3.14 mocha@12.0.3 pnpm@10.34.11 @playwright/test@1.66.1 turbo@2.11.20 yarn@1.22.22)
python_packages=(django==5.2.20 poetry==2.5.4 pytest==9.2.0 pytest-rerunfailures==16.7 uv==0.14.1)
wheel_packages=(setuptools setuptools-scm six)
conda_packages=(cargo-nextest=0.9 go-nocgo=1.26)

tools=${GATEHOUSE_TEST_TOOLS:-$(dirname "$0")/../target/test-tools}/runners
mkdir -p "$tools/bin"
cd "$tools"

# Runs COMMAND... unless STAMP contains VERSIONS. STAMP is written last, so an interrupted run is repeated.
install_once() {
    local stamp=$1 versions="$PWD $2"
    shift 2
    if [ ! -f "$stamp" ] || [ "$(cat "$stamp")" != "$versions" ]; then
        "$@"
        echo "$versions" >"$stamp"
    fi
}

install_node_packages() {
    npm install --prefix . --save-exact --ignore-scripts --no-audit --no-fund "${node_packages[@]}"
    # The one install script that is needed: it selects Bun's native executable.
    (cd node_modules/bun && node install.js)
    # Both major versions of Yarn name their executable `yarn`.
    npm install --prefix berry --save-exact --ignore-scripts --no-audit --no-fund @yarnpkg/cli-dist@4.19.0
}

install_python_packages() {
    python3 -m venv --clear venv
    venv/bin/pip install --quiet --disable-pip-version-check "${python_packages[@]}"
}

install_once .node-installed "${node_packages[*]}" install_node_packages
install_once .python-installed "${python_packages[*]}" install_python_packages
# The checkout's tests build and install projects from these, without an index.
install_once .wheels-installed "${wheel_packages[*]}" \
    venv/bin/pip download --quiet --disable-pip-version-check -d wheels "${wheel_packages[@]}"
install_once .conda-installed "${conda_packages[*]}" \
    micromamba create -qy -p "$PWD/conda" -c conda-forge "${conda_packages[@]}"
ln -sf ../node_modules/.bin/{ava,bun,mocha,playwright,pnpm,turbo,yarn} ../venv/bin/{poetry,uv} \
    ../conda/bin/{cargo-nextest,go} bin/
