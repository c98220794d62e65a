"""How files are read."""

from pydantic import PositiveInt

from reclick.config import Config


class ReadSettings(Config):
    format: str | None = None
    """The format of the log. Unset: its content decides."""
    chunk_rows: PositiveInt = 1_000_000
    """The most rows that are read at a time. The model does not depend on it."""
