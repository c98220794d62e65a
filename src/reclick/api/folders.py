"""The versions of a model folder: listing them, and choosing the current one."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from reclick.model import folder, format
from reclick.settings import StrPath


def versions(path: StrPath) -> list[dict[str, Any]]:
    """Each kept version, oldest first, with the `metrics` of its last run.

    Its `status` is `current`, `earlier`, `staged`, or `undone` after a rollback. `measured_on` is
    `test`, `valid`, or None for metrics of the new period from before training on it.
    """
    place = Path(path).expanduser()
    current, *earlier = folder.ancestry(folder.current_version(place))
    statuses = dict.fromkeys(folder.staged(place), "staged") | dict.fromkeys(earlier, "earlier")
    statuses[current] = "current"
    return [_described(each, statuses.get(each, "undone")) for each in folder.kept(place)]


def _described(version: folder.Version, status: str) -> dict[str, Any]:
    summary, parent = format.facts_of(version).get("summary", {}), version.parent()
    periods, saved = summary.get("periods"), version.path.stat().st_mtime
    part = next((name for name in ("test", "valid") if name in summary.get("evidence", ())), None)
    return {
        "version": version.path.name,
        "status": status,
        "parent": parent and parent.path.name,
        "saved": datetime.fromtimestamp(int(saved), UTC).isoformat(),
        "trained_on": periods[-1]["name"] if periods else "first training" if summary else None,
        "metric": summary.get("settings", {}).get("metric"),
        "measured_on": part,
        "metrics": summary.get(part or "valid"),
    }


def rollback(path: StrPath, to: str | int | None = None) -> str:
    """Make the version before the current one current, or any that is kept. Gives its name."""
    return folder.roll_back(Path(path).expanduser(), to).path.name


def promote(path: StrPath, version: str | int | None = None) -> str:
    """Make the newest staged version current, or the one that is named. Gives its name."""
    return folder.promote(Path(path).expanduser(), version).path.name
