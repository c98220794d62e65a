"""Tables of evidence as plain text cells, for the terminal and the report alike."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console

from reclick.display.figures import difference_cells, span, with_interval
from reclick.display.text import grid, number, plain, say, show
from reclick.metrics import METRICS, OTHER_LABELS, Metrics
from reclick.metrics.bootstrap import FEWEST_UNITS

INTERVAL = "95% interval"
_STYLES = {"better": "green", "worse": "red", "within noise": "dim"}
_TOP_TEN = ("hit@10", "precision@10")


@dataclass(frozen=True)
class Bar:
    """A value and its interval, for a report to draw. A difference has a `verdict`."""

    value: float
    low: float
    high: float
    verdict: str | None = None

    @classmethod
    def of(
        cls, value: float | None, ends: Sequence[float] | None, verdict: str | None = None
    ) -> "Bar | None":
        """None without an interval, since a bare dot would look exact."""
        return None if value is None or ends is None else cls(value, ends[0], ends[1], verdict)


def difference_bar(difference: Mapping[str, Any] | None) -> Bar | None:
    if difference is None:
        return None
    return Bar.of(difference["value"], difference["interval"], difference["verdict"])


@dataclass(frozen=True)
class Sheet:
    """The first column has names, and one without a header has verdicts. The rest are figures."""

    headers: list[str]
    rows: list[list[str]]
    notes: list[str] = field(default_factory=list)
    bars: list[Bar | None] = field(default_factory=list)
    """One for each row, or none."""

    def show(self, console: Console) -> None:
        figures = tuple(at for at, header in enumerate(self.headers) if at and header)
        table = grid(*self.headers, numeric=figures)
        for name, *cells in self.rows:
            table.add_row(plain(name), *(plain(cell, _STYLES.get(cell, "")) for cell in cells))
        show(console, table)
        for note in self.notes:
            say(console, note, "dim")


def metrics_sheet(parts: Mapping[str, Metrics]) -> Sheet:
    """Each part's values, and its `intervals` or its `difference` from a rival if it has those."""
    last, rows = list(parts.values())[-1], []
    left_out: dict[str, list[str]] = {}
    for name in METRICS:
        if all(reasons := [_why_not_shown(name, metrics) for metrics in parts.values()]):
            left_out.setdefault(str(reasons[0]), []).append(name)
        else:
            rows.append([name, *(cell for m in parts.values() for cell in _cells(m, name))])
    left_out.pop(OTHER_LABELS, None)
    notes = [f"Not shown: {', '.join(names)}, because {why}." for why, names in left_out.items()]
    if last["users"] and last["one_class_users"]:
        notes.append(
            f"Per-user metrics cover {last['users']:,} users; "
            f"{last['one_class_users']:,} with one class are skipped."
        )
    if unit := last.get("resampled"):
        notes.append(f"Intervals resample {unit}, and need {FEWEST_UNITS} of each class.")
    if "difference" in last:
        return Sheet(["metric", "this", "other", "difference", INTERVAL, ""], rows, notes)
    headers = [[name, INTERVAL] if "intervals" in m else [name] for name, m in parts.items()]
    return Sheet(["metric", *itertools.chain(*headers)], rows, notes)


def _cells(metrics: Metrics, name: str) -> list[str]:
    cells = [number(metrics[name])]
    if "difference" in metrics:
        gap = difference_cells(metrics["difference"].get(name))
        return [*cells, number(metrics["against"][name]), *gap]
    return [*cells, span(metrics["intervals"].get(name))] if "intervals" in metrics else cells


def slices_sheet(slicing: Mapping[str, Any], metric: str, real: bool) -> Sheet:
    slices = slicing["slices"]
    metric = _slice_metric(slices, metric, real)
    is_paired, rows = "difference" in slices[0], []
    for each in slices:
        label = f"{each['mean_label']:.4g}" if real else f"{each['mean_label']:.1%}"
        if is_paired:
            rest = difference_cells(each["difference"].get(metric))
        else:
            rest = [label, span(each["intervals"].get(metric)), number(each.get("calibration"))]
        value = number(each.get(metric))
        cells = [value, *rest] if is_paired else [rest[0], value, *rest[1:]]
        rows.append([each["name"], f"{each['rows']:,}", *cells])
    alone = ["mean" if real else "positive", metric, INTERVAL, "calibration"]
    headers = [metric, "difference", INTERVAL, ""] if is_paired else alone
    bars = [
        difference_bar(each["difference"].get(metric))
        if is_paired
        else Bar.of(each.get(metric), each["intervals"].get(metric))
        for each in slices
    ]
    return Sheet([_title(slicing), "rows", *headers], rows, bars=bars)


def _slice_metric(slices: Sequence[Mapping[str, Any]], wanted: str, real: bool) -> str:
    usual = "gini" if real else "auc"
    is_measured = wanted != "calibration" and any(wanted in each for each in slices)
    return wanted if is_measured else usual


def _title(slicing: Mapping[str, Any]) -> str:
    suffix = {"frequency": ": times in training", "length": ": length"}.get(slicing["by"], "")
    return f"{slicing['column']}{suffix}"


def rivalry(metrics: Metrics, metric: str, ours: str, theirs: str) -> str:
    """The verdict on two models, by `metric` if it is defined."""
    differences = metrics["difference"]
    if not differences:
        return f"No metric is defined on these rows, so {ours} and {theirs} cannot be compared."
    metric = metric if metric in differences else next(iter(differences))
    verdict = {
        "better": f"{ours} is better than {theirs}",
        "worse": f"{ours} is worse than {theirs}",
        "within noise": f"{ours} cannot be told apart from {theirs}",
        "unknown": f"These rows are too few to tell {ours} from {theirs}",
    }[differences[metric]["verdict"]]
    return f"{verdict}: {metric} {with_interval(differences[metric])}."


def _why_not_shown(name: str, metrics: Metrics) -> str | None:
    if name in metrics["undefined"]:
        return str(metrics["undefined"][name])
    if name in _TOP_TEN and metrics["longest_list"] <= 10:
        return "no list is longer than 10 rows"
    return None
