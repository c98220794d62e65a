"""The libraries that only some users install."""

from importlib.util import find_spec

from reclick.errors import InputError

_MODULES = {"report": ("jinja2", "matplotlib"), "tune": ("optuna", "tomli_w")}


def require(extra: str) -> None:
    if missing := [name for name in _MODULES[extra] if find_spec(name) is None]:
        raise InputError(
            f"reclick {extra} needs {' and '.join(missing)}. "
            f"In reclick's folder, run: pip install '.[{extra}]'"
        )
