"""The commands. Listing them imports none of them, nor the parser, so `--help` is quick."""

import json
from collections.abc import Callable, Sequence

import reclick
from reclick.cli.plugins import load_plugins
from reclick.errors import InputError
from reclick.ranks import is_quiet

_ABOUT = "Train click-through-rate models that keep improving after the first epoch."

# Each is the function NAME in cli/NAME.py. It returns what --json prints.
COMMANDS = {
    "Start": {
        "demo": "Recommend next week's groceries, beside simple rules",
        "simulate": "Write a made-up click log with known true probabilities",
        "inspect": "Show what would be trained on, and why",
    },
    "Train and use a model": {
        "train": "Train a model and save it",
        "evaluate": "Measure a model, with intervals and slices",
        "predict": "Score the rows of a file",
        "recommend": "Give each user's best items of the whole catalogue",
        "explain": "Show what each input is worth, or why a row got its score",
        "embeddings": "Write a column's IDs with their vectors",
        "report": "Write one HTML file on a model or a study",
    },
    "Put it into production": {
        "update": "Score the next period, then train on it",
        "versions": "List a model's versions, with their metrics",
        "promote": "Make a staged version the current one",
        "rollback": "Go back to an earlier version",
        "serve": "Score, rank and recommend over HTTP",
        "export": "Write a model as ONNX, to score without PyTorch",
    },
    "Study": {
        "compare": "Train a grid of settings, and rank them",
        "diagnose": "Find out whether the data overfits, where, and what helps",
        "tune": "Search for better settings",
    },
}


def overview() -> str:
    lines = ["Usage: reclick COMMAND", "", _ABOUT]
    for group, commands in COMMANDS.items():
        lines += ["", group, *(f"  {name:<12}{summary}" for name, summary in commands.items())]
    ending = "`reclick COMMAND --help` shows a command's flags, and `--version` the version."
    return "\n".join([*lines, "", ending])


def dispatch(arguments: Sequence[str], get_ready: Callable[[], None] = lambda: None) -> None:
    """`get_ready` is called before any command that needs PyTorch."""
    if not arguments or arguments[0] in ("--help", "-h"):
        print(overview(), flush=True)
        return
    from cyclopts import App, CycloptsError, Parameter

    app = App(
        name="reclick",
        help=_ABOUT,
        version=lambda: reclick.__version__,
        help_format="plaintext",
        default_parameter=Parameter(negative=(), show_default=False),
    )
    for name in (name for commands in COMMANDS.values() for name in commands):
        app.command(f"reclick.cli.{name}:{name}", name=name)
    try:
        words = _with_standard_input(arguments)
        command, given, _ = app.parse_args(words, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        raise InputError(f"{' '.join(str(error).split())} See --help.") from None
    load_plugins(given.arguments.get("plugin"))
    # Otherwise it is the parser's own, for --help or --version.
    if command.__module__.startswith("reclick.") and command.__name__ != "simulate":
        get_ready()
    result = command(*given.args, **given.kwargs)
    if given.arguments.get("json") and not is_quiet():
        print(json.dumps(result, allow_nan=False))


def _with_standard_input(arguments: Sequence[str]) -> list[str]:
    """A lone - is data, unless it is the value of a flag."""
    from reclick.cli.options import STANDARD_INPUT

    return [
        STANDARD_INPUT if word == "-" and (before == "--json" or before[:2] != "--") else word
        for before, word in zip(["", *arguments], arguments, strict=False)
    ]
