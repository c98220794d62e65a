"""How free text is read."""

from reclick.config import Config


class TextSettings(Config):
    model: str | None = None
    """A sentence encoder: its name on the Hugging Face hub, or a folder. Unset: words alone."""
