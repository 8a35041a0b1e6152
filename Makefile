PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run test lint samples screenshots benchmark

run: $(INSTALLED)
	$(BIN)/kerneldbg $(ARGS)

test: $(INSTALLED)
	$(BIN)/pytest -n auto $(ARGS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

samples: $(INSTALLED)
	$(BIN)/python samples/make.py
	$(BIN)/python samples/fp8_layer.py > samples/fp8_layer.mlir

screenshots: $(INSTALLED)
	$(BIN)/python screenshots/make.py

benchmark: $(INSTALLED)
	$(BIN)/python -m benchmarks $(ARGS)

$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@
