"""The figures that come first: those over the whole catalogue, and those of the simple rules."""

from collections.abc import Mapping

from reclick.display.figures import difference_cells, with_interval
from reclick.display.sheets import INTERVAL, Sheet, difference_bar, sheet_of, title_of
from reclick.display.text import number
from reclick.metrics import CATALOGUE_METRICS, Metric, Metrics
from reclick.metrics.catalogue import TOP
from reclick.training.results import objective
from reclick.words import counted

NDCG, RECALL = CATALOGUE_METRICS


def has_catalogue(metrics: Metrics | None) -> bool:
    return (metrics or {}).get(NDCG) is not None


def scope(metrics: Metrics) -> str:
    users, items = metrics["catalogue_users"], metrics["catalogue_items"]
    return f"the top {TOP} of {items:,} items for {counted(users, 'user')}"


def catalogue_sheet(parts: Mapping[str, Metrics]) -> Sheet | None:
    """As `metrics_sheet`, for those of the parts that are a later period of an event log."""
    if not (parts := {name: each for name, each in parts.items() if has_catalogue(each)}):
        return None
    notes = [
        f"{name}: " * (len(parts) > 1) + f"NDCG and recall of {scope(each)}, when the period began."
        for name, each in parts.items()
    ]
    return sheet_of("whole catalogue", CATALOGUE_METRICS, parts, notes)


def baselines_sheet(metrics: Metrics, metric: Metric, part: str = "") -> Sheet | None:
    """The model and each rule. The model's lead is in the first metric."""
    if not (rules := metrics.get("baselines")):
        return None
    first = _deciding(metrics, metric)
    shared = next(iter(rules.values()))["difference"]
    wanted = dict.fromkeys([first, RECALL, "auc", "request_auc", "user_auc", "mrr"])
    names = [name for name in wanted if name in shared][:3]
    rows = [["this model", *(number(metrics[name]) for name in names), "", "", ""]]
    leads = [rule["difference"].get(first) for rule in rules.values()]
    for (title, rule), lead in zip(rules.items(), leads, strict=True):
        rows.append([title, *(number(rule[name]) for name in names), *difference_cells(lead)])
    headers = [title_of(name, metrics) for name in names]
    return Sheet(
        [f"simple rules{f', {part}' * bool(part)}", *headers, "model's lead", INTERVAL, ""],
        rows,
        [f"The lead is in {headers[0]}, on the very same {'users' if first == NDCG else 'rows'}."],
        [None, *map(difference_bar, leads)],
    )


def baseline_warnings(metrics: Metrics, metric: Metric) -> list[str]:
    """About the best rule, if it is ahead of the model."""
    if not (rules := metrics.get("baselines")):
        return []
    name = _deciding(metrics, metric)
    title = max(rules, key=lambda each: objective(name, rules[each][name]))
    rule, lead = rules[title], rules[title]["difference"][name]
    if objective(name, rule[name]) <= objective(name, metrics[name]):
        return []
    figures = (
        f"“{title}” has {title_of(name, metrics)} {rule[name]:.4f}, and the model "
        f"{metrics[name]:.4f}, which is {with_interval(lead)}."
    )
    if lead["verdict"] == "worse":
        return [f"A simple rule beats this model: {figures}"]
    return [f"A simple rule is ahead of this model, though that may be chance: {figures}"]


def _deciding(metrics: Metrics, metric: Metric) -> Metric:
    """The headline if there is one, and else the metric that chose the model."""
    shared = next(iter(metrics["baselines"].values()))["difference"]
    return next(name for name in (NDCG, metric, *shared) if name in shared)
