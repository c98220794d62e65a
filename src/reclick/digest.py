"""Digests of source code, so that a cache notices an edit to any code that it depends on."""

import hashlib
import re
from functools import cache
from pathlib import Path

# Parsing every module with `ast` would add a tenth of a second to each start.
_IMPORT = re.compile(rb"\n *(?:from ([\w.]+) import (\([^)]*|.*)|import ([\w.]+))")
_COMMENT_OR_ALIAS = re.compile(rb"#.*|\bas \w+")


@cache
def source_digest(module: str, root: Path = Path(__file__).parents[1]) -> str:
    """A digest of `module` and of all that it imports from its own package, however indirectly."""
    state = hashlib.sha256()
    for name in sorted(dependencies(module, root)):
        state.update(_source(name, root) or b"")
    return state.hexdigest()


def dependencies(module: str, root: Path = Path(__file__).parents[1]) -> set[str]:
    """`module` and the modules of its package that it reaches by absolute imports."""
    found, waiting = {module}, [module]
    while waiting:
        new = _imports(waiting.pop(), root) - found
        found |= new
        waiting += new
    return found


@cache
def _imports(module: str, root: Path) -> set[str]:
    package = module.partition(".")[0]
    found = set()
    for parent, names, whole in _IMPORT.findall(b"\n" + (_source(module, root) or b"")):
        origin = (parent or whole).decode()
        if origin.partition(".")[0] != package:
            continue
        if whole or not root.joinpath(*origin.split(".")).is_dir():
            found.add(origin)
            continue
        # A name taken from a package is either a module of its own or part of `__init__.py`.
        for name in re.findall(rb"[\w*]+", _COMMENT_OR_ALIAS.sub(b"", names)):
            inner = f"{origin}.{name.decode()}"
            found.add(origin if _source(inner, root) is None else inner)
    return found


@cache
def _source(module: str, root: Path) -> bytes | None:
    path = root.joinpath(*module.split("."))
    # The exact name is looked for because some file systems take `Model` for model.py.
    if path.parent.is_dir():
        names = _listing(path.parent)
        if f"{path.name}.py" in names:
            return path.with_suffix(".py").read_bytes()
        if path.name in names and (path / "__init__.py").is_file():
            return (path / "__init__.py").read_bytes()
    return None


@cache
def _listing(folder: Path) -> set[str]:
    return {path.name for path in folder.iterdir()}
