import json
import os
from dataclasses import dataclass

# The tests' frames and tensors are tiny, and threads only wait for each other. Polars reads this
# when it is imported, and the processes that tests start inherit both.
os.environ.setdefault("POLARS_MAX_THREADS", "1")
os.environ.setdefault("OMP_NUM_THREADS", "1")

import pytest
import torch

import reclick
from reclick import cli
from reclick.kernels import gpu

torch.set_num_threads(1)
os.environ["RECLICK_CACHE"] = "off"
if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        status = cli.run([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run


@pytest.fixture
def triton_device(monkeypatch):
    """A GPU, or else the CPU, where Triton's interpreter runs a GPU's kernels."""
    pytest.importorskip("triton")
    if torch.cuda.is_available():
        monkeypatch.setenv("RECLICK_TRITON", "1")
        return torch.device("cuda")
    monkeypatch.setattr(gpu, "runs_on", lambda _: True)
    return torch.device("cpu")


@pytest.fixture(scope="session")
def clicks():
    return reclick.simulate(4000, seed=1)


@pytest.fixture(scope="session")
def model(clicks):
    return reclick.train(clicks, model="din", epochs=2)
