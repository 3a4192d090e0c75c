name: test
on: [push, pull_request]
permissions:
  contents: read
jobs:
  linux:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: make test GPU=no

  colab:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: python scripts/release/colab.py --env "$RUNNER_TEMP/colab"
        env:
          PIP_NO_CACHE_DIR: "1" # torch's GPU libraries would fill the disk twice

  # These two install as the README says, with the tests' tools added.
  macos:
    runs-on: macos-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: python3 -m venv .venv
      - run: .venv/bin/python -m pip install -e ".[lab,test]"
      - run: .venv/bin/python -m jupyterlab --version
      - run: .venv/bin/python -m pytest

  windows:
    runs-on: windows-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.13"
      - run: python -m venv .venv
      - run: .\.venv\Scripts\python -m pip install -e ".[lab,test]"
      - run: .\.venv\Scripts\python -m jupyterlab --version
        shell: cmd # the other steps use PowerShell
      - run: .\.venv\Scripts\python -m pytest
