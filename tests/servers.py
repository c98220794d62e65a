"""A real server in a thread, on a free port of the loopback address."""

import threading
import time
from contextlib import contextmanager

import httpx

from reclick.serving.http import Server, settings_from


@contextmanager
def running(server):
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        until(lambda: server._uvicorn.started)
        with httpx.Client(base_url=server.url, trust_env=False, verify=False, timeout=60) as client:
            client.server = server
            yield client
    finally:
        server.stop()
        server.stop()
        thread.join()


def serving(model, **flags):
    """Gives a client, whose `server` is the server."""
    return running(Server(settings_from(model=model, **{"port": 0, "poll": 0.02} | flags)))


def until(condition):
    ends = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < ends
        time.sleep(0.01)
