"""Once round the loop: train, serve, recommend, send events, update, and see the server switch.

python examples/production_loop.py       It needs the extra `serve`, and leaves no files.
"""

import json
import socket
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.request
from contextlib import chdir

import reclick

RECLICK = [sys.executable, "-m", "reclick"]
USER = {"user": 3, "device": "phone"}


def ask(port: int, route: str, body: dict | None = None) -> dict:
    data = None if body is None else json.dumps(body, default=str).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://127.0.0.1:{port}/{route}", data) as reply:
        return json.load(reply)


def wait_for(version: str, port: int, server: subprocess.Popen) -> None:
    while server.poll() is None:
        try:
            if ask(port, "ready")["models"]["control"]["version"] == version:
                return
        except urllib.error.URLError:
            pass
        time.sleep(0.2)
    sys.exit("The server has stopped.")


def show_top(when: str, port: int) -> None:
    reply = ask(port, "recommend", {"context": USER, "k": 3})
    top = ", ".join(f"{each['item']} ({each['score']:.3f})" for each in reply["items"])
    print(f"{when}, version {reply['version']} recommends {top}", flush=True)


def go_round(port: int) -> None:
    log = reclick.simulate(6000)
    past, today = log.head(5000), log.tail(1000)
    reclick.train(past, epochs=2).save("model")
    flags = "--journal", "journal.db", "--port", str(port)
    with subprocess.Popen([*RECLICK, "serve", "model", *flags]) as server:
        try:
            wait_for("000001", port, server)
            show_top("At first", port)
            for batch in today.with_row_index("event_id").iter_slices(100):
                ask(port, "events", {"events": batch.to_dicts()})
            show_top("With today's events", port)
            update = [*RECLICK, "update", "model", "--journal", "journal.db"]
            subprocess.run(update, check=True, stdout=subprocess.DEVNULL)
            wait_for("000002", port, server)
            show_top("After the update", port)
        finally:
            server.terminate()


if __name__ == "__main__":
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free_port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        go_round(free_port)
