"""What the displays of a run and of a study share: a status line, and the pace of a pass."""

import time
from typing import Self

from rich.console import Console
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from reclick.display import text
from reclick.display.figures import duration
from reclick.display.notebook import NotebookBar
from reclick.training.progress import Progress

_SECONDS_BETWEEN_FRAMES = 0.2


class LiveDisplay(Progress):
    """Writes to `console`, or nowhere if there is none. Only a terminal gets the status line.

    A notebook gets that line alone, as a bar: its model or its study shows the rest.
    """

    def __init__(self, console: Console | None) -> None:
        self._notebook = NotebookBar() if console is not None and console.is_jupyter else None
        self._console = Console(quiet=True) if self._notebook or not console else console
        self._best, self._entered = "", time.monotonic()
        self._animated = console is not None and (console.is_terminal or console.is_jupyter)
        self._live: Live | None = None
        self._rows, self._done, self._shown = 1, 0, 0.0

    @classmethod
    def of(cls, progress: bool | Self | None) -> Self:
        """The display for a `progress` argument. None shows one in a terminal or a notebook."""
        if isinstance(progress, cls):
            return progress
        console = text.console(stderr=True)
        wanted = console.is_terminal or console.is_jupyter if progress is None else progress
        return cls(console if wanted else None)

    def __enter__(self) -> Self:
        self._status(text.plain("Reading the data...", "dim"))
        return self

    def __exit__(self, error: object, *_: object) -> None:
        self._clear()
        if self._notebook:
            took = duration(time.monotonic() - self._entered)
            ending = f"Stopped after {took}." if error else f"Done in {took}. {self._best}"
            self._notebook.show(ending.strip(), self._done / self._rows if error else 1)

    def _is_due(self, seconds_between_lines: float) -> bool:
        """Whether it is time to show the pace again. If it is, the wait starts anew."""
        wait = _SECONDS_BETWEEN_FRAMES if self._animated else seconds_between_lines
        if is_due := time.monotonic() - self._shown >= wait:
            self._shown = time.monotonic()
        return is_due

    def _bar(self, title: Text, *after: str) -> None:
        if self._notebook:
            words = " · ".join(filter(None, [title.plain, *after, self._best]))
            self._notebook.show(words, self._done / self._rows)
            return
        line = Table.grid(padding=(0, 2))
        line.add_row(title, ProgressBar(self._rows, self._done, width=24), *after)
        self._status(line)

    def _status(self, line: Text | Table) -> None:
        if self._notebook:
            self._notebook.show(" · ".join(filter(None, [str(line), self._best])))
        elif self._animated:
            self._live = self._live or Live(
                console=self._console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._live.start()
            self._live.update(line, refresh=True)

    def _clear(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
