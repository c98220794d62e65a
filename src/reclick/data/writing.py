"""Writing a frame in the format that the file's name asks for."""

from pathlib import Path

import polars as pl

from reclick.errors import InputError, first_line
from reclick.files import replacing


def check_writable(path: Path) -> None:
    """Refuse a name that cannot be written, before any work is spent on its content."""
    _format(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")


def write(frame: pl.DataFrame, path: Path) -> None:
    """Write all of `frame`, or leave what was at `path` as it was."""
    kind, zipped = _format(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as scratch, scratch.open("wb") as file:
            if kind == ".parquet":
                frame.write_parquet(file)
            else:
                separator = "\t" if kind == ".tsv" else ","
                frame.write_csv(
                    file, separator=separator, compression="gzip" if zipped else "uncompressed"
                )
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(
            f"{path} cannot be written ({first_line(error)}). Choose another place."
        ) from error


def _format(path: Path) -> tuple[str, bool]:
    name = path.name.lower()
    for kind in (".csv", ".tsv", ".parquet"):
        if name.endswith(kind) or (kind != ".parquet" and name.endswith(f"{kind}.gz")):
            return kind, name.endswith(".gz")
    raise InputError(
        f"The name {path} gives no format. End it in .csv, .tsv, .csv.gz, .tsv.gz or .parquet."
    )
