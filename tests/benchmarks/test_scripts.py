"""Each benchmark script, at a tiny size on made-up data. `make test-benchmarks` runs these.

Such sizes miss the scripts' targets, so the tests look at what is printed and not at the status.
"""

import json
import re
import sys
from datetime import datetime
from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from logs import events_with_taste, in_history, item_table, requests

from reclick.data.load.cache import FEWEST_BYTES

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

ROOT = Path(__file__).parents[2]
RUN_BY_MAKE_TEST = {"faults", "smooth_auc_paper"}


@pytest.fixture
def script(monkeypatch):
    """Imports a module of benchmarks/, with other values for some of its constants."""
    monkeypatch.syspath_prepend(ROOT / "benchmarks")

    def script(name, **constants):
        module = import_module(name)
        for key, value in constants.items():
            monkeypatch.setattr(module, key, value)
        return module

    sizes = script("workloads", FIELD_IDS=500_000).SIZES
    for name in ("user", "item"):
        monkeypatch.setitem(sizes, name, 20_000)
    return script


@pytest.fixture
def main(monkeypatch, capsys):
    """Runs a script. Gives the rows of its tables by their first cell, and all that it printed."""

    def main(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module.__file__, *map(str, arguments)])
        module.main()
        out = capsys.readouterr().out
        rows = [line[2:-2].split(" | ") for line in out.splitlines() if line.startswith("| ")]
        return {name: cells for name, *cells in rows}, out

    return main


@pytest.fixture
def split(tmp_path):
    """A folder that is laid out as the Amazon split is."""
    folder, rows = tmp_path / "amazon-sports", in_history(600)
    (folder / "train").mkdir(parents=True)
    names = "train/part-1", "train/part-2", "valid", "test"
    for name, part in zip(names, rows.iter_slices(150), strict=True):
        part.write_parquet(folder / f"{name}.parquet")
    events = events_with_taste(500, 20).rename({"time": "timestamp"})
    events.with_columns(pl.col("timestamp") * 3600 + 10**9).write_parquet(folder / "events.parquet")
    item_table().write_csv(folder / "items.csv")
    return folder


def complete_journey(table):
    if table == "products":
        return item_table().rename({"item": "product_id", "category": "product_category"})
    nth, events = pl.col("time"), events_with_taste(52 * 60, 150)
    return events.select(
        household_id="user",
        product_id="item",
        basket_id=nth // 2,
        sales_value=1.5 + nth % 7,
        week=nth // 60 + 1,
        transaction_timestamp=pl.from_epoch(1_483_228_800 + nth * 10_080),
    )


def are_aucs(cells):
    return all(0 < float(cell) <= 1 for cell in cells)


def test_every_script_has_a_test():
    files = (ROOT / "benchmarks").glob("*.py")
    scripts = {file.stem for file in files if "__main__" in file.read_text("utf-8")}
    assert {name for name in scripts if f"test_{name}" not in globals()} == RUN_BY_MAKE_TEST


def test_bank_memory(script, main):
    rows, _ = main(script("bank_memory", ROWS=500, DIM=4))
    assert all(float(cell) > 0 for cell in rows["train"] + rows["update"])


def test_bank_updates(script, main, split):
    rows, _ = main(script("bank_updates"), split)
    assert are_aucs(rows["validated on a split"] + rows["validated on the given file"])


def test_defaults(script, main, split):
    defaults = script("defaults", complete_journey=complete_journey)
    rows, _ = main(defaults, split.parent, "--log", "amazon", "--log", "journey")
    assert are_aucs(rows["amazon"][2:5] + rows["journey"][2:5])


def test_distributed(script, main, split):
    rows, out = main(script("distributed"), split, "--epochs", 1)
    assert are_aucs(rows["one process"][1:3] + rows["2 ranks"][1:3])
    assert "holds   the job ran on 2 ranks" in out


def write_task(folder, rows, cut, **facts):
    folder.mkdir()
    rows.filter(pl.col("time") < cut).write_parquet(folder / "past.parquet")
    rows.filter(pl.col("time") >= cut).write_parquet(folder / "future.parquet")
    item_table().write_parquet(folder / "items.parquet")
    (folder / "task.json").write_text(json.dumps({"cut": cut.isoformat(), **facts}))


