"""Telling the quotes that enclose a CSV value from stray ones, such as that of `15" screen`.

CSV parsers merge all the rows between two stray quotes without a word, so the few lines that are
not strict CSV are rewritten before Polars gets them.
"""

import re
from dataclasses import replace

import numpy as np
import polars as pl

from reclick.data.parse.chunk import Chunk

QUOTED = r'"[^"]*(?:""[^"]*)*"'
UNCLOSED = -1
"""The number of fields of a record with a quote that never closes."""

_WIDEST = 400
"""A pattern that counts more fields than this is slow, and in the end too large to compile."""
_INSIDE = r'(?:[^"]++|"")*+'
_ESCAPED = r'(?:[^"\\]++|\\[\s\S])*+'


def as_records(lines: Chunk, separator: str, width: int = 0, reach: int = 0) -> tuple[Chunk, int]:
    """Records of strict CSV with their numbers of `fields`, and how many of `lines` they take.

    A quote that opens within `reach` characters of the end may close in later lines, so the
    records stop before it.
    """
    text, mark, used = lines.frame["text"], rf"\x{ord(separator):02x}", len(lines)
    value = rf'(?:{QUOTED}|[^"{mark}\n]*)'
    strict, counts = f"{value}(?:{mark}{value})*", np.full(used, width)
    # One pass shows that most lines are whole rows. Only the others have their fields counted.
    others = pl.int_range(used, eager=True)
    if 0 < width <= _WIDEST:
        others = (~text.str.contains(f"^{value}(?:{mark}{value}){{{width - 1}}}$")).arg_true()
    odd = others.filter(~text.gather(others).str.contains(f"^{strict}$"))
    starts, unclosed, rewritten = np.ones(used, bool), np.zeros(used, bool), {}
    whole = text.str.join("\n").item() + "\n" if len(odd) else ""
    offsets = (text.str.len_chars() + 1).cum_sum().shift(fill_value=0)[odd] if whole else odd
    gap = "" if separator == " " else " *"
    field = re.compile(rf'(?:({gap})"({_INSIDE})"({gap})|([^{mark}\n]*))[{mark}\n]')
    opening, sound = re.compile(f'{gap}"{_INSIDE}'), re.compile(f"{strict}(?=\n)")
    for row, start in zip(odd.to_list(), offsets.to_list(), strict=True):
        if not starts[row]:
            continue
        if (found := sound.match(whole, start)) and not _are_rows(found[0], separator, width):
            record = found[0]
        elif unescaped := _with_backslashes(whole, start, separator, width):
            record = unescaped
        else:
            fields = _fields(field, whole, start, len(whole))
            opened = [q for f in fields if f[4] and (q := opening.match(whole, f.start()))]
            if any(q.end() == len(whole) < q.start() + reach for q in opened):
                used = row
                break
            # In much TSV a quote is an ordinary character.
            unclosed[row] = separator != "\t" and any("\n" in q[0] for q in opened)
            # A doubled quote inside a value shows that the quotes around it are meant.
            may_be_stray = any("\n" in (f[2] or "") and '"' not in f[2] for f in fields)
            if may_be_stray and _are_rows(whole[start : fields[-1].end() - 1], separator, width):
                fields = _fields(field, whole, start, whole.index("\n", start) + 1)
            record = separator.join(map(_quoted, fields))
        rewritten[row] = record
        starts[row + 1 : row + 1 + record.count("\n")] = False
    starts[used:] = False
    if rewritten:
        text = text.clone().scatter(list(rewritten), list(rewritten.values()))
    outside = text.gather(others).str.replace_all('"[^"]*"', "")
    counts[others.to_numpy()] = outside.str.count_matches(separator, literal=True) + 1
    frame = text.to_frame().with_columns(fields=np.where(unclosed, UNCLOSED, counts))
    return replace(lines, frame=frame).filter(starts), used


def _with_backslashes(text: str, start: int, separator: str, width: int) -> str | None:
    """The record at `start` as strict CSV, if it is whole where backslashes escape quotes.

    MySQL and Spark write it so.
    """
    if '\\"' not in text[start : text.index("\n", start)]:
        return None
    mark = re.escape(separator)
    field = re.compile(rf'(?:"({_ESCAPED})"|([^"{mark}\n]*))({mark}|\n)')
    fields, at = list[str](), start
    while found := field.match(text, at):
        inside = found[1] and re.sub(r'\\(["\\])', r"\1", found[1]).replace('"', '""')
        fields.append(found[2] if found[1] is None else f'"{inside}"')
        at = found.end()
        if found[3] == "\n":
            return separator.join(fields) if width in (0, len(fields)) else None
    return None


def _are_rows(record: str, separator: str, width: int) -> bool:
    """Whether each line of `record` is a whole row, as the lines between two stray quotes are."""
    return all(line.count(separator) + 1 == width > 1 for line in record.split("\n"))


def _fields(field: re.Pattern[str], text: str, start: int, stop: int) -> list[re.Match[str]]:
    found = []
    for each in field.finditer(text, start, stop):
        found.append(each)
        if each[0].endswith("\n"):
            break
    return found


def _quoted(field: re.Match[str]) -> str:
    inside = field[1] + field[2] + field[3] if field[4] is None else field[4].replace('"', '""')
    return f'"{inside}"'
