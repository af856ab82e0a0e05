PYTHON ?= python3
BIN := .venv/bin

.PHONY: run install test lint benchmark mutation

run: install
	$(BIN)/skewfit serve $(ARGS)

install: .venv/installed

test: .venv/installed-test
	$(BIN)/pytest -n 2 --dist worksteal $(ARGS)

lint: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-peers
	$(BIN)/python -m benchmarks.speed $(ARGS)

mutation: .venv/installed-mutation
	$(BIN)/python -m benchmarks.mutation $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-%: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[$*]'
	touch $@ .venv/installed
