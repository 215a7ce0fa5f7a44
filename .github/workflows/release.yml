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
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: sudo apt-get install -y mmdebstrap debian-archive-keyring socat && sudo tests/setup/images.sh
      - run: cargo test --locked --test runs -- --ignored
      - run: tools/release.sh
      - run: gh release create "$GITHUB_REF_NAME" --notes-file CHANGELOG.md target/dist/matrix-x86_64-linux.tar.gz*
        env:
          GH_TOKEN: ${{ github.token }}
