"""Passes and periods, as charts."""

from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import Any

from reclick.display.headline import has_catalogue
from reclick.display.pages.charts import COLOURS, Line, lines_chart
from reclick.display.pages.page import Section
from reclick.display.sheets import Sheet, title_of
from reclick.display.study_sheets import Study
from reclick.display.text import number
from reclick.metrics import CATALOGUE_METRICS

Pass = Mapping[str, Any]
Cell = Mapping[str, Any]

_MOST_PERIODS_LISTED = 12


def is_reset(result: Pass, schedule: str) -> bool:
    is_fresh = result["fresh"] or schedule.startswith("network-reset")
    return bool(is_fresh and result["epoch"] > 1)


def training_section(summary: Mapping[str, Any]) -> Section:
    passes, settings = summary["passes"], summary["settings"]
    passes = [result for result in passes if result["valid"]] if settings["refit"] else passes
    passes, metric = passes or summary["passes"], settings["metric"]
    kept = [n for n in summary["members"] if n <= len(passes)] or [summary["kept_pass"]]
    by_trial: dict[str, list[Pass]] = {}
    for result in passes:
        by_trial.setdefault(result["trial"] or "", []).append(result)
    has_trials = len(by_trial) > 1
    along = "epoch" if has_trials else "number"
    # With more trials than colours, those that were dropped soonest turn grey.
    coloured = sorted(
        by_trial,
        key=lambda t: (all(r["number"] not in kept for r in by_trial[t]), -len(by_trial[t])),
    )[: COLOURS - 2]

    def lines(height: Callable[[Pass], Any]) -> list[Line]:
        found = []
        for trial, results in by_trial.items():
            name, is_faint = (trial if trial in coloured else "other trials"), trial not in coloured
            for result in results:
                after = result["after"]
                ends = [passes[after - 1], result] if 0 < after <= len(passes) else []
                x, y = [end[along] for end in ends], [height(end) for end in ends]
                found.append(Line(name, x, y, is_faint=is_faint, has_dots=False))
            for result in results:
                x = [result[along]]
                resets, rings = (
                    x * is_reset(result, settings["schedule"]),
                    x * (result["number"] in kept),
                )
                found.append(Line(name, x, [height(result)], resets, rings, is_faint))
        return found

    heights: dict[str, Callable[[Pass], Any]] = {"Training loss": lambda r: r["train_loss"]}
    if valid := next((result["valid"] for result in passes if result["valid"]), None):
        # An update's calibration rows have no metrics of the catalogue.
        metric = metric if metric in valid else "auc"
        heights = {
            f"Validation {title_of(metric, valid)}": lambda r: (r["valid"] or {}).get(metric)
        } | heights
    x_label = "epoch" if has_trials else "pass"
    charts = [lines_chart(title, x_label, lines(height)) for title, height in heights.items()]
    text = "The passes of the newest run." if summary["periods"] else ""
    return Section("Training", text, charts)


def period_sections(periods: Sequence[Mapping[str, Any]], metric: str) -> list[Section]:
    if not periods:
        return []
    x, last = [each["period"] for each in periods], periods[-1]["metrics"]
    names = list(dict.fromkeys([metric if metric in last else "auc", "calibration"]))
    names = [*CATALOGUE_METRICS, "auc"] if has_catalogue(last) else names
    charts = [
        lines_chart(
            f"{title_of(name, last)} on each new period",
            "period",
            [Line("", x, [each["metrics"].get(name) for each in periods])],
            level=("right on average", 1) if name == "calibration" else None,
        )
        for name in names
    ]
    rows = [
        [
            f"{each['period']}: {each['name']}",
            f"{each['metrics']['rows']:,}",
            *(number(each["metrics"].get(name)) for name in names),
        ]
        for each in periods[-_MOST_PERIODS_LISTED:]
    ]
    text = "Each period was scored before it was trained on, as it would be in service."
    headers = ["period", "rows", *(title_of(name, last) for name in names)]
    return [Section("Periods", text, charts, [Sheet(headers, rows)])]


def recipe_line(study: Study, name: str, metric: str | None) -> Line:
    """Validation `metric`, or else the training loss."""
    cells = [cell for cell in study["cells"] if cell["name"] == name and cell["passes"]]
    by_pass = list(zip(*map(_main_line, cells), strict=False))
    heights = [
        [r["valid"].get(metric) if metric else r["train_loss"] for r in each] for each in by_pass
    ]
    schedule = cells[0].get("settings", {}).get("schedule", "")
    return Line(
        name,
        range(1, len(by_pass) + 1),
        [None if None in each else fmean(each) for each in heights],
        resets=[at for at, each in enumerate(by_pass, 1) if is_reset(each[0], schedule)],
    )


def _main_line(cell: Cell) -> list[Any]:
    """All the passes, or under `auto` those of the kept trial and those that it started from."""
    passes = [result for result in cell["passes"] if result["valid"]]
    if not (trial := passes[cell.get("kept_pass", 1) - 1]["trial"]):
        return list(passes)
    line = [result for result in passes if result["trial"] == trial][-1:]
    while line[0]["after"]:
        line.insert(0, passes[line[0]["after"] - 1])
    return line
