"""Draws validation AUC against time from the JSON of peers.py: plot.py JSON PNG."""

import json
import sys
from itertools import accumulate
from pathlib import Path

from matplotlib.figure import Figure

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#6b6b6b")
MOST_DOTS = 100


def main() -> None:
    result = json.loads(Path(sys.argv[1]).read_text())
    figure = Figure(figsize=(7.2, 3.6), layout="constrained")
    axes = figure.subplots()
    for (name, run), colour in zip(result["runs"].items(), COLOURS, strict=False):
        seconds, aucs = (
            [point[key] for point in run["points"]] for key in ("seconds", "valid_auc")
        )
        best = list(accumulate(aucs, max))
        label = f"{name}: test AUC {run['test_auc']:.4f} after {run['seconds']:.0f} s"
        line = [*seconds, run["seconds"]], [*best, best[-1]]
        axes.step(*line, where="post", color=colour, label=label, marker="s", markevery=[-1])
        if len(aucs) <= MOST_DOTS:
            axes.scatter(seconds, aucs, s=10, color=colour, alpha=0.5, linewidths=0)
    peaks = [max(point["valid_auc"] for point in run["points"]) for run in result["runs"].values()]
    axes.set_xlim(left=0)
    axes.set_ylim(min(peaks) - 0.025, max(peaks) + 0.005)
    axes.set_xlabel(f"Seconds from the start of the process (threads: {result['threads']})")
    axes.set_ylabel("Validation AUC")
    axes.set_title("Lines: the best so far. Dots: each pass. Squares: done.", loc="left", size=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    figure.legend(loc="outside lower center", frameon=False, fontsize=9)
    figure.savefig(sys.argv[2], dpi=110)


if __name__ == "__main__":
    main()
