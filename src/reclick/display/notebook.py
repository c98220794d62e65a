"""Progress in a notebook: one output, which is drawn anew in place."""

from html import escape


class NotebookBar:
    def __init__(self) -> None:
        from IPython.display import DisplayHandle

        self._handle, self._is_shown = DisplayHandle(), False

    def show(self, words: str, share: float | None = None) -> None:
        """Without a `share` that is done, the bar only shows that something is under way."""
        value = "" if share is None else f' value="{share:.3f}"'
        html = f'<progress{value} style="width: 16em"></progress> {escape(words)}'
        draw = self._handle.update if self._is_shown else self._handle.display
        draw({"text/html": html, "text/plain": words}, raw=True)
        self._is_shown = True
