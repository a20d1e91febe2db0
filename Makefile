PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

LABEL := .venv/.label

.PHONY: demo label test test-slow bench

demo: $(READY)
	$(BIN)/python -m monai.bundle run training --config_file bundles/tavit/configs/train.json

label: $(LABEL)

test: $(LABEL)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

test-slow: $(LABEL)
	$(BIN)/pytest -m slow

bench: $(LABEL)
	$(BIN)/python benchmarks/crop.py
	$(BIN)/python benchmarks/grading_speed.py
	$(BIN)/python benchmarks/server.py

$(LABEL): $(READY)
	$(BIN)/clinical-bundles install-label
	touch $@

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
