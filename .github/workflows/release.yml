# Builds the portable archives. For a tag it attaches them, with their checksums, to a draft release.
name: Release
on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  archive:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    container: debian:12
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4

      - id: build
        run: |
          ./dev archive
          echo "archive=$(echo build/package/uroce-*.tar.gz)" >>"$GITHUB_OUTPUT"

      - name: Check that the tag names this version
        if: github.ref_type == 'tag'
        run: ls "build/package/uroce-${GITHUB_REF_NAME#v}-linux-$(uname -m).tar.gz"

      - uses: actions/upload-artifact@v4
        with:
          name: archive-${{ runner.arch }}
          path: ${{ steps.build.outputs.archive }}
          if-no-files-found: error

      - uses: ./
        with:
          archive: ${{ steps.build.outputs.archive }}
          device: false

      - name: Move data with it
        run: |
          apt-get install -y --no-install-recommends libibverbs-dev
          examples/under-loss.sh

  release:
    if: github.ref_type == 'tag'
    needs: archive
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true

      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum uroce-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --draft --verify-tag --generate-notes \
            uroce-*.tar.gz SHA256SUMS
