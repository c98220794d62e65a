"""Which arm of an A/B test a user is in."""

import hashlib
from dataclasses import dataclass
from typing import Literal

from reclick.data import Column, Records, Schema
from reclick.errors import InputError

Arm = Literal["control", "treatment"]


@dataclass(frozen=True)
class Experiment:
    share: float
    salt: str
    split_by: str | None

    def column(self, schema: Schema) -> Column:
        name = self.split_by or schema.name_of("user")
        if name is None:
            raise InputError(
                "This model has no user column, by which an A/B test would split. "
                "Name a column of the requests with --split-by."
            )
        return Column(name=name, role="user", reason="")

    def arms(self, records: Records, schema: Schema) -> list[Arm]:
        """For each row. 7 and "7" are one user, as they are to the model."""
        column, records = self.column(schema), records.spelled_as(schema)
        records.require(column.name, "it picks the arm of the A/B test. Give a value, or null")
        users = records.series(column).to_list()
        arms = {user: self.arm_of(user) for user in set(users)}
        return [arms[user] for user in users]

    def arm_of(self, user: int | str | None) -> Arm:
        """A user's hash is fixed, so a larger share takes nobody out of the treatment."""
        if user is None:
            return "control"
        digest = hashlib.sha256(f"{self.salt}:{user}".encode(errors="surrogateescape")).digest()
        return "treatment" if int.from_bytes(digest[:8]) < self.share * 2**64 else "control"
