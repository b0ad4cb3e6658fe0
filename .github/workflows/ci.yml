name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python ci/dev.py test
      - run: python ci/dev.py tox -e lint,types

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -c ci/constraints.txt -e ".[gate]"
      - run: mlp-parity check --markdown "$GITHUB_STEP_SUMMARY"
        shell: bash
      - run: pytest tests/common tests/mlp/compiled tests/realmlp

  environments:
    runs-on: ubuntu-latest
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install tox && pip install --no-deps .
      - id: list
        run: |
          names=$(mlp-parity matrix --list)
          echo "names=$names" >> "$GITHUB_OUTPUT"

  matrix:
    needs: environments
    name: ${{ matrix.env }}
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        env: ${{ fromJSON(needs.environments.outputs.names) }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.11
            3.12
            3.13
      - run: pip install tox && pip install --no-deps .
      - run: mlp-parity matrix "$ENVIRONMENT" --markdown "$GITHUB_STEP_SUMMARY"
        env:
          ENVIRONMENT: ${{ matrix.env }}
