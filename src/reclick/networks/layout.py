"""What a network is told about the data, in order to size itself."""

from dataclasses import dataclass

from reclick.data import Encoder, Schema, in_name_order, name_order, table_of
from reclick.embeddings import Field


@dataclass(frozen=True)
class History:
    """Lists that describe the same past events, such as their items and their categories."""

    fields: tuple[Field, ...]
    candidate: tuple[Field, ...]
    """For each of `fields`, the column with the same fact about the row's own item."""


@dataclass(frozen=True)
class Layout:
    fields: tuple[Field, ...]
    """Every embedded column but the histories: IDs, bucketed numbers and unordered lists."""
    histories: tuple[History, ...]
    dense: int
    """The width of the scaled numbers and vectors."""
    dim: int
    outputs: int
    user: Field | None = None
    item: Field | None = None
    heads: tuple[int, ...] = ()
    """How many of the outputs each outcome has, in order."""

    @classmethod
    def of(
        cls, schema: Schema, encoder: Encoder, dim: int, outputs: int, numbers: int = 0
    ) -> "Layout":
        """`numbers` is the width of the dense inputs that are no columns."""
        scalers = encoder.transforms.scalers
        columns = sorted(
            (c for c in schema.features if c.name not in scalers), key=lambda c: name_order(c.name)
        )
        sequences = sorted(map(in_name_order, schema.sequences), key=lambda s: name_order(s[0]))
        fields = {c.name: Field(c.name, table_of(c)) for c in columns}
        histories = tuple(
            History(
                tuple(fields[name] for name in names),
                tuple(fields[fields[name].vocabulary] for name in names),
            )
            for names in sequences
        )
        return cls(
            fields=tuple(fields[column.name] for column in columns if not column.history_of),
            histories=histories,
            dense=numbers + sum(scaler.width for scaler in scalers.values()),
            dim=dim,
            outputs=outputs,
            user=fields.get(schema.name_of("user") or ""),
            item=fields.get(schema.name_of("item") or ""),
        )

    @property
    def all_fields(self) -> tuple[Field, ...]:
        """With the histories too, for networks that pool them like any other list."""
        return self.fields + tuple(field for history in self.histories for field in history.fields)

    def width(self, fields: tuple[Field, ...]) -> int:
        return len(fields) * self.dim

    @property
    def flat_width(self) -> int:
        """That of all the fields side by side, with the dense inputs."""
        return self.width(self.all_fields) + self.dense
