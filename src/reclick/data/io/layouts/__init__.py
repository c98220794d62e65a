"""The formats that logs and tables come in. Each yields chunks, and suggests roles."""

from pathlib import Path

from reclick.data.io.files import file_at
from reclick.data.io.layouts import (
    ads,
    amazon,
    generic,
    libsvm,
    movielens,
    news,
    research,
    vw,
    yidian,
)
from reclick.data.io.layouts.base import Format
from reclick.data.io.readers import Reader
from reclick.errors import InputError, suggest

__all__ = ["FORMATS", "Format", "companions_of", "format_of"]

# The first that recognises a file reads it, so the specific ones come first.
FORMATS: tuple[Format, ...] = tuple(
    each
    for module in (libsvm, vw, research, ads, amazon, news, yidian, movielens, generic)
    for each in module.FORMATS
)


def format_of(reader: Reader) -> Format:
    """Prefer the stated format, or else that of training. Any other is still recognised."""
    state = reader.state
    stated, names = state.settings.format, dict.fromkeys(each.name for each in FORMATS)
    if stated is not None and stated not in names:
        raise InputError(f"There is no format {stated!r}. {suggest(stated, sorted(names))}")
    headerless = generic.HEADERLESS
    if stated == "csv" and headerless.recognises(reader):
        return headerless
    if stated is None and state.settings.names and headerless.fits(reader):
        return headerless
    # A plain table is what remains when nothing else fits.
    trained = None if state.format in generic.PLAIN else state.format
    preferred = [each for each in FORMATS if each.name == (stated or trained)]
    for each in preferred:
        if each.recognises(reader):
            return each
    for each in preferred:
        if each.fits(reader):
            return each
    found = next((each for each in FORMATS if each.recognises(reader)), None)
    if found is None:
        raise InputError(f"{reader.name} has no columns. Give a table with a header and rows.")
    if stated is not None and state.format is None:
        raise InputError(
            f"{reader.name} is not laid out as {stated}; it looks like {found.name}. "
            "Drop --format, or see docs/formats.md for the layouts."
        )
    return found


def companions_of(path: Path, formats: tuple[Format, ...] = FORMATS) -> list[Path]:
    found = (file for each in formats for file in each.companions(path))
    return [file for file in dict.fromkeys(found) if file != path and file_at(file)]
