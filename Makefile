PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --constraint constraints.txt
# Threads that spin would stall the other worker. Without bytecode, each process that a test starts compiles the package.
PYTEST := OMP_WAIT_POLICY=passive PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -q -n 2

.PHONY: demo test test-slow setup lint docs bench pins

demo: .venv/.product
	$(BIN)/floorwise demo

test: setup
	$(PYTEST) -m 'not slow'

test-slow: setup
	$(PYTEST) -m slow

# Real Prebid.js is the tests' oracle, where there is Node to run it.
setup: .venv/.dev $(if $(shell command -v npm),tests/prebid/node_modules)

tests/prebid/node_modules: tests/prebid/package.json
	cd tests/prebid && npm install --ignore-scripts --no-package-lock --no-audit --no-fund --loglevel=error
	touch $@

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Fails on a broken link or anchor.
docs: .venv/.docs
	$(BIN)/mkdocs build
	@echo "To read and search it, run: $(BIN)/mkdocs serve --open"

bench: setup
	$(BIN)/python -m benchmarks $(ONLY)

# Needs uv. Rewrites the pinned versions from pyproject.toml.
pins:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --extra docs --extra spark --no-header --no-annotate \
		pyproject.toml -o constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --editable .
	touch $@

.venv/.docs: .venv/.product
	$(INSTALL) --editable '.[docs]'
	touch $@

.venv/.dev: .venv/.product
	$(INSTALL) --editable '.[dev,spark]'
	touch $@