def test_impressions(script, main, tmp_path):
    log = requests(500).with_columns(pl.from_epoch("time"), title=pl.format("about {}", "item"))
    for name in ("ebnerd", "kuairand"):
        outcomes = {"long_view": pl.col("item") % 2, "like": (pl.col("quality") > 0).cast(int)}
        write_task(tmp_path / name, log.with_columns(**outcomes), log["time"][2000])
    module = script(
        "impressions", NEWS=["ebnerd"], NETWORKS=["deepfm"], PASSES=1, SEEDS=2, EPOCHS=2
    )
    parts = (f"--part={name}" for name in module.PARTS if name != "text")
    rows, out = main(module, tmp_path, *parts)
    assert all(float(cell) > 0.7 for cell in rows["ebnerd"][:2])
    assert are_aucs(rows["ebnerd, deepfm"][:3])
    assert are_aucs(rows["like"][:2] + rows["MEDA, 2 epochs"])
    assert "2 banks against one" in out


def test_gate(script, main, tmp_path):
    log = requests(1000, 8).drop("request_id").with_columns(pl.from_epoch("time"))
    write_task(tmp_path / "kuairand", log, log["time"][6000])
    pl.DataFrame({"user": range(60), "age": range(60)}).write_parquet(
        tmp_path / "kuairand/users.parquet"
    )
    rows, _ = main(
        script("gate", complete_journey=complete_journey, WEEKS=2), tmp_path / "kuairand"
    )
    assert rows["kuairand, no clicks"][0] == rows["kuairand, no clicks"][1] != "0"
    assert rows["kuairand, ordinary"][1] == "0"
    assert rows["Complete Journey, ordinary"][:2] == ["2", "0"]


def test_live_events(script, main, tmp_path):
    log = requests(300).with_columns(pl.from_epoch("time")).drop("quality")
    write_task(
        tmp_path / "ebnerd",
        log.unique(["request_id", "item"], maintain_order=True),
        log["time"][1350],
    )
    sizes = {"SECONDS": 1, "ROUNDS": 1, "FILLED": 1000, "EVENTS": 1000, "KILLS": 1}
    rows, out = main(script("live_events", **sizes), tmp_path / "ebnerd")
    assert "holds   the scores equal predict --events" in out
    assert "holds   no acknowledged event is lost or doubled" in out
    assert float(rows["busy"][2]) > 0 < float(rows["1,000"][0])


def test_future(script, main, tmp_path):
    """Users keep to one category, which popularity cannot know and the others should find."""
    cut, minutes = datetime(2024, 1, 4), pl.duration(minutes=pl.col("time"))
    events = events_with_taste(4800, 200).with_columns(time=datetime(2024, 1, 1) + minutes)
    write_task(tmp_path / "retail", events, cut, days=1 / 3, repeat_share=0.5)
    others = events.with_columns(item=(pl.col("item") + 1) % 200, click=0)
    shown = pl.concat(
        e.with_row_index("request_id") for e in (events.with_columns(click=1), others)
    )
    write_task(tmp_path / "mind", shown.sort("time", "item"), cut)
    future, picture, models = script("future"), tmp_path / "bars.png", tmp_path / "models"
    flags = tmp_path, "--set", "epochs=1", "--keep-models", models, "--picture", picture

    rows, _ = main(future, *flags, "--task", "retail")
    ndcg = {name: float(cells[0]) for name, cells in rows.items() if name != "retail"}
    assert ndcg.pop("recently popular") < 0.15 < min(ndcg.values())
    assert len(ndcg) == 4
    assert picture.read_bytes().startswith(b"\x89PNG")

    rows, out = main(future, *flags, "--task", "mind")
    assert float(rows["LightGBM"][0]) > 0.9
    assert rows["the past's click rate"][:3:2] == ["0.5000", "0.6931"]
    assert "mind, live: AUC 0.627" in out
    assert sorted(each.name for each in models.iterdir()) == ["mind", "retail"]


def test_meda_paper(script, split, tmp_path, capsys):
    """`make test` runs its other parts."""
    script("lifetime_value", complete_journey=complete_journey)
    flags = ["--part", "lifetime-value", "--network", "dnn", "--seeds", "1"]
    script("meda_paper").main([str(split), *flags, "--out", str(tmp_path / "runs")])
    out = capsys.readouterr().out
    assert re.search(r"\| 0?\.\d+", out)
    assert "| - |" not in out


def test_first_run(script, main):
    script("ceiling", _SIDE=64)
    # Folders of kernels of its own would each take a minute to fill.
    first_run = script("first_run", ROWS=400, ROWS_SCORED=50, WIDE=40, SEEDS=1, KERNELS="UNUSED")
    rows, out = main(first_run, ROOT)
    assert all(float(cell) > 0 for cell in rows["train, warm: seconds"] + rows["inspect: seconds"])
    assert "holds   its mean test AUC" in out


def test_networks(script, main):
    networks = script("networks")
    rows, _ = main(networks, "--rows", 32)
    assert all(float(rows[name][0].replace(",", "")) > 0 for name in networks.NETWORKS)


