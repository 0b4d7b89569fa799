name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # The oldest that is supported. With `stable`, each new lint would fail the build.
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-node@v5
        with:
          node-version: 22
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      # The tests confine each agent client in a user namespace, and so does Codex's sandbox.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      # A test that cannot run fails when `CI` is set, so the tests that need root run separately under sudo.
      - run: .ci/run -- --skip _as_root
      - run: >-
          cargo test --workspace --locked --test cli
          --config "target.'cfg(unix)'.runner = 'sudo --preserve-env=CI'" _as_root
      - run: target/lint-tools/bin/cargo-deny check advisories

  install:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: scripts/check-install.sh
      - run: cargo package --workspace --exclude gate-testkit --locked
