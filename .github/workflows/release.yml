name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

env:
  RUSTUP_TOOLCHAIN: "1.95"

jobs:
  build:
    strategy:
      matrix:
        # The Linux executables are static, so they run on older systems too.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - name: Pack the archive and try it
        run: |
          archive=$(scripts/archive.sh)
          ./install.sh --archive "$archive" --prefix "$RUNNER_TEMP/prefix"
          test "$("$RUNNER_TEMP/prefix/bin/gatehouse" --version)" = "gatehouse ${GITHUB_REF_NAME#v}"
      - run: pipx run maturin build --release --out target/dist
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: target/dist
          if-no-files-found: error

  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/download-artifact@v4
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes install.sh dist/*
        env:
          GH_TOKEN: ${{ github.token }}
