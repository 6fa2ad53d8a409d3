PYTHON ?= python3
BIN := .venv/bin

.PHONY: corridor test lint docs recipes anchors

corridor: .venv/.core
	$(BIN)/committed-gym corridor

test: .venv/.dev
	$(BIN)/pytest -n auto --dist worksteal -q

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.docs
	$(BIN)/sphinx-build -q -W docs site

anchors: .venv/.core
	$(BIN)/python -m committed_gym.suite --write

recipes:
	$(PYTHON) -m venv .venv-recipes
	.venv-recipes/bin/pip install -q -c constraints.txt -e ".[deep]" hypothesis pytest tianshou torchrl
	.venv-recipes/bin/pytest -q tests/test_docs.py -k recipes

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.core: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.docs: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e ".[docs]"
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -q -c constraints.txt -e ".[deep,render,cluster,dev]"
	touch $@ .venv/.core
