"""A model's banks: those in use in memory, and the others in files."""

from collections.abc import Callable, Collection

from reclick.embeddings import Bank
from reclick.model.storage import Scratch, StoredFile, reading
from reclick.ranks import ALONE, Ranks


class BankStore:
    def __init__(
        self, files: list[StoredFile | None], scratch: Scratch, ranks: Ranks = ALONE
    ) -> None:
        self.files = list(files)
        """None for a bank that was never trained. A bank in memory may be newer than its file."""
        self.scratch = scratch
        self.ranks = ranks
        """The ranks that the banks are sharded over."""
        self._held: dict[int, Bank] = {}
        self._changed: set[int] = set()

    def __len__(self) -> int:
        return len(self.files)

    def get(
        self,
        at: int,
        period: int,
        load: Callable[[StoredFile | None], Bank],
        to_change: bool,
        beside: Collection[int] = (),
    ) -> Bank:
        """Bank `at` with the rows of `period`. Others leave memory, unless they are `beside` it."""
        if at not in self._held or self._held[at].period != period:
            self.release(staying={*beside} - {at})
            self._held[at] = load(self.files[at])
        if to_change:
            self._changed.add(at)
        return self._held[at]

    def fill(self, bank: Bank, file: StoredFile) -> None:
        if self.ranks.is_job:
            from reclick.model.shards import read_shards

            read_shards(bank, file, self.ranks)
        else:
            with reading(file.path):
                bank.load_state_dict(file.tensors())

    def pin_unread(self) -> None:
        """Another writer may remove the version that holds the banks which are not in memory."""
        for at, file in enumerate(self.files):
            if file is not None and file.scratch is None and at not in self._held:
                file.pin()

    def flushed(self) -> list[StoredFile | None]:
        """Every bank as a file."""
        for at in self._held:
            self._flush(at)
        return list(self.files)

    def release(self, staying: Collection[int] = ()) -> list[StoredFile | None]:
        """Write all the banks but those `staying` to files, and free their memory."""
        for at in sorted(self._held.keys() - staying):
            self._flush(at)
            del self._held[at]
        return list(self.files)

    def _flush(self, at: int) -> None:
        file = self.files[at]
        if self.ranks.is_job:
            from reclick.model.shards import write_shards

            if at in self._changed:
                self.files[at] = write_shards(self._held[at], self.scratch.parent, self.ranks)
        # A model folder may be moved or replaced, and the bank in memory must outlive that.
        elif at in self._changed or (file is not None and file.scratch is None):
            self.files[at] = self.scratch.write(self._held[at].state_dict())
        self._changed.discard(at)
