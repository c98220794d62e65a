"""The console, and text that is safe to put on it."""

import re

from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_WIDTH_OFF_A_TERMINAL = 200


def console(stderr: bool) -> Console:
    made = Console(stderr=stderr, markup=False, emoji=False, highlight=False)
    if not made.is_terminal and not made.is_jupyter:
        made.width = _WIDTH_OFF_A_TERMINAL
    return made


def plain(text: object, style: str = "") -> Text:
    """`text` with its control characters spelled out, so that it cannot drive the terminal."""
    return Text(_CONTROL.sub(lambda match: repr(match[0])[1:-1], str(text)), style)


def say(on: Console, text: object = "", style: str = "") -> None:
    """Print one line. The terminal wraps it, so a command in it can still be copied."""
    if not on.quiet:
        on.print(plain(text, style), soft_wrap=True)


def grid(*headers: str, numeric: tuple[int, ...] = ()) -> Table:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for at, header in enumerate(headers):
        table.add_column(
            plain(header), justify="right" if at in numeric else "left", overflow="fold"
        )
    return table


def show(on: Console, table: Table) -> None:
    """Print a table without the spaces that pad its lines to one width."""
    for segments in [] if on.quiet else on.render_lines(table, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        on.print(line, soft_wrap=True)


def number(value: float | None) -> str:
    return "-" if value is None else f"{value:.4f}"
