name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, flags: --zig --compatibility manylinux2014 --sdist }
          - { runner: ubuntu-24.04-arm, flags: --zig --compatibility manylinux2014 }
          - { runner: macos-15, flags: --target universal2-apple-darwin, add: x86_64-apple-darwin }
          - { runner: windows-2025, flags: "" }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version-file: .python-version
      - run: rustup update stable --no-self-update
      - if: matrix.add
        run: rustup target add ${{ matrix.add }}
      - run: pip install 'maturin[zig]>=1.17,<2'
      - run: maturin build --release --locked --out dist ${{ matrix.flags }}
      - name: Run the demo from the wheel
        run: |
          pip install dist/*.whl
          cd "$RUNNER_TEMP"
          vocalrs demo
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.runner }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: wheel
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v8
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY"
        env:
          GH_TOKEN: ${{ github.token }}
