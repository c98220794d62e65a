from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from reclick.cli.options import Json, ModelFolder, Plugins, ReadingFlags

Out = Annotated[Path, Parameter(help="The folder to write. An earlier export in it is replaced.")]
Tables = Annotated[
    Literal["float32", "float16", "int8"],
    Parameter(help="How embeddings are stored; float32 by default."),
]
Rows = Annotated[
    list[str] | None,
    Parameter(help="Labelled rows, to report how the export changes the AUC. Repeatable."),
]
Events = Annotated[str | None, Parameter(help="Newer events for the histories of those rows.")]
Join = Annotated[list[str] | None, Parameter(help="A newer table for those rows. Repeatable.")]


def export(
    model: ModelFolder,
    /,
    *,
    out: Out,
    tables: Tables = "float32",
    data: Rows = None,
    events: Events = None,
    join: Join = None,
    plugin: Plugins = None,
    json: Json = False,
    reading: ReadingFlags = ReadingFlags(),
) -> dict[str, Any]:
    """Write a model as ONNX, to score rows without PyTorch."""
    from reclick.display.export import show_export
    from reclick.display.text import console
    from reclick.serving.export import writer

    with console(stderr=True).status("Exporting and checking"):
        result = writer.export(
            model, out, tables=tables, data=data, events=events, join=join, **reading.keywords()
        )
    if not json:
        show_export(console(stderr=False), result)
    return result
