"""A report's content, and its HTML. Jinja escapes all of it but the charts."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.metadata import version
from importlib.resources import files
from typing import Any

from jinja2 import Environment, StrictUndefined
from markupsafe import Markup

from reclick.display.pages.charts import Chart
from reclick.display.sheets import Bar, Sheet
from reclick.display.signals import signal_lines
from reclick.display.study_sheets import settings_sheet
from reclick.display.text import plain
from reclick.settings import flat


@dataclass(frozen=True)
class Tile:
    label: str
    value: str
    detail: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    charts: list[Chart] = field(default_factory=list)
    sheets: list[Sheet] = field(default_factory=list)
    is_prose: bool = False
    """Whether its tables hold words, not figures."""
    is_folded: bool = False


@dataclass(frozen=True)
class Page:
    kind: str
    name: str
    verdict: list[str]
    tiles: list[Tile]
    sections: list[Section]
    warnings: list[str]

    def html(self, inline: bool = False) -> str:
        """`inline` gives a part of another page, whose styles keep to itself."""
        jinja = Environment(
            autoescape=True,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            finalize=lambda value: value if isinstance(value, Markup) else plain(value).plain,
        )
        template, style = (
            files(__package__).joinpath(name).read_text(encoding="utf-8")
            for name in ("page.html", "page.css")
        )
        if inline:
            style = ".reclick {" + re.sub(r":root|\bbody\b", "&", style) + "}"
        return jinja.from_string(template).render(
            page=self,
            inline=inline,
            style=Markup(style),
            placed=_placed,
            version=version("reclick"),
        )


def data_section(description: Mapping[str, Any], when: str = "") -> Section:
    parts = [
        f"{part['rows']:,} {name}"
        + (
            ""
            if part["sampled_negatives"]
            else f" ({part['positives'] / part['rows']:.1%} positive)"
        )
        for name, part in description["parts"].items()
    ]
    how = "not split" if description["split"] == "none" else f"split {description['split']}"
    rows = [
        [c["name"], c["role"], "" if c["ids"] is None else f"{c['ids']:,}", c["reason"]]
        for c in description["columns"]
    ]
    text = f"{description['kind'].capitalize()}{when}, {how}: {', '.join(parts)}."
    signals = [" ".join(line.split()) for line in signal_lines(description)[1:]]
    notes = [*(f"Signals, {line}." for line in signals), *description["notes"]]
    sheet = Sheet(["column", "role", "IDs", "why"], rows, notes)
    return Section("Data", text, sheets=[sheet], is_prose=True)


def settings_section(settings: Mapping[str, Any], text: str = "") -> Section:
    stated = {key: value for key, value in flat(settings).items() if value not in (None, [])}
    sheets = [settings_sheet(dict(sorted(stated.items(), key=lambda item: "." in item[0])))]
    return Section("Settings", text, sheets=sheets, is_prose=True, is_folded=True)


def _placed(bars: list[Bar | None]) -> list[dict[str, Any] | None]:
    """The bars of a table on one scale, in per cent of their cell. Differences show their 0."""
    drawn = [bar for bar in bars if bar]
    has_zero = any(bar.verdict for bar in drawn)
    ends = [end for bar in drawn for end in (bar.low, bar.value, bar.high)] + [0.0] * has_zero
    if not ends:
        return []
    least, width = min(ends), max(ends) - min(ends)

    def at(value: float) -> float:
        return round(100 * (value - least) / width, 1) if width else 50.0

    zero = {"zero": at(0) if has_zero else None, "verdict": "", "value": None}
    return [
        zero
        if bar is None
        else zero
        | {"value": at(bar.value), "low": at(bar.low), "high": at(bar.high)}
        | {"verdict": bar.verdict or "level"}
        for bar in bars
    ]
