name: Test

on:
  push:
    branches: [main]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    # Debian has Chromium as a plain package, and the versions of the servers that the docs name.
    container:
      image: rust:1-bookworm
      options: --init
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  deploy:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: make test-deploy
        shell: bash -el {0}
      - name: Build the image, and warm the sample shop with it
        env:
          COMPOSE_FILE: deploy/compose/compose.yaml
        run: |
          docker compose up --build --detach keepwarm-a
          docker compose exec -T keepwarm-a keepwarm warm
          docker compose exec -T keepwarm-a keepwarm status
