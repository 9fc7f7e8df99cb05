# Builds the one-file command and its wheel for a tag, tests them, and attaches them to a draft release.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  package:
    strategy:
      matrix:
        include:
          - { machine: x86_64, runner: ubuntu-24.04 }
          - { machine: aarch64, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    # Debian 12 has Open MPI 4.1 and MPICH 4.0, and a kit is built against the oldest of its family.
    container: rust:1-bookworm
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - name: Package
        run: ./package.sh

      - name: Run it under both families
        run: |
          for mpi in openmpi mpich; do
            dist/mpitrial run quick --rounds 1 --set "mpi=$mpi" --out "$RUNNER_TEMP/$mpi"
          done

      - name: Name the files for their machine
        env:
          MACHINE: ${{ matrix.machine }}
        run: |
          mv dist/mpitrial "dist/mpitrial-$MACHINE"
          mv dist/LICENCES.txt "dist/LICENCES-$MACHINE.txt"
          rm dist/SHA256SUMS

      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.machine }}
          path: dist

  release:
    if: github.ref_type == 'tag'
    needs: package
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true

      - name: Draft the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          sha256sum mpitrial* LICENCES* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --draft --verify-tag --generate-notes ./*
