"""The findings of a diagnosis, and their wording. A difference within noise is never claimed."""

from typing import Any

from reclick.display.figures import as_text, listed, with_interval
from reclick.metrics import Metric, is_better
from reclick.shell import quoted
from reclick.studies.epochs import Curve, EpochGaps
from reclick.studies.recipes import recipes
from reclick.studies.runs import Result
from reclick.training.results import objective

DIRECT, FRESH_BANK, FRESH_NETWORK = "direct", "fresh embeddings (MEDA)", "fresh network"
FROZEN_NETWORK = "network frozen after epoch 1"

Entry = dict[str, Any]


def findings(results: list[Result], metric: Metric) -> dict[str, Any]:
    curves = {name: Curve(recipe, metric) for name, recipe in recipes(results).items()}
    gaps, direct = EpochGaps(curves[DIRECT]), curves[DIRECT]

    def entries(*kinds: str) -> list[Entry]:
        chosen = (curve for curve in curves.values() if curve.recipe.runs[0]["cell"] in kinds)
        return [_entry(curve, gaps) for curve in chosen]

    controls = entries("direct", "control")
    remedies = [e for e in controls if e["name"] == FRESH_BANK] + entries("remedy", "column")
    remedies.sort(key=lambda entry: -objective(metric, entry["by_epoch"][entry["best_epoch"] - 1]))
    overfits, *whether = _whether(gaps)
    where, where_words = None, list[str]()
    if overfits in ("yes", "later"):
        where, *where_words = _where(curves, gaps)
    last = len(direct.values) - 1
    culprits = {
        entry["varied"]["embeddings.muted"][-1]: gap
        for entry in entries("column")
        if (gap := gaps.gap(curves[entry["name"]], last, direct, last))["verdict"] == "better"
    }
    if where and culprits:
        spared = [f"{gap['value']:+.4f} without {name!r}" for name, gap in culprits.items()]
        where_words.append(f"Some IDs do harm: the last epoch's {metric} moves {listed(spared)}.")
    helps = [entry for entry in remedies if entry["gain"]["verdict"] == "better"]
    on_test = curves[helps[0]["name"]].recipe.less(direct.recipe, "test", metric) if helps else None
    shares = [_share(c, direct) for c in curves.values() if c.recipe.runs[0]["cell"] == "share"]
    verdict = [*whether, *where_words, *_what_helps(helps, remedies, on_test, overfits, metric)]
    if failed := [result["name"] for result in results if result["error"]]:
        verdict.append(f"These runs failed, and are left out: {listed(failed)}.")
    return {
        "verdict": verdict,
        "overfits": overfits,
        "where": where,
        "helps": [entry["name"] for entry in helps],
        "on_test": on_test,
        "controls": controls,
        "remedies": remedies,
        "shares": shares,
    }


def _entry(curve: Curve, gaps: EpochGaps) -> Entry:
    entry = {"name": curve.recipe.name, "varied": curve.recipe.runs[0]["varied"]}
    entry |= {"by_epoch": curve.values, "best_epoch": curve.best + 1, "fall": gaps.fall(curve)}
    return entry | {"gain": None if curve is gaps.direct else gaps.gain(curve)}


def _whether(gaps: EpochGaps) -> tuple[str, str, str]:
    """The answer as a key, as a headline, and with its figures."""
    direct, metric = gaps.direct, gaps.direct.metric
    values, fall, second = direct.values, gaps.fall(direct), gaps.gap(direct, 1, direct, 0)
    if second["verdict"] == "unknown":
        return "unknown", "The validation rows are too few to tell.", "Give more, or --valid."
    if second["verdict"] == "worse" and direct.best == 0:
        figures = f"Validation {metric} goes from {values[0]:.4f} to {values[1]:.4f} in the second"
        return (
            "yes",
            "Yes, this data overfits after one epoch.",
            f"{figures}: {with_interval(second)}.",
        )
    if fall["verdict"] == "worse":
        when = f"after {direct.best + 1} epochs" if direct.best else "but not clearly in epoch 2"
        figures = f"Validation {metric} is {values[direct.best]:.4f} at its best"
        figures += f", and by epoch {len(values)} it has moved {with_interval(fall)}."
        return "later", f"This data overfits{',' * (not direct.best)} {when}.", figures
    whole = gaps.gap(direct, len(values) - 1, direct, 0)
    trend = "improves" if whole["verdict"] == "better" else "moves"
    figures = f"From the first to the last, validation {metric} {trend} by {with_interval(whole)}."
    return "no", f"No overfitting shows in {len(values)} epochs.", figures


