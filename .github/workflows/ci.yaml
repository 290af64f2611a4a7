name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    runs-on: ubuntu-24.04
    # The image's Debian: a binary built on a later system would not run in its tree.
    container:
      image: rust:1.95-bookworm
      options: --init
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: rustup component add clippy rustfmt
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - uses: Swatinem/rust-cache@v2
      - run: make test test-deploy

  image:
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Build and try the image
        run: |
          docker build --tag "culvert:$ARCH" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm --read-only --env CULVERT_GIS__SRID=25832 "culvert:$ARCH" check --offline
      - name: Pack the image and its binary
        if: github.ref_type == 'tag'
        run: |
          docker save --output "image-$ARCH.tar" "culvert:$ARCH"
          docker cp "$(docker create "culvert:$ARCH"):/usr/local/bin/culvert" .
          tar --create --gzip --file "culvert-${GITHUB_REF_NAME#v}-linux-$ARCH.tar.gz" culvert LICENSE
      - uses: actions/upload-artifact@v4
        if: github.ref_type == 'tag'
        with:
          name: ${{ matrix.arch }}
          path: "*.tar*"
          retention-days: 3

  release:
    if: github.ref_type == 'tag'
    needs: [test, image]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - name: Check the tag, and log in
        run: |
          version=$(yq .version helm/Chart.yaml)
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "The tag is $GITHUB_REF_NAME, but the chart and the binary are $version" >&2
            exit 1
          fi
          printf '%s\n' "VERSION=$version" "IMAGE=ghcr.io/${GITHUB_REPOSITORY,,}" >>"$GITHUB_ENV"
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
      - name: Publish the image
        run: |
          for arch in amd64 arm64; do
            docker load --input "image-$arch.tar"
            docker tag "culvert:$arch" "$IMAGE:$VERSION-$arch"
            docker push "$IMAGE:$VERSION-$arch"
          done
          docker buildx imagetools create --tag "$IMAGE:$VERSION" "$IMAGE:$VERSION"-{amd64,arm64}
      - name: Publish the chart
        run: |
          yq --inplace '.image.repository = strenv(IMAGE)' helm/values.yaml
          helm package helm
          helm push "culvert-$VERSION.tgz" "oci://${IMAGE%/*}/charts"
      - name: Publish the binaries
        run: |
          sha256sum culvert-* >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes culvert-* SHA256SUMS
