"""POST /events, the journal, and updates from it."""

import shutil
import sqlite3
import time
from contextlib import closing

import numpy as np
import polars as pl
import pytest
from logs import FEW_STEPS, as_kinds_of_event
from servers import serving, until

import reclick
from reclick.journal import open_journal

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

LOG = reclick.simulate(4500, users=60, items=80).drop("true_probability")
PAST, LATER, LAST = LOG[:3000], LOG[3000:4000], LOG[4000:]
ROWS = LOG.tail(40).drop("label", "timestamp")
EVENT = LATER.row(0, named=True)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    reclick.train(PAST, epochs=1, **FEW_STEPS).save(path := tmp_path_factory.mktemp("model"))
    return path


@pytest.fixture
def folder(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "model")


@pytest.fixture
def journal(tmp_path):
    return str(tmp_path / "journal.db")


def send(client, events):
    events = events.to_dicts() if isinstance(events, pl.DataFrame) else events
    reply = client.post("/events", json={"events": events})
    assert reply.status_code == 200, reply.text
    return reply.json()


def scores(client, rows=ROWS):
    return client.post("/predict", json={"rows": rows.to_dicts()}).json()["scores"]


def expected(folder, events, rows=ROWS):
    return pytest.approx(reclick.load(folder).predict(rows, events=events), abs=1e-5)


def served(client, version):
    until(lambda: client.get("/ready").json()["models"]["control"]["version"] == version)


def held(journal):
    with open_journal(journal) as opened:
        return sum(len([*each.numbered()]) for each in opened.read(0, 999).entries)


def test_events_count_once_across_a_restart_an_update_and_a_rollback(folder, journal):
    with serving(folder, journal=journal) as client:
        assert send(client, LATER) == {"accepted": 1000, "duplicates": 0}
        assert scores(client) == expected(folder, LATER) != expected(folder, None)
    with serving(folder, journal=journal) as client:
        assert scores(client) == expected(folder, LATER)
        model, by_file = reclick.load(folder), reclick.load(folder)
        model.update(None, journal=journal)
        by_file.update(LATER)
        assert model.predict(ROWS) == pytest.approx(by_file.predict(ROWS), abs=1e-5)
        send(client, LAST)
        model.save(folder)
        served(client, "000002")
        assert scores(client) == expected(folder, LAST)
        reclick.rollback(folder)
        served(client, "000001")
        assert scores(client) == expected(folder, LOG[3000:])


def test_without_a_journal_it_says_so_and_an_update_from_files_doubles_nothing(folder, capfd):
    with serving(folder) as client:
        assert client.get("/ready").json()["journal"]["kind"] == "memory"
        send(client, LOG[3000:].with_columns(label=0))
        send(client, LOG[3000:].filter(label=1))
        model = reclick.load(folder)
        model.update(LATER)
        model.save(folder)
        served(client, "000002")
        assert scores(client) == expected(folder, LAST)
    assert "held in memory" in capfd.readouterr().err


def test_an_event_id_makes_a_repeat_harmless_but_lets_the_click_through(folder, journal):
    shown = LATER.with_row_index("event_id").with_columns(label=0)
    clicks = LATER.with_row_index("event_id").filter(label=1)
    with serving(folder, journal=journal) as client:
        assert send(client, pl.concat([shown, shown.head(5)]))["duplicates"] == 5
    with serving(folder, journal=journal) as client:
        assert send(client, shown) == {"accepted": 0, "duplicates": 1000}
        send(client, clicks.select("event_id", "user", "item", "timestamp", "label"))
        assert scores(client) == expected(folder, LATER)


@pytest.mark.parametrize(
    ("change", "field", "words"),
    [
        ({"price": "cheap"}, "price", "not a number"),
        ({"timestamp": int(time.time()) + 10**6}, "timestamp", "in the future"),
        ({"timestamp": 17}, "timestamp", "no date"),
        ({"label": ...}, "label", "is missing"),
        ({"label": "maybe"}, "label", "maybe"),
        ({"user": ...}, "user", "is missing"),
        ({"item": None}, "item", "is missing"),
        ({"event_id": [1]}, "event_id", "whole number"),
    ],
)
def test_a_batch_with_a_fault_is_refused_whole(trained, journal, change, field, words):
    bad = {name: value for name, value in (EVENT | change).items() if value is not ...}
    with serving(trained, journal=journal) as client:
        reply = client.post("/events", json={"events": [EVENT, bad]})
    assert (reply.status_code, reply.json()["field"]) == (422, f"events[1].{field}")
    assert words in reply.json()["detail"]
    assert held(journal) == 0


def test_it_needs_the_token_and_keeps_to_the_limits(trained, monkeypatch):
    monkeypatch.setenv("RECLICK_TOKEN", "secret")
    with serving(trained, max_rows=2) as client:
        assert client.post("/events", json={"events": [EVENT]}).status_code == 401
        client.headers["authorization"] = "Bearer secret"
        assert client.post("/events", json={"events": [EVENT] * 3}).status_code == 413
        assert send(client, []) == {"accepted": 0, "duplicates": 0}


