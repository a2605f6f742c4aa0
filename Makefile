PYTHON ?= python3
BIN := .venv/bin

.PHONY: train test test-slow lint bench

train: .venv/requirements.installed
	$(BIN)/python ppo_selfplay.py --size-population 3 $(ARGS)

test: .venv/requirements-dev.installed
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m "not slow" $(ARGS)

test-slow: .venv/requirements-dev.installed
	$(BIN)/python -m pytest -q -n 2 --dist worksteal -m slow $(ARGS)

lint: .venv/requirements-dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/requirements-bench.installed .venv/agilerl/installed .venv/benchmarl/installed
	$(BIN)/python -m benchmarks.speed $(ARGS)

.venv/%/installed: requirements-%.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q -r $<
	touch $@

.venv/%.installed: %.txt requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install -q -r $< -e .
	touch $@
