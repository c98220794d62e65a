PYTHON ?= python3
PEERS ?= build/peers
BIN := .venv/bin

.PHONY: install demo test lint peers

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[demo,dev]"
	touch $@

demo: install
	$(BIN)/reclick demo

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The environment of benchmarks/peers.py. It gets the project's own PyTorch, so that times compare.
peers: $(PEERS)/.installed

$(PEERS)/.installed: benchmarks/peer_runs/requirements.txt constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --constraint constraints.txt torch
	$(PEERS)/bin/python -m pip install --quiet --constraint constraints.txt --requirement $<
	touch $@
