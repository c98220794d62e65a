import os
import subprocess
import sys
from pathlib import Path

import pytest


def test_every_kernel_compiles_for_a_gpu():
    """In a process of its own, since Triton chooses its interpreter when it is imported."""
    pytest.importorskip("triton")
    program = Path(__file__).with_name("compile_for_a_gpu.py")
    env = {name: value for name, value in os.environ.items() if name != "TRITON_INTERPRET"}
    done = subprocess.run([sys.executable, program], env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    sizes = dict(line.split() for line in done.stdout.splitlines())
    assert len(sizes) == 10
    assert all(int(size) > 0 for size in sizes.values())
