"""How histories are cut from the event log."""

import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from reclick.config import Config, Names

BUILT_LENGTH = 50
LONGEST = 1_000_000

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> Any:
    match = re.fullmatch(r"([\d.]+)\s*([smhd])", value) if isinstance(value, str) else None
    return float(match[1]) * _SECONDS[match[2]] if match else value


Seconds = Annotated[float, BeforeValidator(_seconds), Field(ge=0, le=1e12)]


class HistorySettings(Config):
    length: int | None = Field(None, ge=0, le=LONGEST)
    """How many of the newest events a history keeps; 0 for none. Unset: 50 built, all given."""
    lag: Seconds = 0
    """How old an event must be for histories and signals: seconds, or as in 30m, 6h or 1d."""
    ordered: bool = False
    """Whether a log without times is oldest first."""
    columns: Names | None = None
    """The item's categories that built histories hold. Unset: the two that predict best."""

    @property
    def lag_in_microseconds(self) -> int:
        return round(self.lag * 1e6)
