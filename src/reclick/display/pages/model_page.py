"""The report on a model."""

from dataclasses import replace
from typing import Any, Protocol

from reclick.display.closing import after_choosing, parts_of
from reclick.display.explanation import importance_sheet
from reclick.display.figures import span
from reclick.display.headline import (
    NDCG,
    RECALL,
    baseline_warnings,
    baselines_sheet,
    catalogue_sheet,
    has_catalogue,
    scope,
)
from reclick.display.pages.charts import calibration_chart, curve_chart
from reclick.display.pages.page import Page, Section, Tile, data_section, settings_section
from reclick.display.pages.passes import period_sections, training_section
from reclick.display.sheets import metrics_sheet, outcomes_sheet, rivalry, slices_sheet, title_of
from reclick.display.text import number
from reclick.metrics import Metrics
from reclick.training.summary import Summary

_ROWS = {"valid": "validation rows", "test": "test rows", "given": "given rows"}
_IN_A_NOTEBOOK = ("Beside the simple rules", "Training", "Periods", "What it relies on", "Data")


class Model(Protocol):
    """What a page reads of a `reclick.Model`."""

    summary: dict[str, Any]

    @property
    def periods(self) -> list[dict[str, Any]]: ...

    @property
    def score_kind(self) -> str: ...

    @property
    def score_note(self) -> str: ...


def notebook_page(model: Model) -> Page:
    """The report, with its longer sections folded."""
    page = model_page(model, "", None, "")
    sections = [replace(e, is_folded=e.title not in _IN_A_NOTEBOOK) for e in page.sections]
    return replace(page, kind="model", sections=sorted(sections, key=lambda each: each.is_folded))


def model_page(model: Model, name: str, measured: Metrics | None, rival: str) -> Page:
    summary = Summary(**model.summary)
    metric = summary.settings["metric"]
    parts = {
        part: each | summary.evidence.get(part, {}) for part, each in parts_of(summary).items()
    }
    parts = parts if measured is None else {"given": measured}
    verdict = [
        *_training_words(model, summary),
        *after_choosing(summary),
        *[model.score_note] * bool(model.score_note),
    ]
    tiles, sections = [], [training_section(model.summary), *period_sections(model.periods, metric)]
    warnings = [*summary.data["warnings"], *summary.drops]
    if parts:
        part, metrics = list(parts.items())[-1]
        rows = _ROWS[part]
        if (
            model.periods
            and metrics["rows"] == model.periods[-1]["metrics"]["rows"]
            and part == "valid"
        ):
            rows = "rows of the newest period, before it was trained on them"
        verdict = [*_quality(metrics, rows), *verdict, *_weak_slices(metrics)]
        if "difference" in metrics:
            verdict.insert(0, rivalry(metrics, metric, name or "This model", rival))
        tiles = _tiles(metrics, metric, part)
        warnings = [*baseline_warnings(metrics, metric), *warnings]
        if rules := baselines_sheet(metrics, metric):
            sections.insert(
                0, Section("Beside the simple rules", f"On the {rows}.", sheets=[rules])
            )
        found = [outcomes_sheet(metrics, metric), catalogue_sheet(parts), metrics_sheet(parts)]
        sheets = list(filter(None, found))
        sections += [
            Section("Metrics", sheets=sheets),
            *_reliance(metrics, rows),
            *_closer_look(metrics, metric, rows, model),
        ]
    else:
        verdict.insert(0, "No rows were held out, so nothing shows how good this model is.")
    if not any("curves" in metrics for metrics in parts.values()):
        verdict.append("For plots and slices, give labelled rows: reclick report MODEL DATA.")
    when = " at the first training" if model.periods else ""
    sections += [data_section(summary.data, when), settings_section(summary.settings)]
    return Page("model report", name, verdict, tiles, sections, warnings)


def _reliance(metrics: Metrics, rows: str) -> list[Section]:
    if "explained" not in metrics:
        return []
    sheet = importance_sheet(metrics["explained"])
    return [Section("What it relies on", f"On the {rows}.", sheets=[sheet])]


