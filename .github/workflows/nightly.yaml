name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
        with:
          # The refresh tests pack earlier commits.
          fetch-depth: 0
      - uses: actions/setup-go@v5
        with:
          go-version: 1.26.x # go.mod would give 1.26.0, which lacks the security fixes.
          check-latest: true
      - uses: mamba-org/setup-micromamba@v2
      # The sandbox's node needs root.
      - run: sudo env "PATH=$PATH" CI=true make lint test-all
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: tests
          path: dist/tests
