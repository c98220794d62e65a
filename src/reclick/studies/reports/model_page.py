"""The report on a model."""

from reclick.api import Model
from reclick.display.closing import ensemble_and_refit
from reclick.display.figures import span
from reclick.display.sheets import metrics_sheet, rivalry, slices_sheet
from reclick.display.text import number
from reclick.metrics import Metrics
from reclick.studies.reports.charts import calibration_chart, curve_chart
from reclick.studies.reports.page import Page, Section, Tile, data_section, settings_section
from reclick.studies.reports.passes import period_sections, training_section
from reclick.training.summary import Summary

_ROWS = {"valid": "validation rows", "test": "test rows", "given": "given rows"}


def model_page(model: Model, name: str, measured: Metrics | None, rival: str) -> Page:
    summary = Summary(**model.summary)
    metric = summary.settings["metric"]
    parts = {part: each | summary.evidence.get(part, {}) for part, each in summary.held_out.items()}
    parts = parts if measured is None else {"given": measured}
    verdict = [
        *_training_words(model, summary),
        *ensemble_and_refit(summary),
        *[model.score_note] * bool(model.score_note),
    ]
    tiles, sections = [], [training_section(model.summary), *period_sections(model.periods, metric)]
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
        sheet = metrics_sheet(parts)
        sections += [
            Section("Metrics", sheets=[sheet]),
            *_closer_look(metrics, metric, rows, model),
        ]
    else:
        verdict.insert(0, "No rows were held out, so nothing shows how good this model is.")
    if not any("curves" in metrics for metrics in parts.values()):
        verdict.append("For plots and slices, give labelled rows: reclick report MODEL DATA.")
    when = " at the first training" if model.periods else ""
    sections += [data_section(summary.data, when), settings_section(summary.settings)]
    warnings = [*summary.data["warnings"], *summary.drops]
    return Page("model report", name, verdict, tiles, sections, warnings)


def _quality(metrics: Metrics, rows: str) -> list[str]:
    is_real, auc = metrics["mae"] is not None, metrics["auc"]
    ends, on = metrics.get("intervals", {}).get("auc"), f"{metrics['rows']:,} {rows}"
    if is_real and metrics["gini"] is not None:
        words = [f"On {on}, this model orders the values with a Gini of {metrics['gini']:.3f}."]
        words.append(
            f"That is 1 at best and 0 by chance. It is off by {metrics['mae']:.4g} on average."
        )
    elif auc is None:
        words = [f"The {on} cannot show how well this model ranks: {metrics['undefined']['auc']}."]
    elif ends and ends[0] <= 0.5:
        words = [f"On {on}, this model is not clearly better than chance: auc {auc:.4f}."]
    else:
        words = [f"On {on}, this model puts a positive above a negative {auc:.1%} of the time."]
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
    return [
        f"It is weaker where the {column} is new: auc {auc:.4f} on {rows:,} rows."
        for auc, column, rows in sorted(weak)
    ]


def _tiles(metrics: Metrics, metric: str, part: str) -> list[Tile]:
    wanted = dict.fromkeys([metric, "auc", "gini", "rmse", "user_auc", "logloss", "calibration"])
    return [
        Tile(
            name if part == "given" else f"{part} {name}",
            number(metrics[name]),
            span(ends) if (ends := metrics.get("intervals", {}).get(name)) else "",
        )
        for name in wanted
        if metrics[name] is not None
    ][:4]


def _closer_look(metrics: Metrics, metric: str, rows: str, model: Model) -> list[Section]:
    if "curves" not in metrics:
        return []
    curves, is_real, charts = metrics["curves"], model.score_kind == "value", []
    text = f"On the {rows}."
    if (plotted := metrics.get("rows_plotted", metrics["rows"])) < metrics["rows"]:
        text = f"On a random share of the {metrics['resampled']}: {plotted:,} of the {rows}."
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
    if sheets := [slices_sheet(slicing, metric, is_real) for slicing in metrics["slices"]]:
        meaning = " Calibration is predicted over observed, so 1 is right."
        sections.append(Section("Slices", text + meaning, sheets=sheets))
    return sections
