PYTHON ?= python3
PEERS ?= build/peers
BIN := .venv/bin
INSTALL := install --quiet --constraint constraints.txt
# TorchRec asks for the CUDA build of FBGEMM, so on the CPU the two go in without their needs.
TORCHREC := --no-deps torchrec fbgemm-gpu-cpu

.PHONY: install demo test test-export test-redis test-wheel lint distributed test-distributed test-benchmarks peers

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip $(INSTALL) --editable ".[demo,dev]"
	touch $@

demo: install
	$(BIN)/reclick demo

test: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-export: install
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 tests/slow

test-redis: install
	redis-server --version
	$(BIN)/python -m pytest tests/redis_server

test-wheel: install
	$(BIN)/python .ci/check_install.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

distributed: .venv/.distributed

.venv/.distributed: .venv/.installed
	$(BIN)/python -m pip $(INSTALL) $(TORCHREC)
	$(BIN)/python -m pip $(INSTALL) iopath pyre-extensions tensordict torchmetrics==1.0.3 tqdm
	touch $@

test-distributed: distributed
	$(BIN)/python -c "import torchrec"
	$(BIN)/python -m pytest tests/distributed

test-benchmarks: distributed
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 tests/benchmarks

# The environment of benchmarks/peers.py and speed.py, with the project's own PyTorch.
peers: $(PEERS)/.installed

$(PEERS)/.installed: benchmarks/peer_runs/requirements.txt constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/python -m pip $(INSTALL) torch
	$(PEERS)/bin/python -m pip $(INSTALL) --requirement $<
	$(PEERS)/bin/python -m pip $(INSTALL) $(TORCHREC)
	touch $@
