"""How files are read."""

from typing import Literal

from pydantic import PositiveInt, field_validator

from reclick.config import Config, Names
from reclick.data.schema.roles import Comma


class ReadSettings(Config):
    format: str | None = None
    """The format of the log. Unset: its content decides."""
    names: Names = ()
    """The names of the columns of a log without a header."""
    encoding: str | None = None
    """The encoding of text that is not Unicode. Unset: Windows-1252, with a warning."""
    decimal: Literal["point", "comma"] | None = None
    """What marks decimals in numbers such as 1,234. Unset: the training data shows it."""
    sheet: str | None = None
    """The sheet of a workbook that holds the log. Unset: the longest."""
    behaviors: Names = ()
    """The kinds of event that count, such as `pv,buy`. Unset: all of them."""
    companions: bool = True
    """Whether to join the tables that a format keeps beside its log."""
    skip_broken: bool = False
    """Skip and count broken rows. In `predict` they are scored as empty rows."""
    chunk_rows: PositiveInt = 1_000_000
    """The most rows that are read at a time. The model does not depend on it."""
    max_line_bytes: PositiveInt = 16_000_000
    """The longest line of text that is read."""
    max_columns: PositiveInt = 10_000
    """The most columns that are read."""
    max_list_length: PositiveInt = 100_000
    """The most values that one list may hold."""
    max_expansion: PositiveInt = 250
    """How many times its own size a file may decompress to, once past 64 MB."""

    @field_validator("encoding")
    @classmethod
    def _is_known(cls, encoding: str | None) -> str | None:
        try:
            " ".encode(encoding or "ascii")
        except LookupError:
            raise ValueError("it should be an encoding such as cp1251 or gb18030") from None
        return encoding

    @property
    def comma(self) -> Comma | None:
        if self.decimal is None:
            return None
        return "thousands" if self.decimal == "point" else "decimals after dots"

    def for_tables(self) -> "ReadSettings":
        """The settings for joined tables: without those that describe only the log."""
        return self.model_copy(update={"format": None, "names": (), "sheet": None, "behaviors": ()})
