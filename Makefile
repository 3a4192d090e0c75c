PYTHON ?= python3
DATASET ?= auto
PROFILE ?= quick
OUT ?= out
BIN := .venv/bin

.PHONY: figures test lab

figures: .venv/.installed
	$(BIN)/fslkit run --dataset "$(DATASET)" --profile "$(PROFILE)" --out "$(OUT)"

test: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

lab: .venv/.installed
	$(BIN)/jupyter lab notebooks

.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[lab,test]"
	touch $@
