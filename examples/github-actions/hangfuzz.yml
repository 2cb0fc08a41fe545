# Copy this to .github/workflows/, and list your scripts under [tool.hangfuzz] in pyproject.toml.
# Set the repository variable HANGFUZZ_SOURCE to git+URL@COMMIT, with the URL that you clone hangfuzz from.
name: hangfuzz

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  fuzz:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"

      # The wheel is built once, and then comes from the cache.
      - uses: actions/cache/restore@v4
        id: wheel
        with:
          path: ~/hangfuzz-wheel
          key: hangfuzz-${{ runner.arch }}-${{ vars.HANGFUZZ_SOURCE }}
      - name: Build hangfuzz
        if: steps.wheel.outputs.cache-hit != 'true'
        env:
          SOURCE: ${{ vars.HANGFUZZ_SOURCE }}
        run: |
          sudo apt-get update
          sudo apt-get install -y libboost-fiber-dev libboost-context-dev librapidcheck-dev libcli11-dev \
            libfmt-dev nlohmann-json3-dev libtomlplusplus-dev
          pip wheel --wheel-dir ~/hangfuzz-wheel "${SOURCE:?set the repository variable HANGFUZZ_SOURCE}"
      - uses: actions/cache/save@v4
        if: steps.wheel.outputs.cache-hit != 'true'
        with:
          path: ~/hangfuzz-wheel
          key: ${{ steps.wheel.outputs.cache-primary-key }}

      - name: Install it beside what your scripts need
        run: pip install ~/hangfuzz-wheel/*.whl --requirement requirements.txt
      # With no such table, `suite` would check hangfuzz's own catalogue, and pass.
      - run: grep -i 'tool\.hangfuzz' pyproject.toml
      - run: hangfuzz suite --jobs 2 --github --junit hangfuzz.xml --html hangfuzz.html

      # To see a finding on your own machine, download this, and give its case to `hangfuzz replay`.
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: hangfuzz
          include-hidden-files: true
          path: |
            hangfuzz.html
            hangfuzz.xml
            .hangfuzz/cases/
