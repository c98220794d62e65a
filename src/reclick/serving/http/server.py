"""The process: its socket, the thread that follows the model folders, and how it stops."""

import asyncio
import ctypes
import gc
import ipaddress
import itertools
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from reclick.errors import InputError, first_line
from reclick.serving.http.app import Routes
from reclick.serving.http.feed import log
from reclick.serving.http.service import Service
from reclick.serving.http.settings import TOKEN_VARIABLE, ServerSettings

_SECONDS_TO_FINISH = 30
_SECONDS_BETWEEN_READS = 0.1
_READS_BETWEEN_TRIMS = 20
_SECONDS_IDLE = 75
"""Longer than load balancers keep a connection, or they would use one that has just been closed."""


class Server:
    """Takes the port and loads the models at once, and listens only when it is `run`."""

    def __init__(self, settings: ServerSettings) -> None:
        self._settings, self._stopped = settings, threading.Event()
        self._socket = _bound(settings.host, settings.port)
        try:
            self.service = Service(settings)
        except BaseException:
            self._socket.close()
            raise
        self.routes = Routes(self.service)
        config = uvicorn.Config(
            self.routes.app(),
            log_config=None,
            access_log=False,
            lifespan="off",
            http=_Connection,
            ws="none",
            server_header=False,
            timeout_keep_alive=_SECONDS_IDLE,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        self._uvicorn = _Draining(config, self.routes, settings.drain)
        self.address, port = self._socket.getsockname()[:2]
        self.url = f"http://{f'[{self.address}]' if ':' in self.address else self.address}:{port}"

    def run(self) -> None:
        """Until a signal or `stop`. Requests that are under way are answered first."""
        followers = [
            threading.Thread(target=self._follow, name="reclick-versions", daemon=True),
            threading.Thread(target=self._follow_journal, name="reclick-journal", daemon=True),
        ]
        with _logging(), self._socket, self.service.journal, self.routes.worker, self.routes.keeper:
            self._socket.listen(self._uvicorn.config.backlog)
            self._announce()
            for follower in followers:
                follower.start()
            try:
                self._uvicorn.run([self._socket])
            finally:
                self._stopped.set()
                for follower in followers:
                    follower.join()
            log.info("Stopped.")

    def stop(self) -> None:
        self._uvicorn.handle_exit(0, None)

    def _announce(self) -> None:
        settings = self._settings
        if warning := exposure(self.address, settings.token):
            log.warning("%s", warning)
        for arm, model in self.service.models.items():
            share = settings.share if arm == "treatment" else 1 - settings.share
            part = f" is the {arm}, for {100 * share:g}% of users" * bool(settings.treatment)
            served = model.served
            log.info(
                "%s%s: version %s, which gives a %s.",
                model.path,
                part,
                served.version,
                served.scorer.score_kind,
            )
        journal = self.service.journal
        if journal.kind == "memory":
            log.info("Events are held in memory, and a restart loses them. --journal keeps them.")
        elif not self.service.intake.state.connected:
            log.warning("%s cannot be reached, so scoring starts without its events.", journal.name)
        elif warning := journal.warning():
            log.warning("%s", warning)
        log.info("Serving on %s, with its pages at %s/docs. Ctrl+C stops it.", self.url, self.url)

    def _follow_journal(self) -> None:
        """For the events that other servers are told."""
        for reads in itertools.count(1):
            if self._stopped.wait(_SECONDS_BETWEEN_READS):
                return
            if not reads % _READS_BETWEEN_TRIMS:
                _trim_heap()
            try:
                self.service.intake.follow()
            except Exception:
                log.exception("The journal's events cannot be taken in.")
                self._stopped.wait(_SECONDS_TO_FINISH)

    def _follow(self) -> None:
        has_loaded = False
        while not self._stopped.wait(self._settings.poll):
            # By now the last requests have let go of the version before.
            if has_loaded:
                gc.collect()
                _trim_heap()
            has_loaded = any([model.refresh() for model in self.service.models.values()])  # noqa: C419


class _Connection(HttpToolsProtocol):
    """It is idle until a request's headers are whole.

    uvicorn's own timer starts only after a reply, and any byte stops it for good.
    """

    _idle: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_headers()

    def on_headers_complete(self) -> None:
        self._idle.cancel()
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        # The cycle is the newest request's, which may have been sent before this reply.
        if self.cycle.response_complete and not self.transport.is_closing():
            self._await_headers()

    def connection_lost(self, exc: Exception | None) -> None:
        self._idle.cancel()
        super().connection_lost(exc)

    def _await_headers(self) -> None:
        self._idle = self.loop.call_later(self.timeout_keep_alive, self.transport.close)


class _Draining(uvicorn.Server):
    """After one signal it serves for `seconds` more, for load balancers. A second stops it now."""

    def __init__(self, config: uvicorn.Config, routes: Routes, seconds: float) -> None:
        super().__init__(config)
        self._routes, self._seconds, self._ends = routes, seconds, float("inf")

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.force_exit = self.should_exit
        self._ends = time.monotonic() + self._seconds * (not self._routes.is_draining)
        self._routes.is_draining = True

    async def on_tick(self, counter: int) -> bool:
        self.should_exit |= time.monotonic() >= self._ends
        return await super().on_tick(counter)


def exposure(address: str, token: str | None) -> str | None:
    if token or ipaddress.ip_address(address).is_loopback:
        return None
    return (
        f"{address} can be reached from other machines, and no token is set, so anyone there can "
        f"use the model. Set {TOKEN_VARIABLE}, or listen on 127.0.0.1."
    )


def _bound(host: str, port: int) -> socket.socket:
    made = None
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        # For a name such as localhost, clients expect IPv4.
        family, kind, protocol, _, address = min(found, key=lambda f: f[0] != socket.AF_INET)
        made = socket.socket(family, kind, protocol)
        if os.name == "posix":
            made.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        made.bind(address)
    except (OSError, UnicodeError) as error:
        if made is not None:
            made.close()
        raise InputError(
            f"reclick cannot listen on {host}, port {port} ({first_line(error)}). "
            "Choose another --port or --host."
        ) from error
    return made


def _trim_heap() -> None:
    """glibc keeps what was freed unless it is asked. Versions and events would add to that."""
    if sys.platform == "linux":
        with suppress(OSError, AttributeError):
            ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def _logging() -> Iterator[None]:
    handler = logging.StreamHandler()
    handler.setFormatter(
        logging.Formatter("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
    )
    levels = {log: logging.INFO, logging.getLogger("uvicorn.error"): logging.WARNING}
    for logger, level in levels.items():
        logger.setLevel(level)
        logger.addHandler(handler)
    try:
        yield
    finally:
        for logger in levels:
            logger.removeHandler(handler)
