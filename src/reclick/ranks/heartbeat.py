"""A heartbeat: a thread on each rank checks every second that the other ranks are alive.

The work itself cannot tell, since it may rightly wait for hours and NCCL does not notice a lost
peer.
"""

import os
import sys
import threading
from datetime import timedelta
from typing import Any

from torch import distributed as dist

from reclick.errors import first_line

SILENCE = timedelta(minutes=2)
"""After so long without an answer, a rank's machine is taken to be gone."""

_SECONDS_A_BEAT = 1.0
_SECONDS_TO_STOP = 10.0
_LOST = (
    "A rank has died, or cannot be reached, so the job stopped. No saved model has changed. "
    "To go on from the last checkpoint, run the same command with --resume."
)


class Heartbeat:
    def __init__(self, channel: Any) -> None:
        self.is_lost = False
        self._channel, self._news = channel, ""
        self._ending: str | None = None
        """None while this rank works; then empty, or what went wrong."""
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="reclick-heartbeat", daemon=True)
        self._thread.start()

    def stop(self, failure: BaseException | None) -> str:
        """Tell the others how this rank's work ended. Gives what went wrong with theirs."""
        self._ending = "" if failure is None else str(failure) or first_line(failure)
        self._stopped.set()
        self._thread.join()
        return self._news

    def _watch(self) -> None:
        try:
            self._news = self._first_trouble()
        except RuntimeError:
            self._news, self.is_lost = _LOST, True
        if not self._stopped.wait(_SECONDS_TO_STOP):
            # The work is deep in a long computation or a collective, where nothing can reach it.
            if self.is_lost or dist.get_rank() == 0:
                print(f"Error: {self._news}", file=sys.stderr, flush=True)
            os._exit(2)

    def _first_trouble(self) -> str:
        endings: list[str | None] = [None] * dist.get_world_size()
        while None in endings and not any(endings):
            self._stopped.wait(_SECONDS_A_BEAT)
            dist.all_gather_object(endings, self._ending, group=self._channel)
        troubles = [f"On rank {rank}: {ending}" for rank, ending in enumerate(endings) if ending]
        return troubles[0] if troubles and not endings[dist.get_rank()] else ""
