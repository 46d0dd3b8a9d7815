# The README's test command on each supported system. `.ci/run` has all the other checks.
name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 45
    steps:
      # The tests compare bytes, so Windows must not change line endings.
      - run: git config --global core.autocrlf false
      - uses: actions/checkout@v5
      - run: rustup update stable
      - run: cargo test --all-features
