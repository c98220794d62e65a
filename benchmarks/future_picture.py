"""The picture of future.py: a panel for each event task, with a bar for each system."""

from pathlib import Path

from matplotlib.figure import Figure

_COLOURS, _GREY = {"reclick": "#0072b2", "LightGBM": "#d55e00"}, "#b0b0b0"


def draw(ndcgs: dict[str, dict[str, float]], file: Path) -> None:
    """`ndcgs` go by task, and then by system."""
    figure = Figure(figsize=(1.8 + 2.3 * len(ndcgs), 2.5), layout="constrained")
    panels = figure.subplots(1, len(ndcgs), sharey=True, squeeze=False)[0]
    for axes, (task, systems) in zip(panels, ndcgs.items(), strict=True):
        colours = [_COLOURS.get(name, _GREY) for name in systems]
        bars = axes.barh(list(systems), list(systems.values()), color=colours)
        axes.bar_label(bars, fmt="%.3f", padding=3, fontsize=9)
        axes.set_title(task, loc="left", fontsize=10, fontweight="bold")
        axes.set_xticks([])
        axes.margins(x=0.25)
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.suptitle("NDCG@20 over the whole catalogue, in the period after training", fontsize=11)
    file.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(file, dpi=110)
