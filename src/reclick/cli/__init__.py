"""The command line. Each command imports what is heavy only when it runs."""

import io
import os
import signal
import sys
import time
import warnings
from collections.abc import Sequence
from typing import NoReturn

from cyclopts import App, CycloptsError, Parameter

import reclick
from reclick.cli.options import STANDARD_INPUT
from reclick.errors import InputError, Interrupted, ReclickError, ReclickWarning
from reclick.ranks import is_launched, is_quiet

_USER_MISTAKE = 2
_BY_SIGNAL = 128
_PIPE_CLOSED = 141
_SECONDS_FOR_RANK_0 = 3

# Each is the function NAME in cli/NAME.py, which `reclick --help` has no time to import.
_COMMANDS = {
    "demo": "Train on real purchases, directly and with MEDA, and compare the two.",
    "inspect": "Show what would be trained on, and why.",
    "train": "Train a model and save it.",
    "evaluate": "Measure a model on labelled rows or on events, with intervals and slices.",
    "predict": "Score rows: a column `score`, with a line for each row of the input, in its order.",
    "update": "Score the next period, then train on it. All or nothing.",
    "rollback": "Go back to the version before the current one.",
    "serve": "Score and rank over HTTP, and follow the model's updates.",
    "export": "Write a model as ONNX, to score rows without PyTorch.",
    "compare": "Train a grid of settings, and rank them.",
    "diagnose": "Find out whether the data overfits after one epoch, where, and what helps.",
    "tune": "Search for better settings, and write them to a file for --config.",
    "report": "Write one HTML file on a model or a study. It works offline.",
    "simulate": "Write a made-up click log with known true probabilities.",
}

app = App(
    name="reclick",
    help="Train click-through-rate models that keep improving after the first epoch.",
    version=lambda: reclick.__version__,
    help_format="plaintext",
    default_parameter=Parameter(negative=(), show_default=False),
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
for _order, (_name, _help) in enumerate(_COMMANDS.items()):
    app.command(f"reclick.cli.{_name}:{_name}", name=_name, help=_help, sort_key=_order)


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
            app(_with_standard_input(arguments), exit_on_error=False, print_error=False)
    except ReclickError as error:
        _tell(f"Error: {error}", "red")
        return _USER_MISTAKE
    except CycloptsError as error:
        _tell(f"Error: {' '.join(str(error).split())} See --help.", "red")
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


def _with_standard_input(arguments: Sequence[str]) -> list[str]:
    """A lone - is data, unless it is the value of a flag."""
    return [
        STANDARD_INPUT if word == "-" and (before == "--json" or before[:2] != "--") else word
        for before, word in zip(["", *arguments], arguments, strict=False)
    ]


def _tell(message: str, style: str) -> None:
    from reclick.display.text import console, say

    if not is_quiet():
        say(console(stderr=True), message, style)
