"""The journal in a real Redis on the loopback address. `make test-redis` runs these."""

import socket
import subprocess
from contextlib import suppress

import pytest
import redis
from logs import FEW_STEPS
from servers import serving, until

import reclick

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

LOG = reclick.simulate(4500, users=60, items=80).drop("true_probability")
PAST, LATER, LAST = LOG[:3000], LOG[3000:4000], LOG[4000:]
ROWS = LOG.tail(40).drop("label", "timestamp")


class Redis:
    def __init__(self, folder):
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port, self.folder = free.getsockname()[1], folder
        self.address = f"redis://:secret@127.0.0.1:{self.port}/0"
        self.client = redis.Redis.from_url(self.address)

    def start(self, durable=True):
        options = {"port": self.port, "bind": "127.0.0.1", "dir": self.folder, "save": ""}
        options |= {"requirepass": "secret", "appendfsync": "always"}
        options |= {"appendonly": "yes" if durable else "no"}
        words = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
        self.process = subprocess.Popen(["redis-server", *words], stdout=subprocess.DEVNULL)
        until(self.answers)

    def answers(self):
        with suppress(redis.RedisError):
            return self.client.ping()

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def store(tmp_path):
    (store := Redis(tmp_path)).start()
    yield store
    store.kill()


@pytest.fixture
def folder(tmp_path):
    model = reclick.train(PAST, epochs=1, settings={"keep_versions": 1}, **FEW_STEPS)
    model.save(tmp_path / "model")
    return tmp_path / "model"


def send(client, events):
    return client.post("/events", json={"events": events.to_dicts()})


def agree(clients, folder, events):
    expected = pytest.approx(reclick.load(folder).predict(ROWS, events=events), abs=1e-5)
    for client in clients:
        body = {"rows": ROWS.to_dicts()}
        until(lambda c=client, b=body: c.post("/predict", json=b).json()["scores"] == expected)


def test_two_servers_agree_also_after_redis_is_killed_and_restarted(store, folder, capfd):
    later = LATER.with_row_index("event_id")
    with serving(folder, journal=store.address) as a, serving(folder, journal=store.address) as b:
        send(a, later.with_columns(label=0))
        send(b, later.filter(label=1))
        agree([a, b], folder, LATER)
        store.kill()
        refused = send(a, LAST)
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        until(lambda: b.get("/ready").json()["journal"]["lag_seconds"] > 0.5)
        assert (b.get("/ready").status_code, b.get("/ready").json()["journal"]["connected"]) == (
            200,
            False,
        )
        assert "reclick_journal_up 0.0" in b.get("/metrics").text
        agree([a, b], folder, LATER)
        with serving(folder, journal=store.address) as c:
            agree([c], folder, None)
            store.start()
            assert send(b, later.filter(label=1)).json()["accepted"] == 0
            assert send(a, LAST).json()["accepted"] == 500
            agree([a, b, c], folder, LOG[3000:])
    assert "secret" not in capfd.readouterr().err + refused.text


def test_servers_agree_with_a_redis_that_has_lost_its_events(store, folder, capfd):
    with serving(folder, journal=store.address) as a:
        send(a, LATER)
        store.kill()
        store.start(durable=False)
        with serving(folder, journal=store.address) as b:
            send(b, LAST)
            agree([a, b], folder, LAST)
    said = capfd.readouterr().err
    assert "has lost events" in said
    assert "appendonly yes" in said


def test_an_update_reads_it_and_trims_it(store, folder):
    with serving(folder, journal=store.address) as client:
        send(client, LATER.with_row_index("event_id"))
        model = reclick.load(folder)
        assert model.update(None, journal=store.address)["periods"][0]["metrics"]["rows"] == 1000
        send(client, LAST)
        model.save(folder)
        agree([client], folder, LAST)
    assert (store.client.xlen("{reclick}:events"), store.client.zcard("{reclick}:ids")) == (1, 0)
