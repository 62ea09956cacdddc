# The checks that a hosted runner can do. The rest of .ci/run needs root on Debian 12, with cgroup v1.
# To publish, set the repository's variable REGISTRY to the host of GitHub's container registry, and push a tag such as v1.2.3.
# GitHub may make a new image and chart private. After the first tag, check both in the owner's package settings.
name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      # A newer clippy would bring new warnings.
      - run: rustup toolchain install 1.95.0 --profile default && rustup default 1.95.0
      - run: sudo apt-get update && sudo apt-get install -y rpm
      - run: cargo fmt --check
      - run: cargo clippy --locked --all-targets -- -D warnings
      - run: cargo test --locked
      - run: packaging/build
      - run: cargo test --locked --test product -- --ignored packages::files
      - uses: actions/upload-artifact@v4
        with: {name: packages, path: target/packages, if-no-files-found: error}

  publish:
    if: github.ref_type == 'tag'
    needs: test
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ vars.REGISTRY }}
    steps:
      - uses: actions/checkout@v4
        with: {persist-credentials: false}
      - uses: actions/download-artifact@v4
        with: {name: packages, path: target/packages}
      - name: Log in
        run: |
          : "${REGISTRY:?is not set among the variables of this repository}"
          docker login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login "$REGISTRY" --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - run: packaging/publish "$GITHUB_REF_NAME" "$REGISTRY/$GITHUB_REPOSITORY_OWNER"
