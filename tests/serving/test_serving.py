import gc
import hashlib
import json
import os
import re
import shlex
import shutil
import signal
import socket
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import polars as pl
import pytest
from prometheus_client.parser import text_string_to_metric_families
from servers import running, serving, until

import reclick
from reclick.serving.http import Server
from reclick.serving.http.experiment import Experiment
from reclick.serving.http.server import exposure

PAGE = (Path(__file__).parents[2] / "docs" / "serving.md").read_text(encoding="utf-8")
ROW = {"user": 3, "item": 7, "device": "phone"}
RANKING = {"context": {"user": 3, "device": "phone"}, "candidates": [7, 8, "9", 10**6]}
HOSTILE = '<b>"x"</b> [y](z)\n'


@pytest.fixture(autouse=True)
def _no_token_and_no_collections(monkeypatch):
    """A full collection is slow among all that the tests import, and must not be needed."""
    monkeypatch.delenv("RECLICK_TOKEN", raising=False)
    monkeypatch.setattr(gc, "collect", lambda *_: 0)
    monkeypatch.setattr(gc, "freeze", lambda: None)


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    model.save(folder := tmp_path_factory.mktemp("served"))
    return folder


@pytest.fixture(scope="module")
def updated(saved, clicks, tmp_path_factory):
    """Has two versions."""
    folder = shutil.copytree(saved, tmp_path_factory.mktemp("updated") / "model")
    model = reclick.load(folder)
    model.update(clicks.head(300).with_columns(pl.col("timestamp") + 10**7))
    model.save(folder)
    return folder


@pytest.fixture(scope="module")
def userless(tmp_path_factory):
    rows = reclick.simulate(300).select("label", pl.col("device").alias(HOSTILE), cost="price")
    reclick.train(rows, epochs=1).save(folder := tmp_path_factory.mktemp("userless"))
    return folder


@pytest.fixture(scope="module")
def client(saved):
    with serving(saved, max_rows=50, max_bytes=20_000) as client:
        yield client


def metric(client, name, **labels):
    families = text_string_to_metric_families(client.get("/metrics").text)
    samples = [s for family in families for s in family.samples if s.name == name]
    return sum(s.value for s in samples if labels.items() <= s.labels.items())


def version(client):
    return client.post("/predict", json={"rows": [ROW]}).raise_for_status().json()["version"]


def test_it_gives_the_scores_of_the_predict_command(client, saved, clicks, run):
    clicks.tail(40).write_csv("rows.csv")
    reply = client.post("/predict", json={"rows": clicks.tail(40).to_dicts()}).json()
    expected = run("predict", saved, "rows.csv", "--json").json["scores"]
    assert reply == {"scores": pytest.approx(expected, abs=1e-6), "version": "000001"}
    assert client.post("/predict", json={"rows": []}).json()["scores"] == []


def test_it_ranks_by_those_scores(client, model):
    rows = pl.DataFrame([ROW | {"item": int(item)} for item in RANKING["candidates"]])
    scores = model.predict(rows, events=pl.DataFrame({"user": [3], "item": [8]}))
    reply = client.post("/rank", json=RANKING | {"k": 3, "events": [{"item": 8}]}).json()
    best = [
        {"index": at, "item": RANKING["candidates"][at], "score": pytest.approx(scores[at], 1e-5)}
        for at in np.argsort(-scores)[:3]
    ]
    assert reply == {"items": best, "version": "000001"}