def _where(curves: dict[str, Curve], gaps: EpochGaps) -> tuple[str, str]:
    """A part overfits if the metric still falls when the other part is reset or frozen."""
    ways = {FRESH_NETWORK: "a fresh network each epoch", FROZEN_NETWORK: "the network frozen"}
    falls = {way: gaps.fall(curves[name]) for name, way in ways.items() if name in curves}
    if FRESH_BANK not in curves or not falls:
        return "unclear", "The controls failed, so nothing shows where."
    way = next((way for way in falls if falls[way]["verdict"] == "worse"), next(iter(falls)))
    meda, last = curves[FRESH_BANK], len(gaps.direct.values) - 1
    evidence = (
        f"By epoch {last + 1}, direct training moves {gaps.fall(gaps.direct)['value']:+.4f}; "
        f"with {way}, {falls[way]['value']:+.4f}; with fresh embeddings, "
        f"{gaps.fall(meda)['value']:+.4f}."
    )
    in_bank, in_network = (fall["verdict"] == "worse" for fall in (falls[way], gaps.fall(meda)))
    if in_bank and in_network:
        return "both", f"The embeddings and the network both overfit. {evidence}"
    # A fall that is only just within noise proves little, so the control must also beat direct.
    control = meda if in_bank else curves.get(FRESH_NETWORK, gaps.direct)
    if in_bank != in_network and gaps.gap(control, last, gaps.direct, last)["verdict"] == "better":
        where = "embeddings" if in_bank else "network"
        return where, f"The overfitting is in the {where}. {evidence}"
    return "unclear", f"The controls do not show where, beyond noise. {evidence}"


def _what_helps(
    helps: list[Entry], remedies: list[Entry], on_test: Entry | None, overfits: str, metric: str
) -> list[str]:
    if overfits == "unknown":
        return []
    if not helps:
        words = ["No remedy beats the best epoch of direct training by more than noise."]
        steady = [entry["name"] for entry in remedies if entry["fall"]["verdict"] != "worse"]
        if steady and overfits != "no":
            words.append(f"No clear fall shows with {listed(steady)}.")
        return words
    best, *others = helps
    flags = " ".join(
        f"--schedule {value}" if key == "schedule" else f"--set {key}={_flag_value(value)}"
        for key, value in ({"schedule": "direct"} | best["varied"]).items()
    )
    words = [
        f"The largest gain comes from “{best['name']}”: validation {metric} "
        f"{with_interval(best['gain'])} over the best direct epoch. To use it: {flags}"
    ]
    if on_test:
        outcome = "confirm" if on_test["verdict"] == "better" else "do not confirm"
        words.append(f"The test rows, which chose nothing, {outcome} it: {with_interval(on_test)}.")
    if others:
        words.append(f"Also beyond noise: {listed([entry['name'] for entry in others])}.")
    return words


def _flag_value(value: Any) -> str:
    return quoted(",".join(value) if isinstance(value, list) else as_text(value))


def _share(curve: Curve, direct: Curve) -> Entry:
    """How many epochs it takes to match one epoch on all the rows."""
    target = direct.values[0]
    reached = (n for n, v in enumerate(curve.values, 1) if not is_better(curve.metric, target, v))
    return {
        "name": curve.recipe.name,
        "by_epoch": curve.values,
        "best_epoch": curve.best + 1,
        "target": target,
        "epochs_needed": next(reached, None),
    }
