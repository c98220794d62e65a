from pathlib import Path
from typing import Any

from reclick.cli.options import Json
from reclick.shell import quoted


def simulate(
    *,
    out: Path,
    rows: int = 100_000,
    users: int | None = None,
    items: int | None = None,
    seed: int = 0,
    json: Json = False,
) -> dict[str, Any]:
    """Write a made-up click log with known true probabilities.

    Parameters
    ----------
    out
        A CSV, TSV or Parquet file.
    rows
        How many impressions; 100,000 by default.
    users
        How many users; one for 50 rows by default.
    items
        How many items; one for 100 rows by default.
    seed
        The same seed gives the same log.
    """
    from reclick import simulation
    from reclick.data import output
    from reclick.display.text import console, number, say
    from reclick.metrics import auc

    output.check_writable(out)
    log = simulation.simulate(rows, users=users, items=items, seed=seed)
    output.write(log, out)
    labels = log["label"].to_numpy()
    best = auc(labels, log["true_probability"].to_numpy())
    screen = console(stderr=json)
    say(screen, f"Wrote {rows:,} impressions to {out}; {labels.mean():.1%} were clicked.")
    say(
        screen, f"The true probabilities have AUC {number(best)}, which no model beats but by luck."
    )
    say(screen, f"Next: reclick train {quoted(out)} --out model")
    return {"out": str(out), "rows": rows, "click_rate": labels.mean(), "true_auc": best}
