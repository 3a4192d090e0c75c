PYTHON ?= python3
GPU = yes
DATASET ?= auto
PROFILE ?= quick
OUT ?= out
BIN := .venv/bin

RECENT := -c 'import sys; sys.exit(sys.version_info < (3, 11, 4))'
# Empty if .venv is missing, has too old a Python, or no longer starts, as after its Python or folder moved.
USABLE := $(shell { $(BIN)/python $(RECENT) && { test ! -e $(BIN)/pip || $(BIN)/pip --version; }; } >/dev/null 2>&1 && echo yes)

ifeq ($(filter yes no,$(GPU)),)
$(error GPU must be yes or no)
endif

.PHONY: figures check test lint lab book install new-venv

figures: install
	$(BIN)/fslkit run --dataset "$(DATASET)" --profile "$(PROFILE)" --out "$(OUT)" $(if $(FORCE),--force)

check: lint
	$(BIN)/pytest -m "not slow"

test: lint
	$(BIN)/pytest

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lab: install
	$(BIN)/fslkit lab

book: install
	$(BIN)/python scripts/release/book.py "$(OUT)/book" $(if $(FORCE),--force)

install: .venv/.installed

.venv/.installed: pyproject.toml $(if $(USABLE),,new-venv)
	@test -e $(BIN)/pip || $(BIN)/python -m ensurepip --default-pip
ifeq ($(GPU) $(shell uname -s),no Linux)
	$(BIN)/pip install --quiet torch torchvision --index-url https://download.pytorch.org/whl/cpu
endif
	$(BIN)/pip install --quiet --editable ".[lab,test]"
	@touch $@

new-venv:
	@$(PYTHON) $(RECENT) 2>/dev/null || { \
	  echo "fslkit needs Python 3.11.4 or later, and $(PYTHON) is $$($(PYTHON) -c 'import platform; print(platform.python_version())' 2>/dev/null || echo missing)." \
	    "Name a newer one, as in: make $(MAKECMDGOALS) PYTHON=python3.13" >&2; exit 1; }
	@test -f .venv/pyvenv.cfg || test -z "$$(ls -A .venv 2>/dev/null)" || { \
	  echo ".venv is not a virtual environment, so it is left alone. Move it away, and try again." >&2; exit 1; }
	rm -rf .venv
	$(PYTHON) -m venv .venv
