"""What a server is told at its start."""

import os
from pathlib import Path
from typing import Any

from pydantic import Field, PositiveInt, ValidationError

from reclick.config import Config
from reclick.errors import InputError

TOKEN_VARIABLE = "RECLICK_TOKEN"


class ServerSettings(Config):
    """`reclick serve --help` says what each is for."""

    model: Path
    host: str = Field("127.0.0.1", min_length=1)
    port: int = Field(8000, ge=0, le=65_535)
    token: str | None = Field(None, repr=False)
    device: str = "cpu"
    journal: str | None = Field(None, repr=False, min_length=1)
    events: str | None = None
    join: list[str] | None = None
    reading: dict[str, Any] = {}  # noqa: RUF012

    treatment: Path | None = None
    share: float = Field(0, ge=0, le=1)
    salt: str = ""
    split_by: str | None = None

    max_bytes: PositiveInt = 4_000_000
    max_rows: PositiveInt = 10_000
    max_list: PositiveInt = 5_000
    max_queue: PositiveInt = 128
    poll: float = Field(1, gt=0, le=86_400)
    drain: float = Field(0, ge=0)


def settings_from(**flags: Any) -> ServerSettings:
    """From the flags that are not None, and from the environment."""
    given = {name: value for name, value in flags.items() if value is not None}
    if "treatment" in given and "share" not in given:
        raise InputError("--treatment needs the share of users that it takes, as in --share 0.1.")
    for name in ("share", "salt", "split_by"):
        if name in given and "treatment" not in given:
            raise InputError(
                f"{_flag(name)} is for an A/B test. Add --treatment MODEL, or drop it."
            )
    token = os.environ.get(TOKEN_VARIABLE)
    if token is not None and not token.strip():
        raise InputError(f"{TOKEN_VARIABLE} is set, but empty. Give it a token, or unset it.")
    try:
        return ServerSettings(**given, token=token and token.strip())
    except ValidationError as error:
        first = error.errors()[0]
        should = first["msg"].partition(" ")[2]
        raise InputError(
            f"{_flag(str(first['loc'][0]))} is {first['input']!r}, but it {should}."
        ) from None


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
