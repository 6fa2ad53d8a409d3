PYTHON ?= python3
BIN := .venv/bin

.PHONY: corridor test lint recipes

corridor: .venv/.core
	$(BIN)/committed-gym corridor

test: .venv/.dev
	$(BIN)/pytest -n auto -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

recipes:
	$(PYTHON) -m venv .venv-recipes
	.venv-recipes/bin/pip install -q -c constraints.txt -e ".[deep]" hypothesis pytest tianshou torchrl
	.venv-recipes/bin/pytest -q "tests/test_docs.py::test_examples_run[libraries.md]"

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".[deep,render,cluster,dev]"
	touch $@ .venv/.core
