"""Writing frames in the format that the file's name asks for."""

import gzip
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import polars as pl

from reclick.errors import InputError, first_line
from reclick.files import replacing

_FORMULA = r"^(\s*[=+\-@]|[\t\r])"
_NUMBER = r"^\s*[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?\s*$"


def check_writable(path: Path) -> None:
    """Refuse a name that cannot be written, before any work is spent on its content."""
    _format(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")


def write(frames: pl.DataFrame | Iterable[pl.DataFrame], path: Path) -> None:
    """Write all of `frames`, one at a time, or leave what was at `path` as it was."""
    kind, zipped = _format(path)
    frames = [frames] if isinstance(frames, pl.DataFrame) else frames
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch:
            if kind == ".parquet":
                _write_parquet(frames, scratch)
                return
            with (
                scratch.open("wb") as file,
                gzip.GzipFile("", "wb", 6, file, mtime=0) if zipped else nullcontext(file) as out,
            ):
                for text in as_csv(frames, "\t" if kind == ".tsv" else ","):
                    out.write(text.encode())
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{path} cannot be written ({first_line(error)}). Choose another place."
        ) from error


def as_csv(frames: Iterable[pl.DataFrame], separator: str = ",") -> Iterator[str]:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    for at, frame in enumerate(frames):
        if not at:
            names = _inert(pl.Series(frame.columns)).to_frame().transpose()
            yield names.write_csv(separator=separator, include_header=False)
        for rows in frame.iter_slices(100_000):
            cells = pl.DataFrame([_inert(as_cells(column)) for column in rows.get_columns()])
            yield cells.write_csv(separator=separator, include_header=False)


def as_cells(values: pl.Series) -> pl.Series:
    """Numbers, booleans or text. Lists and records become JSON."""
    if values.dtype.is_integer() or values.dtype.is_float() or values.dtype == pl.Boolean:
        return values
    if values.dtype.is_nested():
        text = values.to_frame("v").to_struct(values.name).struct.json_encode()
        return text.str.strip_prefix('{"v":').str.strip_suffix("}").set(values.is_null(), None)
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    return values.dt.to_string() if values.dtype.is_temporal() else values.cast(pl.String)


def _inert(values: pl.Series) -> pl.Series:
    if values.dtype != pl.String:
        return values
    runs = (values.str.contains(_FORMULA) & ~values.str.contains(_NUMBER)).fill_null(False)
    return ("'" + values).zip_with(runs, values).alias(values.name)


def _write_parquet(frames: Iterable[pl.DataFrame], path: Path) -> None:
    # A column's type is settled only by the last frame, so the frames wait on the disk.
    with tempfile.TemporaryDirectory(
        prefix=f"{path.name}.", dir=path.parent, ignore_cleanup_errors=True
    ) as folder:
        waiting = []
        for at, frame in enumerate(frames):
            frame.write_ipc(piece := Path(folder, f"{at}.arrow"), compression="lz4")
            waiting.append(pl.scan_ipc(piece, glob=False, hive_partitioning=False))
        pl.concat(waiting, how="vertical_relaxed").sink_parquet(path)


def _format(path: Path) -> tuple[str, bool]:
    name = path.name.lower()
    for kind in (".csv", ".tsv", ".parquet"):
        if name.endswith(kind) or (kind != ".parquet" and name.endswith(f"{kind}.gz")):
            return kind, name.endswith(".gz")
    raise InputError(
        f"The name {path} gives no format. End it in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
    )
