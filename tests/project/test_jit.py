import errno
import logging
import os
import subprocess
import sys
from pathlib import Path

import numba
import pytest

from reclick.jit import kernel


def fresh():
    """The same kernel as a new process would have it."""

    @kernel
    def double(x):
        return 2 * x

    return double


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    yield
    monkeypatch.undo()
    numba.config.reload_config()


def zeroed_code(data):
    middle = len(data) // 8
    return data[:middle] + bytes(500) + data[middle + 500 :]


@pytest.mark.parametrize("damage", [lambda _: b"", lambda data: data[:-9], zeroed_code])
@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_is_compiled_past_and_mended(tmp_path, caplog, ending, damage):
    fresh()(1)
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(damage(path.read_bytes()))
    with caplog.at_level(logging.INFO, "reclick.jit"):
        assert fresh()(2) == fresh()(2) == 4
    assert caplog.messages == ["Compiling double."]


def test_a_full_cache_is_compiled_past_and_never_gives_another_entry(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    fresh()(1)
    next(tmp_path.rglob("*.nbi")).unlink()
    monkeypatch.setattr("numba.core.caching.IndexDataCacheFile._save_data", full)
    assert fresh()(0.25) == fresh()(0.25) == 0.5


def test_a_cached_kernel_is_loaded_without_the_compiler():
    program = (
        "import sys; from test_jit import fresh; "
        "print(fresh()(1), 'numba.np.linalg' in sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-c", program]
    printed = [subprocess.check_output(command, env=environment, text=True) for _ in range(2)]
    assert printed == ["2 True\n", "2 False\n"]


def test_the_command_line_says_once_that_it_compiles():
    program = (
        "from test_jit import fresh; from reclick import cli; "
        "cli.dispatch = lambda *_: print(fresh()(1), fresh()(0.5)); cli.main()"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    first, second = (
        subprocess.run(
            [sys.executable, "-c", program], env=environment, capture_output=True, text=True
        )
        for _ in range(2)
    )
    assert first.stdout == second.stdout == "2 1.0\n"
    assert (first.stderr.count("Compiling"), second.stderr) == (1, "")
