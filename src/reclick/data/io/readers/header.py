"""Finding the header among the first rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from reclick.data.parse.cells import MISSING_NUMBER
from reclick.data.schema import names
from reclick.errors import InputError

_MOST_TITLE_ROWS = 50
_NUMBER = re.compile(r"[-+]?\.?\d[\d.,:/ +TZ-]*([eE][-+]?\d+)?")
_WORD = re.compile(r"[^\W\d]+([ _.-]\w+)*")

Cells = list[str]


class Start(NamedTuple):
    at: int
    """The header's place among the rows, or else that of the first row of data."""
    names: list[str]
    """One for each field of a row of data. Empty without a header."""


def is_number(cell: str) -> bool:
    """Dates count as numbers here, because neither can be a column's name."""
    return bool(_NUMBER.fullmatch(cell))


def find_start(rows: Sequence[Cells], width: int) -> Start:
    """Skip any title rows. `rows` must not be blank, and most must have `width` cells."""
    for at, row in enumerate(rows[:10]):
        # A title may name a role or two as well, but then the row below it names more.
        below = rows[at + 1] if at + 1 < len(rows) else []
        if _names_roles(row) and len(row) == width:
            if _roles_named(below) > _roles_named(row):
                continue
            return Start(at, _column_names(row, rows[at + 1 :], width))
        if len(row) == width == _filled(row) and not any(map(is_number, row)):
            break
    full = [row for row in rows[len(rows) // 2 :] if len(row) == width]
    used = sum(any(column) for column in zip(*full, strict=True))
    candidates = []
    for at, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        is_full = len(row) == width and 2 * _filled(row) > used
        if _is_header(row, rows[at + 1 :]):
            if is_full or _filled(row) > 1 or len(row) == width - 1 > 1:
                candidates.append(at)
        elif is_full:
            break
    else:
        # All is text, so nothing sets the header apart from the rows below it.
        candidates = [at for at in candidates if len(rows[at]) == width][:1] or candidates
    if not candidates:
        return Start(next((at for at, row in enumerate(rows) if _filled(row) > 1), 0), [])
    at = max(candidates, key=lambda at: (len(rows[at]) == width, _filled(rows[at])))
    return Start(at, _column_names(rows[at], rows[at + 1 :], width))


def checked_names(header: Cells, name: str) -> list[str]:
    found = [cell or f"unnamed_{at + 1}" for at, cell in enumerate(header)]
    for column, times in Counter(found).most_common(1):
        if times > 1:
            raise InputError(
                f"{name} has {times} columns called {column!r}. "
                "Its header must give each column a name of its own."
            )
    return found


def _filled(row: Cells) -> int:
    """How many cells are filled. The first always counts: above an index it is often empty."""
    return 1 + sum(map(bool, row[1:]))


def _names_roles(row: Cells) -> bool:
    return _roles_named(row) > 1


def _roles_named(row: Cells) -> int:
    return sum(map(names.is_role_name, set(row)))


def _is_header(row: Cells, below: Sequence[Cells]) -> bool:
    if not any(map(is_number, row)):
        return True
    named = [cell for cell in row if cell]
    if len(named) > 3 and named == [str(at) for at in range(len(named))]:
        return True
    if _names_roles(row):
        return True
    alike = [other for other in below[:20] if len(other) == len(row)]
    return any(
        _WORD.fullmatch(cell) and cell not in MISSING_NUMBER and all(map(is_number, column))
        for cell, column in zip(row, zip(*alike, strict=True), strict=False)
    )


def _column_names(header: Cells, below: Sequence[Cells], width: int) -> Cells:
    header = [header[0].removeprefix("#").strip() or header[0], *header[1:]]
    if len(header) > width and not any(header[width:]):
        return header[:width]
    if len(header) == width - 1:
        rows = [row for row in below if len(row) == width]
        if not any(row[-1] for row in rows):
            return [*header, ""]
        # R and pandas can write an index that the header leaves out.
        index = [row[0] for row in rows]
        if len(set(index)) == len(index) and all(map(str.isdigit, index)):
            return ["", *header]
    return header
