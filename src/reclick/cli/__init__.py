"""The command line. Each command imports what is heavy only when it runs."""

import io
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from typing import NoReturn

from reclick.cli.commands import dispatch
from reclick.errors import InputError, Interrupted, ReclickError, ReclickWarning
from reclick.ranks import is_launched, is_quiet

_USER_MISTAKE = 2
_BY_SIGNAL = 128
_PIPE_CLOSED = 141
_SECONDS_FOR_RANK_0 = 3


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper) and not stream.isatty():
            # Windows would write to a file or a pipe in a code page that lacks most scripts.
            stream.reconfigure(encoding="utf-8", errors="backslashreplace", newline="\n")
    status = run(sys.argv[1:])
    if status and is_quiet():
        # torchrun ends all ranks when one exits, and rank 0 may not have said why yet.
        time.sleep(_SECONDS_FOR_RANK_0)
    sys.exit(status)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and give its exit status."""
    try:
        if is_launched() and not {"train", "update"} & set(arguments[:1]):
            raise InputError("Only train and update run under torchrun. Run this without it.")
        with warnings.catch_warnings():
            warnings.simplefilter("always", ReclickWarning)
            warnings.showwarning = lambda message, *_, **__: _tell(f"Warning: {message}", "yellow")
            dispatch(arguments)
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
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    return 0


def _tell(message: str, style: str) -> None:
    from reclick.display.text import console, say

    if not is_quiet():
        say(console(stderr=True), message, style)
