"""The tables of the studies."""

from collections.abc import Mapping, Sequence
from typing import Any

from reclick.display.figures import as_text, difference_cells, duration, span
from reclick.display.sheets import INTERVAL, Bar, Sheet, difference_bar
from reclick.display.text import number
from reclick.training.results import objective

Study = Mapping[str, Any]


def ranking_sheet(study: Study) -> Sheet:
    ranking, metric = study["ranking"], study["metric"]
    parts = ["valid", "test"] if all(entry["test"] for entry in ranking) else ["valid"]
    judged, has_seeds = parts[-1], any(len(entry["seeds"]) > 1 for entry in ranking)
    rows = [
        [
            entry["name"],
            *(number(entry[part][metric]) for part in parts),
            *[number(entry["spread"][judged])] * has_seeds,
            *difference_cells(entry["difference"][judged]),
        ]
        for entry in ranking
    ]
    headers = [*(f"{part} {metric}" for part in parts), *["sd"] * has_seeds, f"{judged} gap"]
    note = f"Gaps are against “{study['baseline']}”, paired by resampling {study['unit']}"
    note += (
        " and seeds. Figures are means over seeds, and sd is their spread." if has_seeds else "."
    )
    bars = [difference_bar(entry["difference"][judged]) for entry in ranking]
    return Sheet(["recipe", *headers, INTERVAL, ""], rows, [note], bars)


def levels_sheet(study: Study) -> Sheet:
    metric, rows, bars = study["metric"], [], []
    parts = ["valid", "test"] if all(entry["test"] for entry in study["ranking"]) else ["valid"]
    for entry in study["ranking"]:
        pairs = [(number(entry[part][metric]), span(entry["intervals"][part])) for part in parts]
        cost = [f"{entry['kept_pass']:.3g}", duration(entry["seconds"])]
        rows.append([entry["name"], *(cell for pair in pairs for cell in pair), *cost])
        bars.append(Bar.of(entry[parts[-1]][metric], entry["intervals"][parts[-1]]))
    headers = [header for part in parts for header in (f"{part} {metric}", INTERVAL)]
    return Sheet(["recipe", *headers, "kept pass", "time"], rows, bars=bars)


def controls_sheet(study: Study) -> Sheet:
    direct = study["controls"][0]
    last = len(direct["by_epoch"])
    start = min(direct["best_epoch"], last - 1)
    rows = [
        [
            e["name"],
            *(number(e["by_epoch"][n - 1]) for n in (start, last)),
            *difference_cells(e["fall"]),
        ]
        for e in study["controls"]
    ]
    headers = ["control", f"epoch {start}", f"epoch {last}", "change", INTERVAL, ""]
    return Sheet(headers, rows, bars=[difference_bar(e["fall"]) for e in study["controls"]])


def remedies_sheet(study: Study) -> Sheet:
    entries = [*study["remedies"], study["controls"][0]]
    rows = [
        [
            e["name"],
            number(e["by_epoch"][e["best_epoch"] - 1]),
            str(e["best_epoch"]),
            *difference_cells(e["gain"]),
        ]
        for e in entries
    ]
    note = (
        f"Figures are validation {study['metric']}. Intervals cover the choice of {study['unit']} "
        "and of the seed. Each remedy has one usual strength; reclick tune searches."
    )
    bars = [difference_bar(e["gain"]) for e in entries]
    return Sheet(["remedy", "best", "epoch", "gain", INTERVAL, ""], rows, [note], bars)


def shares_sheet(study: Study) -> Sheet:
    shares = study["shares"]
    rows = [
        [
            each["name"],
            number(each["by_epoch"][each["best_epoch"] - 1]),
            str(each["epochs_needed"] or f"not in {len(each['by_epoch'])}"),
        ]
        for each in shares
    ]
    note = f"Needed to match one epoch on all the rows, {shares[0]['target']:.4f}. One seed each."
    return Sheet(["share", "best", "epochs needed"], rows, [note])


def trials_sheet(study: Study, most: int) -> Sheet:
    metric = study["metric"]
    cells = sorted(study["cells"], key=lambda c: -objective(metric, (c["valid"] or {}).get(metric)))
    rows = [
        [
            cell["name"],
            number((cell["valid"] or {}).get(metric)),
            str(len(cell["passes"])),
            "failed" if cell["error"] else cell.get("remark", "finished"),
            ", ".join(f"{key}={as_text(value)}" for key, value in cell["varied"].items()),
        ]
        for cell in cells[:most]
    ]
    return Sheet(["trial", metric, "passes", "end", "settings"], rows)


def settings_sheet(settings: Mapping[str, Any]) -> Sheet:
    return Sheet(["setting", "value"], [[key, as_text(value)] for key, value in settings.items()])


def failures(cells: Sequence[Mapping[str, Any]]) -> list[str]:
    return [f"{c['name']}, seed {c['seed']}, failed: {c['error']}" for c in cells if c["error"]]
