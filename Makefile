PYTHON ?= python3
VENV ?= .venv
SCALE ?= 3
ERROR ?= 10%

BIN := $(VENV)/bin

.PHONY: demo test lint

demo: $(VENV)/.aqua
	$(BIN)/aqua tpch --scale $(SCALE) --error $(ERROR) --runs 3

test: $(VENV)/.dev
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.aqua: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch $@ $(VENV)/.aqua
