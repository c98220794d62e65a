"""Ways of writing that only a whole source shows. How a row is read never depends on them."""

from dataclasses import dataclass

from reclick.data.parse import clocks, numbers
from reclick.data.parse.cells import reject
from reclick.data.parse.chunk import Chunk
from reclick.data.parse.typed_columns import conform, locating
from reclick.data.parse.typed_rows import label_column
from reclick.data.parse.values import label_numbers
from reclick.data.schema.notices import Notices
from reclick.data.schema.roles import Schema


@dataclass
class Spellings:
    """Watches the chunks of one source."""

    schema: Schema
    notices: Notices
    _negative: int | None = None

    def check_labels(self, table: Chunk) -> None:
        """Negatives are 0 or else -1. Beside 0, a -1 often means that the label is unknown.

        Rows that are skipped for it are those that differ from training's.
        """
        label = label_column(table, self.schema)
        if label is None or label.real or label.threshold is not None:
            return
        if (name := table.find(label.name)) is None:
            return
        with locating(table, name):
            labels = label_numbers(table.frame[name])
            if self._negative is None:
                negatives = labels.filter(labels.is_in([0.0, -1.0]))
                if negatives.is_empty():
                    return
                self._negative = label.negative if table.skips_broken else int(negatives[0])
            others = "training's" if table.skips_broken else "earlier"
            reject(
                table.frame[name],
                labels == -1 - self._negative,
                f"but {others} negatives are {self._negative}. Write them one way, or count both "
                "as negative with --set columns.threshold=1.",
            )

    def warn_of_doubts(self, table: Chunk) -> None:
        for column in self.schema.read:
            if (name := table.find(column.name)) is None:
                continue
            if column.role in ("number", "weight") and table.comma is None:
                if numbers.contradict(table.frame[name], column.comma):
                    self.notices.warn(
                        f"{table.name} marks decimals in {name!r} otherwise than training did, so "
                        "values such as 1.234 or 1,234 may be misread. State its mark with "
                        "--set read.decimal=comma or point."
                    )
            elif column.clock and not table.find(column.clock):
                moments = conform(table, [column], self.schema.time_format).to_series()
                if clocks.are_whole_days(moments):
                    self.notices.warn(
                        f"{table.name} has no column {column.clock!r}, so its rows count as of "
                        f"midnight. Add it, or write the time of day into {name!r}."
                    )