def test_a_new_item_joins_the_catalogue_with_its_attributes_and_outlasts_an_update(folder, journal):
    new = {"item": "fresh", "category": EVENT["category"], "price": 3.5}
    row = pl.DataFrame([{"user": 1, "item": "fresh", "device": "phone"}])

    def check(events):
        reply = client.post("/recommend", json={"context": {"user": 1}, "k": 100}).json()
        assert "fresh" in [each["item"] for each in reply["items"]]
        joined = reclick.load(folder).predict(row, join=pl.DataFrame([new]), events=events)
        assert scores(client, row) == pytest.approx(joined, abs=1e-5)

    with serving(folder, journal=journal) as client:
        send(client, [new, *LATER.to_dicts()])
        check(LATER)
        model = reclick.load(folder)
        model.update(None, journal=journal)
        model.save(folder)
        served(client, "000002")
        check(None)


def test_young_events_wait_but_a_late_click_goes_with_its_settled_impression(folder, journal, run):
    young = LAST.with_columns(timestamp=int(time.time()) - 500 + pl.int_range(pl.len()))
    with serving(folder, journal=journal) as client:
        for events in (LATER.with_columns(label=0), young, LATER.filter(label=1)):
            send(client, events)
        done = run("update", folder, "--journal", journal, "--json")
        assert done.json["periods"][0]["positives"] == LATER["label"].sum()
        assert "500 events have not settled" in done.err
        served(client, "000002")
        assert scores(client) == expected(folder, young)
        assert "shorter --settle" in run("update", folder, "--journal", journal).err
        assert run("update", folder, "--journal", journal, "--resume").status == 0
        rest = run("update", folder, "--journal", journal, "--settle", "0", "--json").json
        assert rest["periods"][0]["metrics"]["rows"] == 500
        served(client, "000003")
        assert scores(client) == expected(folder, None)


def test_since_drops_a_bad_stretch_that_the_gate_held_back(folder, journal):
    with serving(folder, journal=journal) as client:
        send(client, pl.concat([LATER.with_columns(label=1), LAST], how="vertical_relaxed"))
    model = reclick.load(folder)
    with pytest.raises(reclick.HeldBackError):
        model.update(None, journal=journal)
    summary = model.update(None, journal=journal, since=LAST["timestamp"][0])
    assert summary["periods"][0]["metrics"]["rows"] == 500
    with pytest.raises(reclick.AlreadyTrainedError, match="no event that this model lacks"):
        model.update(None, journal=journal)


def test_kinds_of_event_are_matched_for_an_update_as_in_a_file(tmp_path, journal):
    past, later = as_kinds_of_event(PAST), as_kinds_of_event(LATER)
    reclick.train(past, epochs=1, **FEW_STEPS).save(folder := tmp_path / "model")
    with serving(folder, journal=journal) as client:
        send(client, later)
    model, by_file = reclick.load(folder), reclick.load(folder)
    model.update(None, journal=journal)
    by_file.update(later)
    assert model.predict(ROWS) == pytest.approx(by_file.predict(ROWS), abs=1e-5)
    assert model.read_journal(journal)["click"].sum() == LATER["label"].sum()


def test_the_journal_is_trimmed_behind_the_oldest_version_of_either_arm(tmp_path, journal):
    model = reclick.train(PAST, epochs=1, settings={"keep_versions": 2}, **FEW_STEPS)
    arms = [tmp_path / "control", tmp_path / "treatment"]
    for arm in arms:
        model.save(arm)
    parts = LATER[:500], LATER[500:]
    with serving(arms[0], treatment=arms[1], share=0.5, journal=journal) as client:
        for part in parts:
            send(client, part)
            own = reclick.load(arms[0])
            own.update(None, journal=journal)
            own.save(arms[0])
        assert held(journal) == 1000
        rows = model.read_journal(journal).sort("timestamp")
        reply = client.post("/predict", json={"rows": LATER.to_dicts()}).json()
        assert rows["arm"].to_list() == reply["arms"]
        assert rows["label"].to_list() == LATER["label"].to_list()
        treated = np.array(reply["arms"]) == "treatment"
        assert np.array(reply["scores"])[treated] == expected(arms[1], LATER, LATER.filter(treated))
        for part in (LAST[:250], LAST[250:]):
            send(client, part)
            other = reclick.load(arms[1])
            other.update(None, journal=journal)
            other.save(arms[1])
    assert held(journal) == 1000


def test_two_servers_on_one_file_agree(trained, journal):
    with serving(trained, journal=journal) as one, serving(trained, journal=journal) as other:
        send(one, LATER[:500])
        send(other, LATER[500:])
        until(lambda: scores(one) == expected(trained, LATER))
        assert scores(other) == expected(trained, LATER)
        assert 'reclick_events_total{outcome="accepted"} 500.0' in one.get("/metrics").text


def test_a_file_that_is_no_journal_is_left_as_it_is(trained, tmp_path, run):
    with closing(sqlite3.connect(other := tmp_path / "shop.db")) as database:
        database.execute("CREATE TABLE orders (id)")
    (text := tmp_path / "log.csv").write_text("user,item\n" * 50)
    for path in (other, text):
        before = path.read_bytes()
        assert "cannot be used as a journal" in run("update", trained, "--journal", path).err
        assert path.read_bytes() == before
    assert "does not exist" in run("update", trained, "--journal", "typo.db").err
    assert "not both" in run("update", trained).err
