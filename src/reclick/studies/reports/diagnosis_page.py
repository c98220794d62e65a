"""The report on a diagnosis."""

import itertools
from collections.abc import Sequence

from reclick.display import study_sheets as sheets
from reclick.display.pages.charts import Chart, Line, lines_chart
from reclick.display.pages.page import Section, Tile
from reclick.display.pages.passes import Cell, is_reset, recipe_line
from reclick.display.study_sheets import Study
from reclick.display.text import number

_LINES_A_CHART = 5


def diagnosis_content(study: Study) -> tuple[list[Tile], list[Section], str]:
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
        lines = [recipe_line(study, name, metric) for name in (direct["name"], *names)]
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
        lines = [recipe_line(study, each["name"], metric) for each in shares]
        level = "one epoch on all the rows", shares[0]["target"]
        chart = lines_chart(f"Validation {metric} on fewer rows", "epoch", lines, level)
        text = "Can more epochs stand in for more data?"
        sections.append(Section("Fewer rows", text, [chart], [sheets.shares_sheet(study)]))
    return tiles, sections, direct["name"]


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