def test_peers(script, split, tmp_path):
    """reclick's side alone, since the peers need an environment of their own."""
    peers = script("peers")
    ours = peers.run_reclick(split, tmp_path)
    assert are_aucs([ours["test_auc"], *(point["valid_auc"] for point in ours["points"])])
    slower = {"seconds": ours["seconds"] + 1, "test_auc": 0.84}
    assert [*peers.checks({peers.OURS: ours, peers.FUXICTR["plain"]: slower}).values()][1:] == [
        1,
        1,
    ]


def test_same_scores(script, main, split):
    """More negatives change the model of the events, and not that of the labelled rows."""
    same_scores = script("same_scores", NETWORKS=["dnn"], ROWS_TO_WARM_UP=150, CANDIDATES=20)
    sizes = "--events", 2000, "--epochs", 1, "--requests", 7, "--repeats", 1
    rows, out = main(same_scores, ROOT, split, *sizes, "--set", "negatives.count=3")
    assert "holds   train dnn, split: the same scores" in out
    assert "MISSED  train dnn, events: the same scores" in out
    assert "MISSED  /rank dnn: the same scores" in out
    assert float(rows["read 2,000 events"][2]) > 0


def test_scale(script, main, tmp_path):
    measure = script("scale", ITEMS=2000, CATEGORIES=20).measure
    # One measurement serves for all three sizes. A smaller log would not be cached.
    once = cache(lambda: measure(FEWEST_BYTES // 20, tmp_path))
    rows, _ = main(script("scale", measure=lambda *_: once()), tmp_path)
    assert are_aucs(rows["validation AUC"][:1])
    assert float(rows["cache, GB"][0]) > 0


def test_scale_compares_preparation_with_and_without_signals(script, main, tmp_path):
    measure = script("scale", ITEMS=2000, CATEGORIES=20).measure_starts
    once = cache(lambda: measure(5000, tmp_path))
    rows, out = main(script("scale", measure_starts=lambda *_: once()), tmp_path, "--preparation")
    for name in ("to the first step, s", "peak anonymous memory, GB"):
        plain, with_signals, ratio = map(float, rows[name])
        assert ratio == pytest.approx(with_signals / plain, rel=0.03)
    assert "holds   with signals, it needs under 6 GB" in out


def test_serving(script, main):
    script("serving_load", SECONDS_TO_SETTLE=0)
    rows, out = main(script("serving", CONNECTIONS=2, CANDIDATES=20, PLAIN_BATCHES=[20]), "--quick")
    assert all(float(rows[history][0]) > 0 for history in ("stored", "sent"))
    assert float(rows["stored, with signals"][0]) > 0
    assert "holds   0 failed requests under load" in out
    assert "holds   3 versions answered" in out


def test_speed(script, main, tmp_path):
    """Without the peers. One network goes through the script's processes, and the others here."""
    script("ceiling", _SIDE=64)
    speed = script("speed", REPEATS=1, TABLE_ROWS=(20_000, 40_000), TABLE_STEPS=1)
    rows, _ = main(speed, "--network", "dnn", "--no-peers", "--rows", 1024)
    assert all(float(rows[name][1]) > 0 for name in ("reclick", "plain", "ceiling"))
    for network in ("din", "deepfm", "dien"):
        assert speed.time_reclick(network, "cpu", "auto", rows=64)["rows_per_second"] > 0
    for network in ("din", "deepfm"):
        np.savez(file := tmp_path / "rows.npz", **speed.padded(speed.workload_of(network, 64)))
        assert speed.time_plain(network, file, "cpu")["rows_per_second"] > 0
    step, start_up = speed.table_sizes("cpu") | speed.start_up()
    assert re.match(r"a step takes [\d.]+ ms with 20,000 table rows", step)
    assert start_up.startswith("reclick --help takes")


def test_weekly_updates(script, main):
    quarters = {"first": range(2, 3), "second": range(3, 4)}
    rows, _ = main(script("weekly_updates", complete_journey=complete_journey, QUARTERS=quarters))
    assert are_aucs(rows["4 banks"][:2] + rows["4 banks, frozen after week 2"][:2])


def test_recommend(script, main, tmp_path):
    events = events_with_taste(700, 20).with_columns(time=pl.from_epoch(pl.col("time") + 10**9))
    events.head(600).write_parquet(tmp_path / "past.parquet")
    events.tail(100).write_parquet(tmp_path / "future.parquet")
    (tmp_path / "task.json").write_text(f'{{"cut": "{events["time"][600]}"}}')
    rows, _ = main(script("recommend", TIMED_USERS=2), tmp_path, "--users", 10)
    assert are_aucs([rows["from the shortlist"][1], rows["from all items"][1]])
    assert float(rows["ratio"][0]) > 0
