"""What a study found, on the terminal."""

from pathlib import Path

from rich.console import Console

from reclick.display import study_sheets
from reclick.display.study_sheets import Study
from reclick.display.text import say
from reclick.shell import quoted


def show_study(console: Console, study: Study, out: Path) -> None:
    say(console)
    for at, sentence in enumerate(study["verdict"]):
        say(console, sentence, "" if at else "bold")
    if study["study"] == "compare":
        sheets = [study_sheets.ranking_sheet(study)]
    elif study["study"] == "tune":
        sheets = [study_sheets.settings_sheet(study["settings"])] * bool(study["settings"])
    else:
        sheets = [study_sheets.controls_sheet(study), study_sheets.remedies_sheet(study)]
        sheets += [study_sheets.shares_sheet(study)] if study["shares"] else []
    for sheet in sheets:
        say(console)
        sheet.show(console)
    say(console)
    report = f" Open {study['report']} in a browser." if study["report"] else ""
    say(console, f"Saved to {out}.{report}", "bold")
    if study["study"] == "tune":
        config = quoted(out / "best.toml")
        say(console, f"Next: reclick train DATA --config {config} --out MODEL")
