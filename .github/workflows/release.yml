# A tag such as v0.1.0 makes a release with binaries and the image. To push the image as well, set the variables
# IMAGE (its full name, with the registry) and REGISTRY_USER, and the secret REGISTRY_PASSWORD.
name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  binary:
    strategy:
      matrix:
        include:
          # Built in an old Debian, so that the binaries ask for an old glibc.
          - {runner: ubuntu-24.04, container: "rust:1-bullseye", platform: linux-x86_64}
          - {runner: ubuntu-24.04-arm, container: "rust:1-bullseye", platform: linux-aarch64}
          - {runner: macos-15, platform: macos-aarch64}
    runs-on: ${{ matrix.runner }}
    container: ${{ matrix.container }}
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install stable --profile minimal --no-self-update && cargo +stable build --release --locked --bin keepwarm
      - name: Check that the tag is the version
        run: test "$(target/release/keepwarm --version)" = "keepwarm ${GITHUB_REF_NAME#v}"
      - name: Check that glibc 2.31 is enough
        if: matrix.container
        run: |
          newest=$(objdump -T target/release/keepwarm | grep -o 'GLIBC_[0-9.]*' | sort -V | tail -n 1)
          test -n "$newest"
          printf '%s\n' "$newest" GLIBC_2.31 | sort -C -V
      - run: tar -czf "keepwarm-$GITHUB_REF_NAME-${{ matrix.platform }}.tar.gz" LICENSE -C target/release keepwarm
      - uses: actions/upload-artifact@v4
        with: {name: "${{ matrix.platform }}", path: "*.tar.gz"}

  image:
    needs: [test, binary]
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: |
          docker build --file deploy/Dockerfile --tag "keepwarm:${GITHUB_REF_NAME#v}" .
          docker save "keepwarm:${GITHUB_REF_NAME#v}" | gzip >"keepwarm-$GITHUB_REF_NAME-image-x86_64.tar.gz"
        shell: bash
      - uses: actions/upload-artifact@v4
        with: {name: image, path: "*.tar.gz"}
      - if: vars.IMAGE != ''
        env:
          IMAGE: ${{ vars.IMAGE }}
          REGISTRY_USER: ${{ vars.REGISTRY_USER }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
        run: |
          printenv REGISTRY_PASSWORD | docker login "${IMAGE%%/*}" --username "$REGISTRY_USER" --password-stdin
          docker tag "keepwarm:${GITHUB_REF_NAME#v}" "$IMAGE:${GITHUB_REF_NAME#v}"
          docker push "$IMAGE:${GITHUB_REF_NAME#v}"

  release:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with: {merge-multiple: true}
      - env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
        run: |
          sha256sum -- *.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes -- *.tar.gz SHA256SUMS
