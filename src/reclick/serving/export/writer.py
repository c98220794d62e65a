"""`export`: from a model to a folder that has been checked against it."""

from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, get_args

from reclick import extras
from reclick.api import Model, load
from reclick.api.scoring import score_labelled
from reclick.data import Source, rereadable, write_pipeline
from reclick.errors import ExportError, InputError, ReclickError, first_line, suggest
from reclick.files import digest
from reclick.model.predictor import Predictor
from reclick.serving.export import manifest
from reclick.serving.export.folder import drafting
from reclick.serving.export.manifest import Manifest, Precision
from reclick.serving.export.parity import check_parity, compare_on
from reclick.serving.export.runtime import ExportedModel, load_export
from reclick.serving.export.tables import Banks, stored
from reclick.settings import StrPath


def export(
    model: Model | StrPath,
    out: StrPath,
    *,
    tables: Precision = "float32",
    data: Source | None = None,
    events: Source | None = None,
    join: Source | None = None,
    settings: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Write a model, or its folder, as ONNX with all that turns raw rows into its inputs.

    The export is checked against the model, and if they differ nothing is written. `tables` is
    how embeddings are stored: float32, float16 or int8. With labelled `data`, the result has the
    metrics of both on it; `events` and `join` serve that alone, as for `Model.evaluate`.
    `settings` say how the export reads rows: those under `read`, and `columns.time_format`.
    """
    extras.require("onnx", by="reclick export")
    if tables not in get_args(Precision):
        hint = suggest(str(tables), get_args(Precision))
        raise InputError(f"Tables cannot be stored as {tables!r}. {hint}")
    if data is None and (events is not None or join is not None):
        raise InputError("--events and --join are for the rows of --data. Add it, or drop them.")
    predictor = (model if isinstance(model, Model) else load(model))._reading(settings)
    with drafting(Path(out).expanduser()) as draft:
        # First, so that a file which cannot be read costs no export.
        sources = None if data is None else (rereadable(data), _twice(events), _twice(join))
        scored = score_labelled(predictor, *sources) if sources else None
        banks = {
            at: {name: stored(table, tables) for name, table in predictor.banks[at].tables.items()}
            for _, at in predictor.pairs
        }
        written = _write(predictor, banks, tables, draft)
        exported = _opened(draft)
        parity = check_parity(predictor, banks, exported)
        compared = compare_on(predictor, exported, scored, *sources) if scored and sources else None
        # Windows cannot move a file that ONNX Runtime has mapped.
        del exported
        size = sum(path.stat().st_size for path in draft.iterdir())
    arrays = [a for bank in banks.values() for t in bank.values() for a in t if a is not None]
    return {
        "out": str(out),
        "network": written.network,
        "members": len(predictor.pairs),
        "score_kind": written.score_kind,
        "tables": tables,
        "bytes": size,
        "table_bytes": sum(array.nbytes for array in arrays),
        "inputs": [each.name for each in written.inputs],
        "parity": parity,
        "data": compared,
    }


def _twice(source: Source | None) -> Source | None:
    return None if source is None else rereadable(source)


def _write(predictor: Predictor, banks: Banks, precision: Precision, folder: Path) -> Manifest:
    from reclick.serving.export.graph import write_graph

    inputs = write_graph(predictor, banks, folder)
    pipeline = write_pipeline(predictor.pipeline, folder)
    (folder / manifest.REQUIREMENTS).write_bytes(_requirements().encode())
    written = Manifest(
        format_version=manifest.FORMAT_VERSION,
        reclick_version=metadata.version("reclick"),
        network=predictor.settings.network.name,
        score_kind=predictor.calibration.meaning,
        tables=precision,
        inputs=inputs,
        pipeline=pipeline,
        checksums={path.name: digest(path) for path in sorted(folder.iterdir())},
    )
    (folder / manifest.MANIFEST).write_bytes(written.model_dump_json(indent=1).encode())
    return written


def _requirements() -> str:
    """Those of reclick, with ONNX Runtime in place of PyTorch."""
    lines = metadata.requires("reclick") or []
    kept = [line for line in lines if "extra ==" not in line and not line.startswith("torch")]
    return "\n".join([*kept, "onnxruntime", ""])


def _opened(folder: Path) -> ExportedModel:
    try:
        return load_export(folder)
    except ReclickError:
        raise
    except Exception as error:  # ONNX Runtime's errors share no base of their own.
        raise ExportError(
            f"ONNX Runtime cannot run this network ({first_line(error)}). Nothing was written. "
            "Upgrade onnxruntime, or do without that operation. `reclick serve` needs no export."
        ) from error
