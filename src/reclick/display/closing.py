"""The summary at the end of training, and what to do next."""

from collections.abc import Mapping
from pathlib import Path

from rich.console import Console

from reclick.display.sheets import title_of
from reclick.display.tables import show_baseline_warnings, show_metrics, show_unseen
from reclick.display.text import say
from reclick.metrics import CATALOGUE_METRICS, Metric, Metrics
from reclick.settings import Settings, resolve
from reclick.shell import quoted
from reclick.training.results import Results
from reclick.training.summary import Summary
from reclick.words import counted


def show_closing(console: Console, summary: Summary, out: Path) -> None:
    settings = resolve(summary.settings)
    say(console)
    say(console, _verdict(summary, settings), "bold")
    for line in after_choosing(summary):
        say(console, line)
    _show_parts(console, parts_of(summary), settings.metric)
    for advice in _advice(summary, settings):
        say(console, advice)
    model = quoted(out)
    say(console, f"Saved to {out}. Next:", "bold")
    say(console, f"  reclick report {model}")
    say(console, f"  reclick predict {model} NEW_ROWS --out scores.csv")
    say(console, f"  reclick evaluate {model} LABELLED_ROWS")
    say(console, f"  reclick update {model} NEXT_PERIOD")


def show_update(
    console: Console, summary: Summary, model: Path, version: str, is_staged: bool
) -> None:
    before, held_out = summary.periods[-1].metrics, summary.held_out
    after = {name: each for name, each in parts_of(summary).items() if held_out[name] != before}
    _show_parts(console, {"before training": before, **after}, summary.settings["metric"])
    for note in summary.gate:
        say(console, note)
    if is_staged:
        say(console, f"Staged in {model} as version {version}.", "bold")
        say(console, f"To make it current: reclick promote {quoted(model)} {version}")
    else:
        say(console, f"Saved to {model} as version {version}.", "bold")
        say(console, f"To undo it: reclick rollback {quoted(model)}")


def parts_of(summary: Summary) -> dict[str, Metrics]:
    """The held-out metrics, with the intervals of the headline. The last has the simple rules."""
    parts = {name: dict(metrics) for name, metrics in summary.held_out.items()}
    for name, metrics in parts.items():
        if intervals := summary.evidence.get(name, {}).get("intervals"):
            metrics["intervals"] = {n: intervals[n] for n in CATALOGUE_METRICS if n in intervals}
        if outcomes := summary.evidence.get(name, {}).get("outcomes"):
            metrics["outcomes"] = outcomes
        # Earlier releases marked sampled negatives only in the description of the data.
        if not summary.periods and summary.data["parts"][name]["sampled_negatives"]:
            metrics["sampled_negatives"] = True
    for metrics in list(parts.values())[-1:]:
        metrics["baselines"] = summary.baselines
    return parts


def _show_parts(console: Console, parts: Mapping[str, Metrics], metric: Metric) -> None:
    say(console)
    for part, last in list(parts.items())[-1:]:
        show_metrics(console, parts, metric)
        show_unseen(console, last["unseen"], f" in {part}" if len(parts) > 1 else "")
        say(console)
        show_baseline_warnings(console, last, metric)


def _verdict(summary: Summary, settings: Settings) -> str:
    passes, kept, metric = summary.passes, summary.kept_pass, settings.metric
    if settings.schedule == "meda-incremental":
        periods, bank = passes[-1].period, passes[-1].bank
        return f"Trained on {counted(periods, 'period')}. Bank {bank} scores."
    if summary.choice:
        return summary.choice.reason
    verdict = f"Kept pass {kept} of {len(passes)}"
    if summary.loss != settings.loss.name:
        verdict += f" with {summary.loss}"
    if kept == 1 or not summary.valid:
        return f"{verdict}."
    results = Results(metric, passes)
    value, first = map(results.value, (passes[kept - 1], passes[0]))
    return f"{verdict}: valid {results.title} {value:.4f}, {value - first:+.4f} against one epoch."


def after_choosing(summary: Summary) -> list[str]:
    """What the choice was measured on, and what happened to the model after it."""
    members, lines, metric = summary.members, [], summary.settings["metric"]
    if not summary.periods and title_of(metric, parts_of(summary).get("valid")) != metric:
        lines.append(f"It was chosen by {metric} against sampled negatives.")
    if len(members) > 1:
        lines.append(
            f"The model averages passes {', '.join(map(str, members))}, so scoring and updating "
            f"take {len(members)} times the time and memory of one."
        )
    if summary.settings["refit"] and summary.valid and not summary.periods:
        lines.append(
            "It was then refitted with the validation rows, whose metrics are from before."
        )
    if summary.caught_up:
        lines.append(
            f"The saved model has caught up on the {summary.caught_up:,} held-out rows. "
            f"All {' and '.join(summary.held_out)} figures come from before that."
        )
    return lines


def _advice(summary: Summary, settings: Settings) -> list[str]:
    passes, advice = summary.passes, []
    repeated = len(passes) > 1 and settings.schedule != "meda-incremental"
    if summary.score_note:
        advice.append(summary.score_note)
    if settings.loss.name == "bce" and (summary.valid or {}).get("request_auc") is not None:
        advice.append(
            "This log has requests. If the scores only order the items of each, try "
            "--loss smooth-auc, which trains for request_auc."
        )
    if summary.valid and (summary.valid["auc"] or 1) < 0.52:
        advice.append(
            "The model is hardly better than chance. Check the roles with `reclick inspect`."
        )
    elif summary.valid and settings.keep == "best" and repeated:
        if summary.kept_pass == len(passes):
            more = "--epochs" if settings.epochs else "passes (--set max_epochs)"
            advice.append(f"The last pass was the best, so more {more} may help.")
        elif settings.schedule == "direct" and summary.kept_pass <= 3:
            advice.append("Later passes overfitted. --schedule auto may get more from them.")
    return advice
