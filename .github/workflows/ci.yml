name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The upgrade tests start from a released commit.
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      # The tests run Claude Code in a network namespace, which Ubuntu 24.04 denies to users.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
