"""The reports on the three studies."""

import itertools
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

from reclick.display import study_sheets as sheets
from reclick.display.figures import as_text, duration, span
from reclick.display.sheets import Sheet
from reclick.display.study_sheets import Study
from reclick.display.text import number
from reclick.studies.reporting.charts import COLOURS, Chart, Line, lines_chart
from reclick.studies.reporting.page import Page, Section, Tile, data_section, settings_section
from reclick.studies.reporting.passes import is_reset
from reclick.training.stopping import merit

Cell = Mapping[str, Any]

_MOST_TRIALS_LISTED = 15
_LINES_A_CHART = 5


def study_page(study: Study, name: str) -> Page:
    kind, build = {
        "compare": ("comparison", _comparison),
        "diagnose": ("diagnosis", _diagnosis),
        "tune": ("tuning", _tuning),
    }[study["study"]]
    tiles, sections, shown = build(study)
    cells, data = study["cells"], study["data"]
    seconds = sum(cell.get("seconds", 0) for cell in cells)
    tiles.append(Tile("runs", str(len(cells)), f"{duration(seconds)} of training"))
    settings = next(c["settings"] for c in cells if c["name"] == shown and "settings" in c)
    text = " ".join([f"Those of “{shown}”.", *study["notes"]])
    sections += [data_section(data), settings_section(settings, text)]
    return Page(
        kind, name, study["verdict"], tiles, sections, data["warnings"] + sheets.failures(cells)
    )


def _comparison(study: Study) -> tuple[list[Tile], list[Section], str]:
    metric, ranking = study["metric"], study["ranking"]
    best, names = ranking[0], [entry["name"] for entry in ranking[:COLOURS]]
    tiles = [
        Tile(f"its {part} {metric}", number(best[part][metric]), span(best["intervals"][part]))
        for part in ("valid", "test")
        if best[part]
    ]
    charts = [
        lines_chart(title, "pass", [_by_pass(study, name, key) for name in names])
        for title, key in ((f"Validation {metric}", metric), ("Training loss", None))
    ]
    text = "Means over seeds, as far as all of them ran."
    text += f" These are the best {len(names)} recipes." * (len(ranking) > len(names))
    sections = [
        Section("Ranking", "Best on validation rows first.", sheets=[sheets.ranking_sheet(study)]),
        Section("Curves", text, charts),
        Section(
            "Each recipe alone",
            "These intervals can overlap where the paired gap above is clear.",
            sheets=[sheets.levels_sheet(study)],
        ),
    ]
    return tiles, sections, best["name"]


def _diagnosis(study: Study) -> tuple[list[Tile], list[Section], str]:
    metric, (direct, *controls) = study["metric"], study["controls"]
    values, best = direct["by_epoch"], direct["best_epoch"]
    tiles = [
        Tile(f"valid {metric}, one epoch", number(values[0]), "direct training"),
        Tile(f"after {len(values)} epochs", number(values[-1]), "direct training"),
    ]
    for top in study["remedies"][:1]:
        tiles.append(
            Tile("best remedy", number(top["by_epoch"][top["best_epoch"] - 1]), top["name"])
        )

    def beside_direct(title: str, names: Sequence[str]) -> list[Chart]:
        lines = [_by_pass(study, name, metric) for name in (direct["name"], *names)]
        return [lines_chart(f"Validation {metric}: {title}", "epoch", lines)] if names else []

    close = [cell for cell in study["cells"] if "within" in cell]
    loss = "logloss" if close[0]["within"][0]["logloss"] is not None else "rmse"
    of_network = [entry["name"] for entry in controls if "network" in entry["name"]]
    of_bank = [entry["name"] for entry in controls if entry["name"] not in of_network]
    remedies = [entry["name"] for entry in study["remedies"]]
    sections = [
        Section(
            "Within the epochs",
            "Memorised rows show as a sudden drop at the start of an epoch. After a reset, the new "
            "embeddings start from nothing.",
            [_within(close, name) for name in dict.fromkeys([metric, loss])],
        ),
        Section(
            "What helps",
            f"Each remedy's best epoch, against the best of direct training, epoch {best}.",
            beside_direct("the best remedies", remedies[:_LINES_A_CHART])
            + beside_direct("the others", remedies[_LINES_A_CHART:]),
            [sheets.remedies_sheet(study)],
        ),
        Section(
            "Where it overfits",
            "Each control resets or freezes one part. If the fall stays when a part is drawn "
            "afresh each epoch, the other part is what remembers.",
            beside_direct("the embeddings' controls", of_bank)
            + beside_direct("the network's controls", of_network),
            [sheets.controls_sheet(study)],
        ),
        Section(
            "How far the weights move",
            "Between the ends of successive epochs. A cosine distance of 0 is the same direction, "
            "and 1 is unrelated.",
            [
                _distances(close, part, kind)
                for kind, part in itertools.product(("cosine", "l2"), ("bank", "network"))
            ],
        ),
    ]
    if shares := study["shares"]:
        lines = [_by_pass(study, each["name"], metric) for each in shares]
        level = "one epoch on all the rows", shares[0]["target"]
        chart = lines_chart(f"Validation {metric} on fewer rows", "epoch", lines, level)
        text = "Can more epochs stand in for more data?"
        sections.append(Section("Fewer rows", text, [chart], [sheets.shares_sheet(study)]))
    return tiles, sections, direct["name"]


