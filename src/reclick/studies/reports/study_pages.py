"""The reports on the three studies."""

from reclick.display import study_sheets as sheets
from reclick.display.figures import as_text, span
from reclick.display.pages.charts import COLOURS, Line, lines_chart
from reclick.display.pages.page import Page, Section, Tile, data_section, settings_section
from reclick.display.pages.passes import recipe_line
from reclick.display.sheets import Sheet
from reclick.display.study_sheets import Study
from reclick.display.text import number
from reclick.studies.reports.diagnosis_page import diagnosis_content
from reclick.training.results import objective

_MOST_TRIALS_LISTED = 15
_TRIALS_COLOURED = 3


def study_page(study: Study, name: str) -> Page:
    kind, build = {
        "compare": ("comparison", _comparison),
        "diagnose": ("diagnosis", diagnosis_content),
        "tune": ("tuning", _tuning),
    }[study["study"]]
    tiles, sections, shown = build(study)
    cells, data = study["cells"], study["data"]
    passes = sum(len(cell["passes"]) for cell in cells)
    tiles.append(Tile("runs", str(len(cells)), f"{passes} passes in all"))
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
        lines_chart(title, "pass", [recipe_line(study, name, key) for name in names])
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
    for at, cell in sorted(scored, key=lambda pair: -objective(metric, pair[1]["valid"][metric])):
        is_cut = "remark" in cell
        name = "stopped early" if is_cut else "finished"
        rings = [at] * (cell is best)
        points.append(Line(name, [at], [cell["valid"][metric]], kept=rings, is_faint=is_cut))
        curve = recipe_line(study, cell["name"], metric)
        is_shown = len(curves) < _TRIALS_COLOURED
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
