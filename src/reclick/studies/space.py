"""What `tune` searches: the user's own ranges and choices, or the usual ones."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from reclick.errors import InputError
from reclick.settings import Settings, flat
from reclick.studies.grid import Layer, plan, takes

if TYPE_CHECKING:
    from optuna import Trial

Space = dict[str, Any]
"""By setting: a tuple for a range, or a list of choices."""

_REGULARISER_KEYS = {"schedule", "rate_cut", "embeddings.staleness", "embeddings.lazy_l2"}
_REGULARISERS: dict[str, Space] = {
    "staleness": {"schedule": ["direct"], "embeddings.staleness": (0.1, 8.0)},
    "lazy_l2": {"schedule": ["direct"], "embeddings.lazy_l2": (0.3, 200.0), "rate_cut": [0.3]},
    "meda": {"schedule": ["meda"]},
    "none": {"schedule": ["direct"]},
}
_RATIO_FOR_A_LOG_SCALE = 10


def own_space(search: Layer, fixed: Layer) -> Space:
    space = flat(search)
    for key, values in space.items():
        is_range = isinstance(values, tuple) and [type(v) in (int, float) for v in values] == [1, 1]
        if not (values[0] < values[1] if is_range else isinstance(values, list) and values):
            raise InputError(
                f"{key} cannot be searched over {values!r}. Give a range from low to high (in "
                "Python, a tuple of two numbers), or a list of choices."
            )
    # `0..1` is a range of fractions, unless the setting takes whole numbers alone.
    for key, values in space.items():
        if isinstance(values, tuple) and takes(key, float):
            space[key] = tuple(map(float, values))
    # Each end and each choice is checked now, not in the middle of the search.
    kinds: Space = {k: space[k] for k in ("network.name", "loss.name", "schedule") if k in space}
    plan(fixed, kinds, [{key: value} for key, values in space.items() for value in values])
    return space


def usual_space(chosen: Settings, fixed: Layer, rows: int) -> Space:
    """Ranges around this data's defaults. The key `cure` picks a regulariser, with its own."""
    rate, batch, dim = chosen.embeddings.rate, chosen.batch_size_for(rows), chosen.embeddings.dim
    space: Space = {
        "learning_rate": (chosen.learning_rate / 5, chosen.learning_rate * 10),
        "embeddings.learning_rate": (rate / 4, rate * 4),
        "embeddings.dim": [max(dim // 2, 1), dim, dim * 2],
        "batch_size": [max(batch // 2, 1), batch, batch * 2, batch * 4],
        "network.hidden": [[32, 8], [64, 32], [200, 80], [400, 200]],
        "network.dropout": [0.0, 0.1, 0.3],
        "loss.tau": (0.01, 2.0),
        "loss.bce_mix": (0.0, 1.0),
    }
    if l2 := chosen.embeddings.l2:
        space["embeddings.l2"] = (l2 / 5, l2 * 5)
    free = flat(chosen.model_dump()).keys() - fixed.keys()
    space = {key: values for key, values in space.items() if key in free}
    if not fixed.keys() & _REGULARISER_KEYS:
        space["cure"] = list(_REGULARISERS)
    elif chosen.schedule == "direct" and not fixed.keys() & (_REGULARISER_KEYS - {"schedule"}):
        space["cure"] = [name for name in _REGULARISERS if name != "meda"]
    if not space:
        raise InputError("Every usual setting is fixed. Free one, or name others with --search.")
    return space


def suggested(trial: "Trial", space: Mapping[str, Any]) -> dict[str, Any]:
    found = {}
    for key, values in space.items():
        if isinstance(values, list):
            # Optuna's choices cannot be lists, so it chooses an index.
            places = range(len(values))
            found[key] = values[trial.suggest_categorical(key, places) if len(values) > 1 else 0]
            continue
        low, high = values
        log = low > 0 and high / low >= _RATIO_FOR_A_LOG_SCALE
        if isinstance(low, int) and isinstance(high, int):
            found[key] = trial.suggest_int(key, low, high, log=log)
        else:
            value = float(f"{trial.suggest_float(key, low, high, log=log):.3g}")
            found[key] = min(max(value, low), high)
    regulariser = found.pop("cure", None)
    return found | suggested(trial, _REGULARISERS[regulariser]) if regulariser else found
