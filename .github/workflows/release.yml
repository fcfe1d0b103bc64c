name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
      - run: cargo install --locked cargo-deny@0.19.0 && make deny
      # Ubuntu otherwise leaves only the supervised tier to be tested.
      - run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - run: sudo tests/install-programs
      - run: make test wheel
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  # Apart, so that nothing which the build ran can write to the repository.
  draft:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
      - run: sha256sum heartwood-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes heartwood-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
