"""Running kernels side by side, on as many threads as PyTorch is set to use.

PyTorch's OpenMP threads spin for a while after each operation, so a second pool would fight them
for the cores. Where the platform allows it, the tasks therefore run on those very threads.
"""

import ctypes
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from functools import cache, partial
from typing import Any, TypeVar

import torch

from reclick.kernels.crew import Crew, Task

_Result = TypeVar("_Result")
_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
_LEAST_SECONDS_A_TASK = 1e-4
_PIECE = 2e-3


def shares_for(seconds: float) -> int:
    """Into how many tasks to cut work that would take one thread about so long."""
    return max(min(int(seconds / _LEAST_SECONDS_A_TASK), torch.get_num_threads()), 1)


def pieces_for(seconds: float) -> int:
    """The same, but long work is cut finer, so that a thread that is held up takes less of it."""
    shares = shares_for(seconds)
    return shares if shares == 1 else shares * min(max(int(seconds / shares / _PIECE), 1), 4)


def free_threads() -> int:
    """How many would work on this thread's tasks right now. No result may depend on it."""
    return 1 + max(crew.spare, 0) if (crew := Crew.at_work()) else torch.get_num_threads()


def run_all(tasks: Iterable[Task], threads: int) -> None:
    """No task may depend on another, or on the thread that takes it."""
    waiting, failures = deque(tasks), list[BaseException]()
    count, finished = len(waiting), list[object]()
    if min(threads, count) <= 1:
        for task in waiting:
            task()
        return

    def work(_: object = None, goes_on: Callable[[], bool] = lambda: True) -> None:
        try:
            while goes_on() and (task := _next(waiting)) is not None:
                finished.append(task())
        except BaseException as failure:
            failures.append(failure)

    if crew := Crew.at_work():
        crew.share(lambda goes_on: work(None, goes_on), lambda: min(len(waiting), threads) - 1)
    elif parallel := _openmp():
        parallel(_Callback(work), None, torch.get_num_threads(), 0)
    else:
        helpers = min(threads, count, torch.get_num_threads()) - 1
        others = [_pool().submit(work) for _ in range(helpers)]
        work()
        wait(others)
    if failures:
        raise failures[0]
    if len(finished) < count:
        # Ctrl-C came between the callback's start and its `try`, where ctypes drops it.
        raise KeyboardInterrupt


def results_of(tasks: Sequence[Callable[[], _Result]], threads: int) -> list[_Result]:
    """As `run_all`, with what each task gives."""
    found: dict[int, _Result] = {}

    def run(at: int) -> None:
        found[at] = tasks[at]()

    run_all([partial(run, at) for at in range(len(tasks))], threads)
    return [found[at] for at in range(len(tasks))]


def _next(waiting: deque[Task]) -> Task | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


@cache
def _openmp() -> Any:
    """The entry point of the runtime that PyTorch is linked to, or None."""
    try:
        parallel = ctypes.CDLL(torch._C.__file__).GOMP_parallel
    except (AttributeError, OSError):
        return None
    parallel.argtypes = [_Callback, ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    parallel.restype = None
    return parallel


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(thread_name_prefix="reclick-kernels")
