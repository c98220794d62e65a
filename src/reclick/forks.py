"""Refusing to work in a fork of a process that has worked already."""

import os

from reclick.errors import ForkError

_working_process: int | None = None


def check_not_forked() -> None:
    """Call it before Polars. A fork has none of its threads, and would wait for them for ever."""
    global _working_process
    _working_process = _working_process or os.getpid()
    if _working_process != os.getpid():
        raise ForkError(
            "This process is a fork of one that had used reclick, and Polars would hang in it. "
            "Call reclick only after the fork (with gunicorn, drop --preload), or start workers "
            'with multiprocessing.get_context("spawn") and load the model in each.'
        )
