"""The digests that key the caches of kernels and of prepared data."""

import shutil
from pathlib import Path

import grimp
import pytest

import reclick
from reclick.arrays import kernels
from reclick.digest import dependencies, source_digest

SOURCE = Path(reclick.__file__).parent


@pytest.mark.parametrize(
    ("module", "edited", "changes"),
    [
        ("reclick.arrays.kernels", "arrays/kernels.py", True),
        ("reclick.arrays.groups", "jit.py", True),
        ("reclick.data.batches.negatives", "arrays/kernels.py", True),
        ("reclick.data.batches.negatives", "kernels/lanes.py", True),
        ("reclick.data.load.cache", "arrays/ragged.py", True),
        ("reclick.data.load.cache", "data/io/layouts/amazon.py", True),
        ("reclick.arrays.kernels", "kernels/gru.py", False),
        ("reclick.kernels.gru", "data/io/sources.py", False),
        ("reclick.data.load.cache", "networks/din.py", False),
    ],
)
def test_an_edit_changes_the_digest_of_only_what_depends_on_it(tmp_path, module, edited, changes):
    shutil.copytree(SOURCE, tmp_path / "reclick", ignore=shutil.ignore_patterns("__pycache__"))
    path = tmp_path / "reclick" / edited
    path.write_bytes(path.read_bytes() + b"EDITED = True\n")
    assert (source_digest(module, tmp_path) != source_digest(module)) == changes


def test_finds_the_imports_that_a_full_parser_finds():
    graph = grimp.build_graph("reclick", cache_dir=None)
    for module in graph.modules:
        assert dependencies(module) == {module} | graph.find_upstream_modules(module), module


def test_a_kernel_is_cached_under_the_digest_of_its_module():
    digest = source_digest(kernels.__name__)
    assert kernels.pack_slices.py_func.__qualname__ == f"pack_slices_{digest[:8]}"
