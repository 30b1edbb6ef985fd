name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # pip installs from this clone
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.11
            3.12
          cache: pip
      - run: .ci/run
