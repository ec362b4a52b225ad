name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  # An advisory can be published in a week when nothing is pushed.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

env:
  CARGO_INCREMENTAL: "0"
  # The `rust-version` of Cargo.toml.
  RUSTUP_TOOLCHAIN: "1.95"

defaults:
  run:
    # A login shell has micromamba's environment on its PATH.
    shell: bash -leo pipefail {0}

jobs:
  # All of .ci/run but scripts/interop, which needs root on Debian 12 and cgroup v1.
  checks:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: lint
          create-args: --channel conda-forge actionlint cargo-deny ruff
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --component clippy,rustfmt
      - run: .ci/lint
      - run: cargo test --locked
      - run: scripts/demo

  advisories:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          environment-name: advisories
          create-args: --channel conda-forge cargo-deny
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal
      - run: cargo deny --locked check advisories

  release:
    if: github.event_name == 'push'
    needs: checks
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check that the tag, Cargo.toml and the changelog name one version
        if: github.ref_type == 'tag'
        run: |
          grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
          grep -Fx "## ${GITHUB_REF_NAME#v}" CHANGELOG.md
      - name: Install the compilers
        run: |
          sudo apt-get update
          sudo apt-get install -y --no-install-recommends gcc-aarch64-linux-gnu libc6-dev-arm64-cross
          rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile minimal --target aarch64-unknown-linux-gnu
      - run: scripts/release
      - run: target/dist/stowage-linux-amd64 --version
      - uses: actions/upload-artifact@v4
        with:
          name: stowage-${{ github.sha }}
          path: target/dist/
          if-no-files-found: error
