PYTHON ?= python3
PEERS ?= build/peers
BIN := .venv/bin
# TorchRec asks for the CUDA build of FBGEMM, so on the CPU the two go in without their needs.
TORCHREC := --no-deps torchrec==1.8.0 fbgemm-gpu-cpu==1.8.0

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

# The environment of benchmarks/peers.py and speed.py, with the project's own PyTorch.
peers: $(PEERS)/.installed

$(PEERS)/.installed: benchmarks/peer_runs/requirements.txt constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip install --quiet --constraint constraints.txt torch
	$(PEERS)/bin/python -m pip install --quiet --constraint constraints.txt --requirement $<
	$(PEERS)/bin/python -m pip install --quiet $(TORCHREC)
	touch $@
