"""What an export holds, and how close it is to its model."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.filesize import decimal

from reclick.display.text import grid, say, show


def show_export(console: Console, result: Mapping[str, Any]) -> None:
    parity, data, is_rounded = result["parity"], result["data"], result["tables"] != "float32"
    what = result["network"]
    if result["members"] > 1:
        what = f"an ensemble of {result['members']} {what}"
    say(
        console,
        f"Wrote {what} to {result['out']}: {decimal(result['bytes'])}, of which the "
        f"{result['tables']} tables are {decimal(result['table_bytes'])}.",
        "bold",
    )
    sizes, longest = parity["batch_sizes"], parity["longest_list"]
    say(
        console,
        f"In batches of {sizes[0]} to {sizes[-1]} made-up rows"
        f"{'' if longest is None else f', with lists of 0 to {longest} IDs'}, it differs from the "
        f"model{' with the same tables' if is_rounded else ''} by at most "
        f"{parity['largest_difference']:.1e} (the limit is {parity['tolerance']:.0e}).",
    )
    if data is not None:
        _show_change(console, data)
    elif is_rounded:
        say(console, "Rounded tables move the scores. To see how far, add --data LABELLED_ROWS.")
    say(console)
    say(console, "To score without PyTorch (docs/export.md has the install):", "bold")
    say(console, f"  reclick.load_export({result['out']!r}).predict(rows)")


def _show_change(console: Console, data: Mapping[str, Any]) -> None:
    table = grid(f"on {data['rows']:,} rows", "model", "export", "change", numeric=(1, 2, 3))
    for name, change in data["change"].items():
        if change is not None:
            both = (f"{data[side][name]:.6f}" for side in ("model", "export"))
            table.add_row(name, *both, f"{change:+z.6f}")
    say(console)
    show(console, table)
    if data["change"]["auc"] is None:
        say(console, "The rows have one class, so they have no AUC.")
    say(console, f"No score moved by more than {data['largest_difference']:.1e}.")
