# UNTRIED: this workflow has never run. Delete this line once it has.
#
# For a tag such as v0.1.0, it builds the command and a wheel on each system, tries both, and attaches
# them to a draft release. It publishes to no registry.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-22.04, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Build
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          cargo install --locked --path . --root command
          pip install "maturin>=1.9.4,<2"
          maturin build --release --out dist
      - name: Try both
        run: |
          command/bin/couplet apply assets/samples -o from-command --device cpu
          pip install dist/*.whl
          python -m couplet apply assets/samples -o from-wheel --device cpu
          diff -r --exclude .couplet from-command from-wheel
      - name: Pack the command
        run: |
          cp LICENSE command/bin/
          cp assets/README.md command/bin/MODELS.md
          tar -czf "dist/couplet-$RUNNER_OS-$RUNNER_ARCH.tar.gz" -C command/bin .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.os }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" ./* --draft --repo "$GITHUB_REPOSITORY" --notes "See CHANGELOG.md."
        env:
          GH_TOKEN: ${{ github.token }}