def _tuning(study: Study) -> tuple[list[Tile], list[Section], str]:
    metric, (untuned, *trials) = study["metric"], study["cells"]
    best = next(cell for cell in study["cells"] if cell["name"] == study["best"])
    tiles = [Tile(f"best valid {metric}", number(best["valid"][metric]), best["name"])]
    if gain := study["gain"]:
        tiles.append(
            Tile("against no tuning", f"{gain['value']:+.4f}", span(gain["interval"], True))
        )
    level = ("untuned", untuned["valid"][metric]) if untuned["valid"] else None
    scored = [(at, cell) for at, cell in enumerate(trials, 1) if cell["valid"]]
    points: list[Line] = []
    curves: list[Line] = []
    for at, cell in sorted(scored, key=lambda pair: -merit(metric, pair[1]["valid"][metric])):
        is_cut = "remark" in cell
        name = "stopped early" if is_cut else "finished"
        rings = [at] * (cell is best)
        points.append(Line(name, [at], [cell["valid"][metric]], kept=rings, is_faint=is_cut))
        curve = _by_pass(study, cell["name"], metric)
        is_shown = len(curves) < _LINES_A_CHART - 2
        curves.append(
            curve if is_shown else Line("others", curve.x, curve.y, is_faint=True, has_dots=False)
        )
    charts = [
        lines_chart(f"Validation {metric} of each trial", "trial", points, level),
        lines_chart(f"Validation {metric} by pass", "pass", curves, level),
    ]
    space = [
        [key, (" to " if "range" in each else ", ").join(map(as_text, *each.values()))]
        for key, each in study["space"].items()
    ]
    sections = [
        Section(
            "Trials",
            "",
            charts * bool(scored),
            [sheets.trials_sheet(study, _MOST_TRIALS_LISTED)],
            is_prose=True,
        ),
        Section(
            "Best settings",
            "They are in best.toml, for --config. All others stay at their defaults.",
            sheets=[sheets.settings_sheet(study["settings"]), Sheet(["searched", "over"], space)],
            is_prose=True,
        ),
    ]
    return tiles, sections, best["name"]


def _by_pass(study: Study, name: str, metric: str | None) -> Line:
    """Validation `metric`, or else the training loss."""
    cells = [cell for cell in study["cells"] if cell["name"] == name and cell["passes"]]
    by_pass = list(zip(*map(_main_line, cells), strict=False))
    heights = [
        [r["valid"][metric] if metric else r["train_loss"] for r in each] for each in by_pass
    ]
    schedule = cells[0].get("settings", {}).get("schedule", "")
    return Line(
        name,
        range(1, len(by_pass) + 1),
        [None if None in each else fmean(each) for each in heights],
        resets=[at for at, each in enumerate(by_pass, 1) if is_reset(each[0], schedule)],
    )


def _main_line(cell: Cell) -> list[Any]:
    """All the passes, or where `auto` tried several cures, those that led through the kept one."""
    passes = cell["passes"]
    if not (trial := passes[cell.get("kept_pass", 1) - 1]["trial"]):
        return list(passes)
    line = [result for result in passes if result["trial"] == trial][-1:]
    while line[0]["after"]:
        line.insert(0, passes[line[0]["after"] - 1])
    return line


def _within(cells: Sequence[Cell], metric: str) -> Chart:
    lines = []
    for cell in cells:
        x = [point["epoch"] for point in cell["within"]]
        starts = [result["number"] - 1 for result in cell["passes"] if is_reset(result, "")]
        resets = [min(at for at in x if at > start) for start in starts]
        lines.append(
            Line(cell["name"], x, [p[metric] for p in cell["within"]], resets, has_dots=False)
        )
    return lines_chart(f"Validation {metric}", "epochs trained", lines)


def _distances(cells: Sequence[Cell], part: str, kind: str) -> Chart:
    lines = [
        Line(
            c["name"], [d["epoch"] for d in c["distances"]], [d[part][kind] for d in c["distances"]]
        )
        for c in cells
    ]
    what = "Embeddings" if part == "bank" else "Network"
    return lines_chart(f"{what}: {'L2' if kind == 'l2' else kind} distance", "epoch", lines)
