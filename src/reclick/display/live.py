"""What the displays of a run and of a study share: a status line, and the pace of a pass."""

import time
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from reclick.display import text
from reclick.training.progress import Progress

_SECONDS_BETWEEN_FRAMES = 0.2


class LiveDisplay(Progress):
    """Writes to `console`, or nowhere if there is none. Only a terminal gets the status line."""

    def __init__(self, console: Console | None) -> None:
        self._console = console or Console(quiet=True)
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

    def __exit__(self, *_: object) -> None:
        self._clear()

    def _is_due(self, seconds_between_lines: float) -> bool:
        """Whether it is time to show the pace again. If it is, the wait starts anew."""
        wait = _SECONDS_BETWEEN_FRAMES if self._animated else seconds_between_lines
        if is_due := time.monotonic() - self._shown >= wait:
            self._shown = time.monotonic()
        return is_due

    def _bar(self, title: RenderableType, *after: str) -> None:
        line = Table.grid(padding=(0, 2))
        line.add_row(title, ProgressBar(self._rows, self._done, width=24), *after)
        self._status(line)

    def _status(self, line: RenderableType) -> None:
        if self._animated:
            self._live = self._live or Live(
                console=self._console, transient=True, auto_refresh=False, redirect_stdout=False
            )
            self._live.start()
            self._live.update(line, refresh=True)

    def _clear(self) -> None:
        if self._live is not None:
            self._live.stop()
            self._live = None
