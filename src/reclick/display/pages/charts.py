"""Charts as inline SVG. Names go in the page's own legends, so Matplotlib never parses them."""

import io
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

COLOURS = 8
# Stand-ins, which become the page's CSS variables, so that charts follow a dark theme too.
_NAMES = [*(f"c{n}" for n in range(COLOURS)), "faint", "soft", "line", "ink", "card"]
_PAINT = {name: f"#0101{at + 1:02x}" for at, name in enumerate(_NAMES)}
_STYLE = {
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": _PAINT["line"],
    "lines.markersize": 3.5,
    "lines.linewidth": 1.6,
    **dict.fromkeys(("xtick.major.size", "ytick.major.size", "axes.linewidth"), 0),
    **dict.fromkeys(("xtick.color", "ytick.color", "axes.labelcolor"), _PAINT["soft"]),
}


@dataclass(frozen=True)
class Chart:
    title: str
    svg: Markup
    legend: list[tuple[str, str]]
    """The class of each mark, and its meaning."""


@dataclass(frozen=True)
class Line:
    name: str
    x: Sequence[float]
    y: Sequence[Any]
    resets: Sequence[float] = ()
    """The x of the points that follow a reset."""
    kept: Sequence[float] = ()
    is_faint: bool = False
    has_dots: bool = True


def lines_chart(
    title: str,
    x_label: str,
    lines: Sequence[Line],
    level: tuple[str, float] | None = None,
) -> Chart:
    """Lines with one name share a colour. `level` names a height to compare them with."""
    colours = (f"c{n % COLOURS}" for n in itertools.count())
    marks: dict[str, str] = {}
    for line in lines:
        if line.name not in marks:
            marks[line.name] = "faint" if line.is_faint else next(colours)

    def draw(axes: Axes) -> None:
        if level:
            axes.axhline(level[1], color=_PAINT["faint"], linestyle="--", linewidth=1.2)
        for line in sorted(lines, key=lambda line: not line.is_faint):
            colour, heights = _PAINT[marks[line.name]], dict(zip(line.x, line.y, strict=True))
            axes.plot(line.x, line.y, "o-" if line.has_dots else "-", color=colour)
            rings: list[tuple[Sequence[float], str, dict[str, Any]]] = [
                (line.resets, "D", {"ms": 4.5, "mec": colour, "mfc": _PAINT["card"]}),
                (line.kept, "o", {"ms": 11, "mec": _PAINT["ink"], "mfc": "none"}),
            ]
            for places, shape, style in rings:
                axes.plot(places, [heights[x] for x in places], shape, mew=1.2, **style)
        axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
        axes.set_xlabel(x_label)

    legend = [(mark, name) for name, mark in marks.items() if name]
    legend += [("reset", "after a reset")] * any(line.resets for line in lines)
    legend += [("kept", "kept")] * any(line.kept for line in lines)
    return Chart(title, _svg(title, draw), legend + ([("level", level[0])] if level else []))


def curve_chart(title: str, curve: Mapping[str, list[float]], labels: tuple[str, str]) -> Chart:
    def draw(axes: Axes) -> None:
        axes.fill_between(curve["x"], curve["x"], curve["y"], color=_PAINT["c0"], alpha=0.1, lw=0)
        axes.plot(curve["x"], curve["y"], color=_PAINT["c0"])
        _diagonal(axes, 0, 1, labels)

    return Chart(title, _svg(title, draw), [("c0", "this model"), ("level", "chance")])


def calibration_chart(bins: Sequence[Mapping[str, Any]], what: str) -> Chart:
    def draw(axes: Axes) -> None:
        x, y = ([each[key] for each in bins] for key in ("predicted", "observed"))
        low, high = zip(*(each["interval"] or [each["observed"]] * 2 for each in bins), strict=True)
        axes.vlines(x, low, high, color=_PAINT["c0"], alpha=0.35, linewidth=3)
        axes.plot(x, y, "o-", color=_PAINT["c0"], linewidth=1)
        _diagonal(axes, min(0, *x), max(*x, *y), (f"predicted {what}", f"observed {what}"))

    legend = [("c0", "tenths of the rows, with 95% intervals"), ("level", "perfect")]
    return Chart("Calibration", _svg("Calibration", draw), legend)


def _diagonal(axes: Axes, low: float, high: float, labels: tuple[str, str]) -> None:
    axes.plot([low, high], [low, high], "--", color=_PAINT["faint"], linewidth=1.2, zorder=1)
    axes.set(xlabel=labels[0], ylabel=labels[1])


def _svg(salt: str, draw: Callable[[Axes], None]) -> Markup:
    with matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": salt}]):
        figure, text = Figure(figsize=(4.7, 2.7), layout="constrained"), io.StringIO()
        axes = figure.subplots()
        axes.yaxis.set_major_locator(MaxNLocator(7, steps=[1, 2, 5, 10]))
        axes.margins(0.04, 0.08)
        draw(axes)
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    svg = text.getvalue()
    svg = re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])
    for name, paint in _PAINT.items():
        svg = svg.replace(paint, f"var(--{name})")
    return Markup(re.sub(r"\s+", " ", svg))
