"""A model's banks: one in memory, and the others in files."""

from collections.abc import Callable

from reclick.embeddings import Bank
from reclick.model.storage import Scratch, StoredFile


class Shelf:
    def __init__(self, files: list[StoredFile | None], scratch: Scratch) -> None:
        self.files = list(files)
        """None for a bank that was never trained. That of the bank in memory may be out of date."""
        self.scratch = scratch
        self._held: tuple[int, Bank] | None = None
        self._changed = False

    def __len__(self) -> int:
        return len(self.files)

    def get(
        self, at: int, period: int, load: Callable[[StoredFile | None], Bank], to_change: bool
    ) -> Bank:
        """Bank `at` with the rows of `period`. Any other leaves memory before `load` is called."""
        if self._held is None or (self._held[0], self._held[1].period) != (at, period):
            self.release()
            self._held = at, load(self.files[at])
        self._changed |= to_change
        return self._held[1]

    def flushed(self) -> list[StoredFile | None]:
        """Every bank as a file."""
        if self._held is not None:
            at, bank = self._held
            file = self.files[at]
            # A model folder may be moved or replaced, and the bank in memory must outlive that.
            if self._changed or (file is not None and file.scratch is None):
                self.files[at], self._changed = self.scratch.write(bank.state_dict()), False
        return list(self.files)

    def release(self) -> list[StoredFile | None]:
        """Every bank as a file, and none in memory."""
        files = self.flushed()
        self._held = None
        return files
