"""Cores that long jobs share. One that no job needs helps with the short tasks of the others."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import partial

Task = Callable[[], object]


class _Membership(threading.local):
    crew: "Crew | None" = None


_own = _Membership()


class Crew:
    """The thread that makes it leads it, holds one of its `cores`, and must `close` it."""

    def __init__(self, cores: int, most_jobs: int) -> None:
        self.spare = cores - 1
        """It may be -1 when the leader has rested, until a job or a helper ends."""
        self._cores, self._free_places = cores, most_jobs
        self._jobs: deque[Task] = deque()
        self._lock, self._leader = threading.Lock(), threading.get_ident()
        self._pool = ThreadPoolExecutor(2 * cores, "reclick-crew", self._join)
        self._before = _own.crew
        self._join()

    @staticmethod
    def at_work() -> "Crew | None":
        """This thread's crew, unless it leads that one and has all the cores to itself."""
        if (crew := _own.crew) is None:
            return None
        is_alone = crew.spare == crew._cores - 1 and threading.get_ident() == crew._leader
        return None if is_alone else crew

    def queue(self, job: Task) -> None:
        """It starts once a core is spare, and must itself hand on its result or its error."""
        self._jobs.append(job)
        self._give()

    def share(self, work: Callable[[Callable[[], bool]], None], wanted: Callable[[], int]) -> None:
        """Run `work` here, and on spare cores while so many helpers are `wanted`.

        Before each of its tasks, `work` asks the function that it is given whether to go on.
        """
        helpers, helping = list[Future[None]](), partial(work, lambda: self.spare >= 0)

        def call_for_help() -> bool:
            with self._lock:
                for _ in range(min(self.spare, wanted())):
                    self.spare -= 1
                    helpers.append(self._pool.submit(self._run, helping, places=0))
            return True

        work(call_for_help)
        wait(helpers)

    @contextmanager
    def resting(self) -> Iterator[None]:
        """Lend the leader's core while it waits."""
        self._give(cores=1)
        try:
            yield
        finally:
            self._give(cores=-1)

    def close(self) -> None:
        """Drop the jobs that have not begun, and wait for the others."""
        _own.crew = self._before
        with self._lock:
            self._jobs.clear()
            # No core is ever spare again, so nothing more is sent to the pool.
            self.spare -= 2 * self._cores
        self._pool.shutdown()

    def _join(self) -> None:
        _own.crew = self

    def _run(self, work: Task, places: int) -> None:
        try:
            work()
        finally:
            self._give(1, places)

    def _give(self, cores: int = 0, places: int = 0) -> None:
        with self._lock:
            self.spare, self._free_places = self.spare + cores, self._free_places + places
            while self._jobs and min(self.spare, self._free_places) > 0:
                self.spare, self._free_places = self.spare - 1, self._free_places - 1
                self._pool.submit(self._run, self._jobs.popleft(), places=1)
