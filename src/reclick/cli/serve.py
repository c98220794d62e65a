import gc
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from reclick.cli.options import Device, ModelFolder, Plugins, ScoringFlags


@Parameter(name="*", group=Group.create_ordered("A/B test"))
@dataclass(kw_only=True, frozen=True)
class ExperimentFlags:
    treatment: Path | None = None
    """A second model's folder. MODEL is then the control."""
    share: float | None = None
    """The share of users that the treatment takes, from 0 to 1."""
    salt: str | None = None
    """Any text. Another salt assigns the users to the arms anew."""
    split_by: str | None = None
    """The column whose value picks the arm. By default the user's."""


@Parameter(name="*", group=Group.create_ordered("Limits"))
@dataclass(kw_only=True, frozen=True)
class LimitFlags:
    max_bytes: int | None = None
    """The largest body; 4,000,000 by default."""
    max_rows: int | None = None
    """The most rows, candidates or events in a request; 10,000 by default."""
    max_list: int | None = None
    """The most values in one list; 5,000 by default."""
    max_queue: int | None = None
    """The most requests that wait or are being scored; 128 by default. More get a 503."""
    poll: float | None = None
    """Seconds between looks for another version; 1 by default."""
    drain: float | None = None
    """Seconds to go on serving after a stop signal, while /ready gives 503; 0 by default."""


def serve(
    model: ModelFolder,
    /,
    *,
    host: Annotated[str | None, Parameter(help="Where to listen; 127.0.0.1 by default.")] = None,
    port: Annotated[int | None, Parameter(help="8000 by default; 0 for any that is free.")] = None,
    journal: Annotated[
        str | None, Parameter(help="Where POST /events keeps events: a file, or redis://...")
    ] = None,
    device: Device = "cpu",
    plugin: Plugins = None,
    experiment: ExperimentFlags = ExperimentFlags(),
    limits: LimitFlags = LimitFlags(),
    scoring: ScoringFlags = ScoringFlags(),
) -> None:
    """Score, rank and recommend over HTTP, take events, and follow the model's updates.

    If RECLICK_TOKEN is set, requests need it as a bearer token.
    """
    from reclick import extras

    extras.require("serve")
    from reclick.serving.http import Server, settings_from

    # A full collection of the libraries' objects would hold up every request that waits.
    gc.freeze()
    given = scoring.keywords() | asdict(experiment) | asdict(limits)
    given |= {"reading": given.pop("settings"), "journal": journal}
    Server(settings_from(model=model, host=host, port=port, device=device, **given)).run()
