"""How files are read."""

from reclick.config import Config


class ReadSettings(Config):
    format: str | None = None
    """The format of the log. Unset: its content decides."""
