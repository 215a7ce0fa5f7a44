# Attaches a stripped binary to the release of each version tag.
name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: write

jobs:
  binary:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      # Against glibc 2.28, for RHEL 8 and Ubuntu 20.04. A static binary could not load the driver.
      - name: Build
        run: |
          docker run --rm -v "$PWD:/source" -w /source almalinux:8 sh -ec '
            dnf install -y -q gcc gcc-c++ make
            curl --proto =https -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal
            ~/.cargo/bin/cargo build --release --locked
            target/release/matrix --version'
          tar -czf matrix-x86_64-linux.tar.gz LICENSE -C target/release matrix
          sha256sum matrix-x86_64-linux.tar.gz >matrix-x86_64-linux.tar.gz.sha256
      - run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md matrix-x86_64-linux.tar.gz*
        env:
          GH_TOKEN: ${{ github.token }}