def _quality(metrics: Metrics, rows: str) -> list[str]:
    is_real, auc = metrics["mae"] is not None, metrics["auc"]
    ends, on = metrics.get("intervals", {}).get("auc"), f"{metrics['rows']:,} {rows}"
    if has_catalogue(metrics):
        words = [
            f"Over the whole catalogue, this model's lists have an NDCG@20 of {metrics[NDCG]:.4f} "
            f"and a recall@20 of {metrics[RECALL]:.4f}.",
            f"Those are for {scope(metrics)}, as of the start of the {rows}.",
        ]
    elif is_real and metrics["gini"] is not None:
        words = [f"On {on}, this model orders the values with a Gini of {metrics['gini']:.3f}."]
        words.append(
            f"That is 1 at best and 0 by chance. It is off by {metrics['mae']:.4g} on average."
        )
    elif auc is None:
        words = [f"The {on} cannot show how well this model ranks: {metrics['undefined']['auc']}."]
    elif ends and ends[0] <= 0.5:
        words = [f"On {on}, this model is not clearly better than chance: auc {auc:.4f}."]
    else:
        negative = "a sampled negative" if metrics.get("sampled_negatives") else "a negative"
        words = [f"On {on}, this model puts a positive above {negative} {auc:.1%} of the time."]
    return words


def _training_words(model: Model, summary: Summary) -> list[str]:
    passes, kept, settings = summary.passes, summary.kept_pass, summary.settings
    metric, members = settings["metric"], len(summary.members)
    words = f"It is {settings['network']['name']}, trained with {summary.loss}"
    if model.periods:
        return [f"{words} on {model.periods[-1]['period']} periods, one after another."]
    words += f" and the schedule {settings['schedule']}. "
    if summary.choice:
        return [words + summary.choice.reason]
    if members > 1:
        words += f"It is an ensemble from {len(passes)} passes"
    else:
        words += f"It is pass {kept} of {len(passes)}"
    first, now = ((each or {}).get(metric) for each in (passes[0].valid, summary.valid))
    if first is not None and now is not None and (kept > 1 or members > 1):
        words += f", with validation {metric} {now - first:+.4f} against the first"
    return [f"{words}."]


def _weak_slices(metrics: Metrics) -> list[str]:
    """The slices of new IDs whose interval of the AUC lies wholly below that of all rows."""
    whole = metrics.get("intervals", {}).get("auc")
    weak = [
        (each["auc"], slicing["column"], each["rows"])
        for slicing in metrics.get("slices", [])
        for each in slicing["slices"]
        if slicing["by"] == "frequency" and each["name"].startswith("new")
        if whole and (ends := each["intervals"].get("auc")) and ends[1] < whole[0]
    ]
    name = title_of("auc", metrics)
    return [
        f"It is weaker where the {column} is new: {name} {auc:.4f} on {rows:,} rows."
        for auc, column, rows in sorted(weak)
    ]


def _tiles(metrics: Metrics, metric: str, part: str) -> list[Tile]:
    wanted = dict.fromkeys(
        [
            NDCG,
            RECALL,
            metric,
            "auc",
            "gini",
            "rmse",
            "request_auc",
            "user_auc",
            "logloss",
            "calibration",
        ]
    )
    return [
        Tile(
            f"{part} " * (part != "given") + title_of(name, metrics),
            number(metrics[name]),
            span(ends) if (ends := metrics.get("intervals", {}).get(name)) else "",
        )
        for name in wanted
        if metrics.get(name) is not None
    ][: 3 if has_catalogue(metrics) else 4]


def _closer_look(metrics: Metrics, metric: str, rows: str, model: Model) -> list[Section]:
    if "curves" not in metrics:
        return []
    curves, is_real, charts = metrics["curves"], model.score_kind == "value", []
    text = f"On the {rows}."
    if (plotted := metrics.get("rows_plotted", metrics["rows"])) < metrics["rows"]:
        text = f"On a random share of the {metrics['resampled']}: {plotted:,} of the {rows}."
    text += " Each event is set against sampled negatives." * ("sampled_negatives" in metrics)
    if curves["gain"]:
        labels = "share of rows, highest score first", "share of all value"
        charts.append(curve_chart("Gain", curves["gain"], labels))
    if curves["roc"]:
        labels = "share of negatives above a threshold", "share of positives"
        charts.append(curve_chart("ROC" + " for a value above 0" * is_real, curves["roc"], labels))
    if curves["calibration"]:
        charts.append(calibration_chart(curves["calibration"], "value" if is_real else "rate"))
    caveat = " The scores are only a ranking, so calibration says nothing of real click rates."
    sections = [
        Section("Ranking and calibration", text + caveat * (model.score_kind == "ranking"), charts)
    ]
    if sheets := [slices_sheet(slicing, metric, metrics) for slicing in metrics["slices"]]:
        meaning = " Calibration is predicted over observed, so 1 is right."
        sections.append(Section("Slices", text + meaning, sheets=sheets))
    return sections
