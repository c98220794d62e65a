"""The base of every settings class."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Config(BaseModel):
    """Frozen, typed settings. An unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def part_of(cls, whole: "Config") -> Self:
        """The settings of this class, out of a subclass that has more."""
        return cls(**{name: getattr(whole, name) for name in cls.model_fields})


def _split_commas(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return [value] if isinstance(value, int) else value


Names = Annotated[tuple[str, ...], BeforeValidator(_split_commas)]
Width = Annotated[int, Field(gt=0, le=16_384)]
Widths = Annotated[tuple[Width, ...], BeforeValidator(_split_commas)]
