name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.event_name }}-${{ github.ref }}
  cancel-in-progress: true

env:
  CCACHE_DIR: /ccache
  CCACHE_MAXSIZE: 500M
  PIP_NO_CACHE_DIR: "1"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    container:
      image: debian:12
      # The tests make namespaces and mounts, and the ranks' data goes through shared memory.
      options: --privileged --shm-size 2g
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - uses: actions/cache@v4
        with:
          path: /ccache
          key: ccache-${{ github.sha }}
          restore-keys: ccache-
      - run: .ci/run
      - run: make test-long
        if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'

  dist:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    container: debian:12
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends ca-certificates git make
      - uses: actions/checkout@v4
      - run: make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
