"""Tables of evidence as plain text cells, for the terminal and the report alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich.console import Console

from reclick.display.figures import difference_cells, span, with_interval
from reclick.display.text import grid, number, plain, say, show
from reclick.metrics import CATALOGUE_METRICS, METRICS, NO_REQUESTS, OTHER_LABELS, Metrics
from reclick.metrics.bootstrap import FEWEST_UNITS

INTERVAL = "95% interval"
_STYLES = {"better": "green", "worse": "red", "within noise": "dim"}
_TOP_TEN = ("hit@10", "precision@10")
_SAMPLED = "set each event against random items, which is far easier than ranking the catalogue."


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
    """The metrics of the scored rows. One that is undefined is left out, with the reason."""
    last, names = list(parts.values())[-1], []
    left_out: dict[str, list[str]] = {}
    for name in (*(each for each in CATALOGUE_METRICS if each in last["undefined"]), *METRICS):
        if all(reasons := [_why_not_shown(name, metrics) for metrics in parts.values()]):
            left_out.setdefault(str(reasons[0]), []).append(name)
        else:
            names.append(name)
    for reason in (OTHER_LABELS, NO_REQUESTS):
        left_out.pop(reason, None)
    notes = [f"Not shown: {', '.join(names)}, because {why}." for why, names in left_out.items()]
    if last["users"] and last["one_class_users"]:
        notes.append(
            f"Per-user metrics cover {last['users']:,} users; "
            f"{last['one_class_users']:,} with one class are skipped."
        )
    if unit := last.get("resampled"):
        notes.append(f"Intervals resample {unit}, and need {FEWEST_UNITS} of each class.")
    sampled = [name for name, each in parts.items() if each.get("sampled_negatives")]
    if sampled:
        whose = "These figures" if len(sampled) == len(parts) else f"The {sampled[0]} figures"
        notes.insert(0, f"{whose} {_SAMPLED}")
    title = "against sampled negatives" if len(sampled) == len(parts) else "metric"
    return sheet_of(title, names, parts, notes)


def outcomes_sheet(metrics: Metrics, metric: str, part: str = "") -> Sheet | None:
    """A row for each of several outcomes."""
    if not (outcomes := metrics.get("outcomes")):
        return None
    wanted = [metric, "auc", "logloss", "gini", "rmse", "calibration"]
    names = [
        n for n in dict.fromkeys(wanted) if any(e.get(n) is not None for e in outcomes.values())
    ]
    rows, bars = [], []
    for outcome, own in outcomes.items():
        first, *rest = (number(own.get(name)) for name in names or ["auc"])
        ends = own.get("intervals", {}).get(next(iter(names), "auc"))
        rows.append([outcome, first, span(ends), *rest])
        bars.append(Bar.of(own.get(next(iter(names), "auc")), ends))
    first, *rest = (title_of(name, metrics) for name in names or ["auc"])
    note = f"The other figures are those of {next(iter(outcomes))}."
    return Sheet([f"outcome{f', {part}' * bool(part)}", first, INTERVAL, *rest], rows, [note], bars)


def sheet_of(
    title: str, names: Sequence[str], parts: Mapping[str, Metrics], notes: list[str]
) -> Sheet:
    """Each part's values, with its `difference` from a rival or its `intervals` if it has those."""
    last = list(parts.values())[-1]
    if any(name in last.get("difference", ()) for name in names):
        rows = [
            [name, number(last[name]), number(last["against"][name]), *difference_cells(gap)]
            for name in names
            for gap in [last["difference"].get(name)]
        ]
        return Sheet([title, "this", "other", "difference", INTERVAL, ""], rows, notes)
    columns = [[title, *names]]
    for part, metrics in parts.items():
        columns.append([part, *(number(metrics[name]) for name in names)])
        if any(name in metrics.get("intervals", ()) for name in names):
            columns.append([INTERVAL, *(span(metrics["intervals"].get(name)) for name in names)])
    headers, *rows = map(list, zip(*columns, strict=True))
    return Sheet(headers, rows, notes)


def title_of(metric: str, metrics: Metrics | None) -> str:
    """A metric's name, which says so if it was measured against sampled negatives."""
    is_sampled = (metrics or {}).get("sampled_negatives") and metric not in CATALOGUE_METRICS
    return f"sampled {metric}" if is_sampled else metric


def slices_sheet(slicing: Mapping[str, Any], metric: str, whole: Metrics) -> Sheet:
    slices, real = slicing["slices"], whole["mae"] is not None
    metric = _slice_metric(slices, metric, real)
    title = title_of(metric, whole)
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
    alone = ["mean" if real else "positive", title, INTERVAL, "calibration"]
    headers = [title, "difference", INTERVAL, ""] if is_paired else alone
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
    """The verdict on two models, by the whole catalogue or else by `metric`, if that is defined."""
    differences = metrics["difference"]
    if not differences:
        return f"No metric is defined on these rows, so {ours} and {theirs} cannot be compared."
    metric = next(n for n in (CATALOGUE_METRICS[0], metric, *differences) if n in differences)
    verdict = {
        "better": f"{ours} is better than {theirs}",
        "worse": f"{ours} is worse than {theirs}",
        "within noise": f"{ours} cannot be told apart from {theirs}",
        "unknown": f"These rows are too few to tell {ours} from {theirs}",
    }[differences[metric]["verdict"]]
    return f"{verdict}: {title_of(metric, metrics)} {with_interval(differences[metric])}."


def _why_not_shown(name: str, metrics: Metrics) -> str | None:
    # Models of earlier releases were measured without the requests.
    if name == "request_auc" and name not in metrics:
        return NO_REQUESTS
    if name in metrics["undefined"]:
        return str(metrics["undefined"][name])
    if name in _TOP_TEN and metrics["longest_list"] <= 10:
        return "no list is longer than 10 rows"
    return None
