"""The command line. Each command imports what is heavy only when it runs."""

import errno
import gc
import importlib
import io
import logging
import os
import signal
import sys
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NoReturn

from reclick.cli.commands import dispatch
from reclick.errors import InputError, Interrupted, ReclickError, ReclickWarning, first_line
from reclick.ranks import is_launched, is_quiet

_USER_MISTAKE = 2
_BY_SIGNAL = 128
_PIPE_CLOSED = 141
_SECONDS_FOR_RANK_0 = 3
_SELDOM = 20_000, 20, 100
"""When to look for garbage."""
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_COMPILING = "Compiling kernels for this processor. A first run is slower while it does."


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            # Windows would write to a file or a pipe in a code page that lacks most scripts.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    _CompilingNotice().listen()
    gc.set_threshold(*_SELDOM)
    status = run(sys.argv[1:], _import_api)
    if status and is_quiet():
        # torchrun ends all ranks when one exits, and rank 0 may not have said why yet.
        time.sleep(_SECONDS_FOR_RANK_0)
    sys.exit(status)


def _import_api() -> None:
    """Imports make a million objects that live to the end, so no sweep need ever visit them."""
    gc.disable()
    importlib.import_module("reclick.api")
    gc.freeze()
    gc.enable()


def run(arguments: Sequence[str], get_ready: Callable[[], None] = lambda: None) -> int:
    """Run one command, and give its exit status. `get_ready` is as for `dispatch`."""
    try:
        if is_launched() and not {"train", "update"} & set(arguments[:1]):
            raise InputError("Only train and update run under torchrun. Run this without it.")
        with warnings.catch_warnings():
            warnings.simplefilter("always", ReclickWarning)
            warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}", "yellow")
            dispatch(arguments, get_ready)
        # A failure to write the last lines must not wait for the exit, where nothing handles it.
        print(end="", flush=True)
    except ReclickError as error:
        _tell(f"Error: {error}", "red")
        return _USER_MISTAKE
    except Interrupted as stop:
        _tell("Stopped at a checkpoint. To go on, run the same command with --resume.", "yellow")
        return _BY_SIGNAL + stop.signal
    except KeyboardInterrupt:
        _tell("Stopped.", "yellow")
        return _BY_SIGNAL + signal.SIGINT
    except BrokenPipeError:
        # As after `| head`.
        _drop_unwritable_output()
        return _PIPE_CLOSED
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        with suppress(OSError):
            _tell(
                f"Error: {error.filename or 'The output'} cannot be written ({first_line(error)}). "
                "Free some space, or send it to another place.",
                "red",
            )
        _drop_unwritable_output()
        return _USER_MISTAKE
    return 0


def _drop_unwritable_output() -> None:
    """Python would complain again when it flushes at exit."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _CompilingNotice(logging.Handler):
    """Speaks at the first kernel that is not in the cache. The log spares it importing Numba."""

    def listen(self) -> None:
        self._log = logging.getLogger("reclick.jit")
        self._log.setLevel(logging.INFO)
        self._log.addHandler(self)
        self._log.propagate = False

    def emit(self, record: logging.LogRecord) -> None:
        self._log.removeHandler(self)
        if sys.stderr is not None and not is_quiet():
            # A live display stands in for sys.stderr, and puts this line above itself.
            with suppress(OSError):
                print(_COMPILING, file=sys.stderr, flush=True)


def _tell(message: str, style: str) -> None:
    from reclick.display.text import console, say

    if not is_quiet():
        say(console(stderr=True), message, style)
