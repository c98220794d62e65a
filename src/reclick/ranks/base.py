"""The operations that ranks take together. This base class is for a single process."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from torch import Tensor

T = TypeVar("T")


class Ranks:
    """Every rank runs the same code on the same data, and calls these methods in the same order."""

    is_job = False
    """Whether torchrun started this process, even as the only one."""
    rank, count = 0, 1
    name = ""
    """The same on all ranks of a job, and in no other job."""

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    @property
    def seed(self) -> list[int]:
        """What to add to a seed so that each rank draws other numbers."""
        return [self.rank] if self.rank else []

    def take_gpu(self) -> None:
        """From here on, `cuda` means this rank's own GPU."""

    def each(self, action: Callable[[], T]) -> list[T]:
        """What `action` gives on every rank. A user's mistake on one is raised on all."""
        return [action()]

    def by_first(self, action: Callable[[], T]) -> T:
        """Rank 0 alone acts. All get its answer, or its error."""
        return self.each(lambda: [action()] if self.is_first else [])[0][0]

    def first_and_then_others(self, action: Callable[[], T]) -> T:
        """Every rank acts, but the others may use what rank 0 has left in a cache."""
        answers: list[T] = []
        self.by_first(lambda: answers.append(action()))
        self.each(lambda: None if answers else answers.append(action()))
        return answers[0]

    def wait_for_first(self, action: Callable[[], None]) -> None:
        """As `by_first`, but rank 0 waits for nobody, so it may also be the only one to call."""
        action()

    def most(self, number: int) -> int:
        return number

    def add_up(self, values: "Tensor") -> "Tensor":
        """Sum over all ranks, in place."""
        return values

    def copy_from_first(self, tensors: Iterable["Tensor"]) -> None:
        """Overwrite the tensors with those of rank 0."""

    def concatenated(self, values: "Tensor") -> "Tensor":
        """The values of all ranks, in rank order. Each must give equally many."""
        return values


ALONE = Ranks()
