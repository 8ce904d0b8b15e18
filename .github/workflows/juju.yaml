# Checks on a real Juju what `make test` can only check against the stand-in.
name: Real Juju

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  pack:
    name: ${{ matrix.tool }} pack
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        tool: [charmcraft, rockcraft]
    steps:
      - uses: actions/checkout@v4
      - name: Install LXD and the craft tools
        run: |
          sudo snap install --classic concierge
          sudo concierge prepare --preset crafts
      - run: ${{ matrix.tool }} pack --verbose
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.tool }}
          path: |
            *.charm
            *.rock
          if-no-files-found: error

  test:
    name: Juju ${{ matrix.juju }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        include:
          - {juju: 3.6/stable, tracks: "1.7,1.8,1.9"}
          # Whether the Python charm's tracks run on Juju 4 is not this charm's concern.
          - {juju: 4.0/stable, tracks: ""}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - name: Bootstrap Juju on MicroK8s
        run: |
          sudo snap install --classic concierge
          sudo concierge prepare --preset microk8s --juju-channel '${{ matrix.juju }}'
      - run: make test-juju TRACKS='${{ matrix.tracks }}'
