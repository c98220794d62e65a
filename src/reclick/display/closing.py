"""The summary at the end of training, and what to do next."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rich.console import Console

from reclick.display.tables import show_metrics
from reclick.display.text import say
from reclick.shell import quoted


def show_closing(console: Console, summary: Mapping[str, Any], out: Path) -> None:
    say(console)
    say(console, _verdict(summary), "bold")
    for line in ensemble_and_refit(summary):
        say(console, line)
    if measured := {name: summary[name] for name in ("valid", "test") if summary[name]}:
        show_metrics(console, measured)
    say(console)
    for advice in _advice(summary):
        say(console, advice)
    model = quoted(out)
    say(console, f"Saved to {out}. Next:", "bold")
    say(console, f"  reclick report {model}")
    say(console, f"  reclick predict {model} NEW_ROWS --out scores.csv")
    say(console, f"  reclick evaluate {model} LABELLED_ROWS")
    say(console, f"  reclick update {model} NEXT_PERIOD")


def show_update(console: Console, summary: Mapping[str, Any], model: Path, version: str) -> None:
    measured = {"before training": summary["periods"][-1]["metrics"]}
    measured |= {
        n: summary[n] for n in ("valid", "test") if summary[n] not in (None, *measured.values())
    }
    say(console)
    show_metrics(console, measured)
    say(console)
    say(console, f"Saved to {model} as version {version}.", "bold")
    say(console, f"To undo it: reclick rollback {quoted(model)}")


def _verdict(summary: Mapping[str, Any]) -> str:
    passes, kept, metric = summary["passes"], summary["kept_pass"], summary["settings"]["metric"]
    if summary["settings"]["schedule"] == "meda-incremental":
        periods, bank = passes[-1]["period"], passes[-1]["bank"]
        return f"Trained on {periods} period{'s' * (periods > 1)}. Bank {bank} scores."
    if summary["choice"]:
        return str(summary["choice"]["reason"])
    verdict = f"Kept pass {kept} of {len(passes)}"
    if "hybrid" in summary["loss"]:
        verdict += f" with {summary['loss']}"
    if kept == 1 or not summary["valid"]:
        return f"{verdict}."
    value, first = passes[kept - 1]["valid"][metric], passes[0]["valid"][metric]
    return f"{verdict}: valid {metric} {value:.4f}, {value - first:+.4f} against one epoch."


def ensemble_and_refit(summary: Mapping[str, Any]) -> list[str]:
    members, lines = summary["members"], []
    if len(members) > 1:
        lines.append(
            f"The model averages passes {', '.join(map(str, members))}, so scoring and updating "
            f"take {len(members)} times the time and memory of one."
        )
    if summary["settings"]["refit"] and summary["valid"] and not summary["periods"]:
        lines.append(
            "It was then refitted with the validation rows, whose metrics are from before."
        )
    return lines


def _advice(summary: Mapping[str, Any]) -> list[str]:
    settings, passes, advice = summary["settings"], summary["passes"], []
    repeated = len(passes) > 1 and settings["schedule"] != "meda-incremental"
    if summary["score_note"]:
        advice.append(summary["score_note"])
    if summary["valid"] and (summary["valid"]["auc"] or 1) < 0.52:
        advice.append(
            "The model is hardly better than chance. Check the roles with `reclick inspect`."
        )
    elif summary["valid"] and settings["keep"] == "best" and repeated:
        if summary["kept_pass"] == len(passes):
            more = "--epochs" if settings["epochs"] else "passes (--set max_epochs)"
            advice.append(f"The last pass was the best, so more {more} may help.")
        elif settings["schedule"] == "direct" and summary["kept_pass"] <= 3:
            advice.append("Later passes overfitted. --schedule auto may get more from them.")
    return advice