@pytest.mark.parametrize(
    ("route", "body", "status", "field"),
    [
        ("/predict", b"", 422, "body"),
        ("/predict", b'{"rows": [\xff', 422, "body"),
        ("/predict", b'{"rows": [{"user": "\\ud800"}]}', 422, "body"),
        ("/predict", b'{"rows":' + b"[" * 5000, 422, "body"),
        ("/predict", [ROW], 422, "body"),
        ("/predict", {}, 422, "rows"),
        ("/predict", {"row": [ROW]}, 422, "row"),
        ("/predict", {"rows": [ROW, 5]}, 422, "rows[1]"),
        ("/predict", {"rows": [ROW, {"user": 1, "item": 2}]}, 422, "rows[1].device"),
        ("/predict", {"rows": [ROW, ROW | {"price": "cheap"}]}, 422, "rows[1].price"),
        ("/predict", {"rows": [ROW], "events": [{"item": 1}]}, 422, "events[0].user"),
        ("/predict", {"rows": [ROW] * 51}, 413, "rows"),
        ("/predict", {"rows": [ROW | {"note": "x" * 20_000}]}, 413, "body"),
        ("/rank", RANKING | {"k": 0}, 422, "k"),
        ("/rank", RANKING | {"candidates": [1, [2]]}, 422, "candidates[1].item"),
        ("/rank", RANKING | {"events": [{"item": 1}] * 51}, 413, "events"),
        ("/rank", RANKING | {"context": {"user": 3}}, 422, "context.device"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_request_names_its_field(client, route, body, status, field):
    reply = client.post(route, content=body if isinstance(body, bytes) else json.dumps(body))
    assert (reply.status_code, reply.json()["field"]) == (status, field)
    assert reply.json()["detail"].startswith(field + " ")


def test_a_body_is_bounded_in_size_and_time_whatever_it_announces(client, monkeypatch):
    assert client.post("/predict", content=iter([b" " * 15_000] * 2)).status_code == 413
    monkeypatch.setattr("reclick.serving.http.app.SECONDS_FOR_A_BODY", 0.01)
    with socket.create_connection((client.base_url.host, client.base_url.port)) as slow:
        slow.sendall(b"POST /rank HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{")
        assert slow.recv(100).startswith(b"HTTP/1.1 408")


def test_a_request_whose_client_has_left_is_not_scored(saved):
    busy, body = threading.Event(), json.dumps(RANKING).encode()
    with serving(saved) as client:
        client.server.routes.worker.submit(busy.wait, 60)
        with socket.create_connection((client.base_url.host, client.base_url.port)) as leaving:
            leaving.sendall(b"POST /rank HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
            until(lambda: metric(client, "reclick_queue") == 1)
        until(lambda: metric(client, "reclick_queue") == 0)
        busy.set()
        assert client.post("/rank", json=RANKING).status_code == 200
        assert metric(client, "reclick_requests_total", status="499") == 1
        assert metric(client, "reclick_ids_total", column="user") == 1


def test_a_connection_is_closed_if_headers_stall_but_not_while_it_is_owed_a_reply(
    saved, monkeypatch
):
    monkeypatch.setattr("reclick.serving.http.server._SECONDS_IDLE", 0.3)
    busy, whole = threading.Event(), b"GET /health HTTP/1.1\r\n\r\n"
    with serving(saved) as client, ThreadPoolExecutor() as pool:
        client.server.routes.worker.submit(busy.wait, 60)
        waiting = pool.submit(version, client)
        for pieces in ([], [whole[:-2]], [whole, whole[:-2]]):
            with socket.create_connection((client.base_url.host, client.base_url.port), 30) as slow:
                for piece in pieces:
                    slow.sendall(piece)
                    slow.recv(1000)
                while slow.recv(1000):
                    pass
        busy.set()
        assert waiting.result() == "000001"


def test_metrics_count_latency_scores_and_unseen_ids(saved):
    with serving(saved) as client:
        scores = [each["score"] for each in client.post("/rank", json=RANKING).json()["items"]]
        client.post("/rank", json={})
        assert metric(client, "reclick_request_seconds_count", route="/rank") == 1
        assert metric(client, "reclick_requests_total", status="422") == 1
        assert metric(client, "reclick_unseen_share", column="item") == 0.25
        assert metric(client, "reclick_ids_total", column="user") == 1
        assert metric(client, "reclick_score_sum") == pytest.approx(sum(scores))
        assert metric(client, "reclick_score_bucket", le="0.2") == sum(s <= 0.2 for s in scores)
        shown = set(re.findall(r"# TYPE (reclick_\w+)", client.get("/metrics").text))
    assert {n for n in shown if "created" not in n} == set(re.findall(r"`(reclick_\w+)`", PAGE))


def test_the_pages_show_the_models_columns_and_need_no_other_host(client):
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert set(schemas["Row"]["required"]) == set(ROW)
    assert set(schemas["Row"]["properties"]) == {*ROW, "category", "price", "timestamp"}
    for route, name in (
        ("/predict", "PredictRequest"),
        ("/rank", "RankRequest"),
        ("/recommend", "RecommendRequest"),
    ):
        assert client.post(route, json=schemas[name]["examples"][0]).status_code == 200
    links = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(links) == 3
    assert all(link.startswith("/") and client.get(link).status_code == 200 for link in links)


def test_a_columns_name_stays_text(userless):
    with serving(userless) as client:
        reply = client.post("/rank", json={"context": {"cost": 1}, "candidates": [{HOSTILE: "tv"}]})
        assert reply.json()["items"][0]["item"] is None
        assert client.post("/rank", json={"candidates": [1]}).json()["field"] == "candidates[0]"
        assert metric(client, "reclick_unseen_share", column=HOSTILE) == 1
        document = client.get("/openapi.json")
        assert HOSTILE in document.json()["components"]["schemas"]["Row"]["properties"]
        assert not re.search(r'"(description|title|summary)":"[^"]*<b>', document.text)
        assert "<b>" not in client.get("/docs").text


def test_schemathesis_finds_no_server_error(client):
    import hypothesis
    import schemathesis

    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    routes = schema["/predict"]["POST"].as_strategy() | schema["/rank"]["POST"].as_strategy()
    routes |= schema["/recommend"]["POST"].as_strategy()

    @hypothesis.settings(
        max_examples=12,
        deadline=None,
        database=None,
        derandomize=True,
        suppress_health_check=list(hypothesis.HealthCheck),
    )
    @hypothesis.given(routes)
    def send(case):
        reply = case.call(base_url=client.server.url)
        if reply.status_code == 413:
            assert reply.json()["field"] == "k"
            assert case.body["k"] > 50
        else:
            assert reply.status_code in (200, 422)
        case.operation.validate_response(reply)

    send()


def test_it_switches_versions_without_a_failed_request_and_frees_the_old(updated, tmp_path):
    folder = shutil.copytree(updated, tmp_path / "model")
    expected, replies, done = {}, [], threading.Event()

    def send():
        while not done.wait(0.005):
            replies.append(client.post("/predict", json={"rows": [ROW]}).raise_for_status().json())

    with serving(folder) as client, ThreadPoolExecutor() as pool:
        newest = reclick.load(folder)
        old = client.server.service.models["control"].served.scorer._predictor
        held = [weakref.ref(each) for each in (old.banks[0], old.networks[0], old.pipeline.log)]
        del old
        senders = [pool.submit(send) for _ in range(2)]
        try:
            for name, change in (
                ("000002", lambda: None),
                ("000001", lambda: reclick.rollback(folder)),
                ("000003", lambda: newest.save(folder)),
            ):
                change()
                expected[name] = reclick.load(folder).predict(pl.DataFrame([ROW])).tolist()
                until(lambda name=name: replies and replies[-1]["version"] == name)
        finally:
            done.set()
        assert [sender.result() for sender in senders] == [None, None]
        assert [each() for each in held] == [None] * 3
        assert metric(client, "reclick_model_loads_total", outcome="switched") == 2
    assert expected["000001"] != expected["000002"]
    assert all(r["scores"] == pytest.approx(expected[r["version"]], 1e-5) for r in replies)


def test_a_damaged_version_leaves_the_old_one_serving(updated, saved, tmp_path, caplog):
    folder = shutil.copytree(updated, tmp_path / "model")
    reclick.rollback(folder)
    bank = folder / "versions" / "000002" / "bank-0.safetensors"
    whole = bank.read_bytes()

    def is_stale():
        return client.get("/ready").raise_for_status().json()["models"]["control"]["stale"]

    with serving(folder) as client:
        bank.write_bytes(whole[:-9])
        (tmp_path / "next").write_text("000002")
        (tmp_path / "next").replace(folder / "CURRENT")
        until(is_stale)
        assert version(client) == "000001"
        assert metric(client, "reclick_model_stale") == 1
        assert metric(client, "reclick_model_loads_total", outcome="failed") == 1
        assert "bank-0.safetensors is missing or damaged" in caplog.text
        bank.write_bytes(whole)
        until(lambda: version(client) == "000002")
        folder.rename(tmp_path / "gone")
        until(is_stale)
        assert version(client) == "000002"
        shutil.copytree(saved, folder)
        until(lambda: version(client) == "000001" and not is_stale())


def test_a_model_that_gives_no_numbers_is_not_served(saved, tmp_path, run):
    model = reclick.load(saved)
    for weights in model._state.networks[0].parameters():
        weights.data.fill_(float("nan"))
    model.save(tmp_path / "broken")
    with np.errstate(invalid="ignore"):
        assert "no numbers" in run("serve", "broken", "--port", 0).err


def test_an_ab_test_deals_users_by_a_stable_hash(saved, updated):
    def arm(user):
        digest = hashlib.sha256(f"spring:{user}".encode()).hexdigest()
        return "treatment" if int(digest[:16], 16) / 2**64 < 0.3 else "control"

    rows = [ROW | {"user": user} for user in range(20)]
    folders, names = (
        {"control": saved, "treatment": updated},
        {"control": "000001", "treatment": "000002"},
    )
    scores = {name: reclick.load(f).predict(pl.DataFrame(rows)) for name, f in folders.items()}
    arms = [arm(user) for user in range(20)]
    with serving(saved, treatment=updated, share=0.3, salt="spring") as client:
        expected = pytest.approx([scores[each][at] for at, each in enumerate(arms)], 1e-5)
        reply = client.post("/predict", json={"rows": rows}).json()
        assert reply == {
            "scores": expected,
            "version": None,
            "arm": None,
            "arms": arms,
            "versions": names,
        }
        user = arms.index("treatment")
        for spelled in (user, str(user), float(user)):
            context = {"user": spelled, "device": "phone"}
            reply = client.post("/rank", json={"context": context, "candidates": [7]}).json()
            assert (reply["arm"], reply["version"]) == ("treatment", "000002")
            assert reply["items"][0]["score"] == pytest.approx(scores["treatment"][user], 1e-5)
        assert (
            client.post("/predict", json={"rows": [ROW | {"user": None}]}).json()["arm"]
            == "control"
        )
        rows[user]["price"] = "cheap"
        assert client.post("/predict", json={"rows": rows}).json()["field"] == f"rows[{user}].price"
        assert metric(client, "reclick_score_count", arm="treatment") == arms.count("treatment") + 3


def test_the_share_holds_and_a_larger_one_takes_nobody_out():
    def treated(share, salt):
        experiment = Experiment(share, salt, None)
        return {user for user in range(10_000) if experiment.arm_of(user) == "treatment"}

    assert len(treated(0.1, "a")) == pytest.approx(1000, abs=100)
    assert treated(0.1, "a") < treated(0.2, "a")
    assert len(treated(0.1, "a") & treated(0.1, "b")) == pytest.approx(100, abs=40)


def test_a_token_guards_scores_and_metrics(saved, monkeypatch):
    monkeypatch.setenv("RECLICK_TOKEN", "sesame\n")
    with serving(saved) as client:
        for header in (b"", b"Bearer", b"Bearer sesam", b"Basic sesame", b"Bearer s\xe9same"):
            reply = client.post("/rank", json=RANKING, headers={"Authorization": header})
            assert (reply.status_code, reply.headers["www-authenticate"]) == (401, "Bearer")
        assert client.post("/predict").status_code == client.get("/metrics").status_code == 401
        assert client.get("/health").status_code == client.get("/ready").status_code == 200
        assert client.get("/openapi.json").json()["paths"]["/rank"]["post"]["security"]
        client.headers["Authorization"] = "bearer sesame"
        assert version(client) == "000001"
        assert metric(client, "reclick_requests_total", status="401") == 6
    monkeypatch.setenv("RECLICK_TOKEN", " ")
    with pytest.raises(reclick.InputError, match="empty"):
        serving(saved)


def test_only_an_open_address_without_a_token_is_warned_of():
    assert all("RECLICK_TOKEN" in exposure(each, None) for each in ("0.0.0.0", "::", "192.0.2.1"))
    assert (
        exposure("0.0.0.0", "sesame")
        is exposure("127.0.0.1", None)
        is exposure("::1", None)
        is None
    )


def test_a_full_queue_sheds_load_and_a_stop_answers_what_waits(saved):
    busy = threading.Event()
    with serving(saved, max_queue=2, drain=60) as client, ThreadPoolExecutor() as pool:
        server = client.server
        server.routes.worker.submit(busy.wait, 60)
        waiting = [pool.submit(version, client) for _ in range(2)]
        until(lambda: metric(client, "reclick_queue") == 2)
        shed = client.post("/rank", json=RANKING)
        server.stop()
        ready, health = client.get("/ready"), client.get("/health")
        server.stop()
        until(lambda: server._socket.fileno() < 0)
        busy.set()
        assert [each.result() for each in waiting] == ["000001"] * 2
    assert (shed.status_code, shed.headers["retry-after"]) == (503, "1")
    assert (ready.status_code, health.status_code) == (503, 200)


@pytest.mark.skipif(os.name != "posix", reason="it signals itself")
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_the_command_ends_well_on_a_signal(saved, run, caplog, number):
    def stop_once_it_answers():
        until(lambda: "Serving on" in caplog.text)
        httpx.get(
            re.search(r"http://[\d.:]+", caplog.text)[0] + "/ready", trust_env=False, verify=False
        )
        os.kill(os.getpid(), number)

    threading.Thread(target=stop_once_it_answers).start()
    result = run("serve", saved, "--port", 0)
    assert result.status == 0
    assert "Serving on http://127.0.0.1:" in result.err
    assert result.err.endswith("Stopped.\n")


def test_a_bad_start_is_one_clear_error(client, saved, userless, run):
    for arguments, words in (
        (["nowhere", "--port", 0], "does not exist"),
        ([saved, "--port", client.base_url.port], "another --port"),
        ([saved, "--port", 70_000], "--port is 70000"),
        ([saved, "--treatment", saved], "--share 0.1"),
        ([saved, "--treatment", saved, "--share", 10], "--share is 10"),
        ([saved, "--salt", "x"], "Add --treatment"),
        ([userless, "--port", 0, "--treatment", saved, "--share", 0.1], "--split-by"),
    ):
        result = run("serve", *arguments)
        assert (result.status, words in result.err) == (2, True), result.err


def outcomes(random, lift):
    """Users differ widely in how much they see and click."""
    shown = 1 + random.geometric(0.1, 1500)
    user = np.repeat(np.arange(1500), shown)
    treated = random.random(1500) < 0.4
    chance = 0.7 * random.beta(0.5, 2, 1500) * (1 + lift * treated)
    arm = pl.Series(["control", "treatment"]).gather(treated[user].astype(int))
    click = (random.random(len(user)) < chance[user]).astype(int)
    return pl.DataFrame({"user": user, "arm": arm, "click": click})


def test_the_pages_examples_run(run, monkeypatch):
    servers, names, random = [], {}, np.random.default_rng(0)
    with monkeypatch.context() as patch:
        patch.setattr(Server, "run", lambda server: servers.append(server))
        for command in re.findall(r"^reclick (.+)", PAGE, re.MULTILINE):
            words = shlex.split(command.replace("20000", "1000"))
            assert run(*words, *["--port", 0] * (words[0] == "serve")).status == 0
    calls = re.findall(r"^curl localhost:8000(\S+) -d '(.+)'\n(.+)", PAGE, re.MULTILINE)
    assert (len(calls), len(servers)) == (3, 2)
    with running(servers[0]) as plain, running(servers[1]) as split:
        for route, body, shown in calls:
            assert plain.post(route, content=body).json().keys() == json.loads(shown).keys()
            assert split.post(route, content=body).json()["arm"] in ("control", "treatment")
    monkeypatch.setattr(reclick.Model, "read_journal", lambda *_: outcomes(random, 0.2))
    for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(code, names)
    assert names["best"].shape == (2, 3)
    _, low, high = np.array([names["lift"](outcomes(random, 0.2)) for _ in range(100)]).T
    assert 0.9 < np.mean((low < 0.2) & (high > 0.2)) < 1
