"""Does this data overfit after one epoch, where, and what helps? The MEDA paper's studies."""

from collections.abc import Mapping
from typing import Any, Unpack

from reclick.api.training import Options
from reclick.data import TRAIN, Prepared, Source
from reclick.display.figures import as_text
from reclick.display.studies import StudyDisplay
from reclick.embeddings.settings import Regularisers
from reclick.errors import InputError, TrainingError
from reclick.evaluation.slices import main_id_columns
from reclick.metrics import CATALOGUE_METRICS
from reclick.settings import Settings, StrPath, flat, layers, resolve
from reclick.studies.findings import DIRECT, FRESH_BANK, FRESH_NETWORK, FROZEN_NETWORK, findings
from reclick.studies.grid import Cell
from reclick.studies.probes import CloseProbe, EpochProbe
from reclick.studies.runs import Probe, open_runs

_EPOCHS, _SEEDS, _SHARES = 5, 3, (2, 4, 8)
_SET_BY_THE_DIAGNOSIS = ("schedule", "banks", "select", "ensemble", "keep", "refit")
_CONTROLS = {
    FRESH_BANK: "meda",
    FRESH_NETWORK: "network-reset",
    "embeddings reset to their start": "bank-reset-same",
    "embeddings frozen after epoch 1": "bank-frozen-later",
    "embeddings frozen throughout": "bank-frozen",
    "network reset to its start": "network-reset-same",
    FROZEN_NETWORK: "network-frozen-later",
    "network frozen throughout": "network-frozen",
}
_STALENESS, _LAZY_L2 = "staleness decay", "lazy L2 with a rate cut"
_QUICK = (DIRECT, FRESH_BANK, FRESH_NETWORK, FROZEN_NETWORK, _STALENESS, _LAZY_L2)


def diagnose(
    data: Source,
    *,
    out: StrPath | None = None,
    quick: bool = False,
    valid: Source | None = None,
    test: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
    config: StrPath | None = None,
    progress: bool | StudyDisplay | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Train directly, under the paper's controls, with each regulariser, and on shares of the rows.

    The result's `verdict` answers in words. `quick` runs only what that answer needs. The other
    arguments are those of `train`. With a folder `out`, a finished run is never repeated.
    """
    given = flat(*layers(config, settings, options))
    notes = [
        f"{key} is left out: a diagnosis sets it." for key in _SET_BY_THE_DIAGNOSIS if key in given
    ]
    shared = {key: value for key, value in given.items() if key not in _SET_BY_THE_DIAGNOSIS}
    shared |= {"schedule": "direct", "epochs": shared.get("epochs") or _EPOCHS}
    # The data's own default may be a metric of the catalogue, which costs too much within epochs.
    shared["metric"] = resolve(shared).metric
    if shared["metric"] in CATALOGUE_METRICS:
        raise InputError(
            f"A diagnosis follows the held-out rows' scores, and cannot go by {shared['metric']}. "
            "Choose another --metric, such as auc."
        )
    with open_runs([data, valid, test, join], out, progress) as runs:
        chosen = runs.introduce(shared)
        if chosen.epochs == 1:
            raise InputError("A diagnosis compares epochs. Give --epochs 2 or more.")
        cells = _cells(shared, chosen, runs.data.prepare([shared])[0])
        cells = [cell for cell in cells if cell.name in _QUICK or not quick]
        notes += _regularisers_in_force(chosen)
        title = f"Diagnosing {chosen.network.name} in {len(cells)} runs of {chosen.epochs} epochs"
        runs.display.announce(
            title, chosen.metric, [cell.name for cell in cells], len(cells), notes
        )

        def probe_for(cell: Cell) -> Probe:
            is_close = cell is cells[0] or cell.name == FRESH_BANK
            return (CloseProbe if is_close else EpochProbe)(chosen.metric)

        results = [runs.run(cells[0], probe_for(cells[0]))]
        if error := results[0]["error"]:
            raise TrainingError(error)
        results += runs.run_all(cells[1:], probe_for)
        study = {
            "study": "diagnose",
            **findings(results, chosen.metric),
            "metric": chosen.metric,
            "unit": results[0]["resamples"]["valid"]["unit"],
            "notes": notes,
        }
        return runs.publish(study, results)


def _cells(shared: dict[str, Any], chosen: Settings, prepared: Prepared) -> list[Cell]:
    def cell(kind: str, name: str, own: dict[str, Any]) -> Cell:
        fixed = shared | sizes if kind == "share" else shared
        return Cell(name, fixed | own, tuple(key for key in own if key != "seed"), kind)

    pipeline, samples = prepared.pipeline, prepared.samples[TRAIN]
    rows = len(samples) * (1 + chosen.negatives.count * (samples.sampler is not None))
    # These follow from the rows by default, and only the rows may differ between shares.
    sizes = {"batch_size": chosen.batch_size_for(rows), "embeddings.dim": chosen.embeddings.dim}
    epochs, most_ids = chosen.epochs or _EPOCHS, max(pipeline.encoder.sizes.values(), default=0)
    regularisers: dict[str, dict[str, Any]] = {
        _STALENESS: {"embeddings.staleness": chosen.auto.staleness},
        _LAZY_L2: {"embeddings.lazy_l2": chosen.auto.lazy_l2, "rate_cut": 0.3},
        "mini-batch aware L2": {"embeddings.batch_l2": chosen.auto.lazy_l2},
        "partial reset": {"schedule": "meda", "reset.keep": 0.5},
        "dropout": {"network.dropout": 0.3},
        "batch norm": {"network.batch_norm": True},
        "rare IDs dropped": {"vocabulary.min_count": 5},
        "IDs hashed": {"vocabulary.hash_buckets": max(most_ids // 4, 16)},
    }
    # The two decays exclude each other, and the user may have set one.
    if chosen.embeddings.lazy_l2:
        regularisers[_STALENESS]["embeddings.lazy_l2"] = 0
    if chosen.embeddings.staleness:
        regularisers[_LAZY_L2]["embeddings.staleness"] = 0
    known = flat(chosen.model_dump())
    return [
        *(cell("direct", DIRECT, {"seed": chosen.seed + n}) for n in range(_SEEDS)),
        *(cell("control", name, {"schedule": schedule}) for name, schedule in _CONTROLS.items()),
        *(
            cell("remedy", name, own)
            for name, own in regularisers.items()
            if own.keys() <= known.keys() and any(known[key] != own[key] for key in own)
        ),
        *(
            cell(
                "column", f"without {name}", {"embeddings.muted": [*chosen.embeddings.muted, name]}
            )
            for name in main_id_columns(pipeline)
        ),
        *(
            cell(
                "share",
                f"MEDA on 1/{n} of the rows",
                {
                    "schedule": "meda",
                    "split.train_share": chosen.split.train_share / n,
                    "epochs": max(epochs, 2 * n),
                },
            )
            for n in _SHARES
        ),
    ]


def _regularisers_in_force(chosen: Settings) -> list[str]:
    values = Regularisers.part_of(chosen.embeddings).model_dump(exclude={"strengths"})
    active = [f"embeddings.{key}={as_text(value)}" for key, value in values.items() if value]
    return [f"Every run has {', '.join(active)}, which works against overfitting."] * bool(active)
