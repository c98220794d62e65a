"""The cache of prepared data."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import pytest
from large import make_all_large, mixed_log, shuffled_events
from logs import FEW_STEPS, item_table

import reclick
from reclick import ReclickWarning
from reclick.data.load import cache, cache_entries
from reclick.data.state.settings import DataSettings


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """The cache's folder. The current folder has log.csv and items.csv."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECLICK_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(cache, "FEWEST_BYTES", 0)
    shuffled_events().write_csv("log.csv")
    item_table(150).write_csv("items.csv")
    return tmp_path / "cache"


def is_hit(data="log.csv", **settings):
    with mock.patch.object(cache, "prepare", wraps=cache.prepare) as prepare:
        cache.prepare_with_cache(data, DataSettings(**settings), join="items.csv")
    return not prepare.called


@pytest.mark.parametrize("log", [mixed_log, shuffled_events])
def test_a_model_has_the_same_bytes_and_warnings_with_and_without_the_cache(
    cached, monkeypatch, log
):
    log().write_csv("log.csv")
    item_table(30).rename({"category": "aisle"}).write_csv("items.csv")

    def saved(folder):
        with pytest.warns(ReclickWarning, match="lacks the item") as caught:
            reclick.train("log.csv", join="items.csv", epochs=1, **FEW_STEPS).save(folder)
        return [str(w.message) for w in caught], next(
            Path(folder).rglob("checksums.json")
        ).read_text()

    first = saved("miss")
    with monkeypatch.context() as patched:
        patched.setattr(cache, "prepare", lambda *_, **__: pytest.fail("prepared again"))
        assert saved("hit") == first
    monkeypatch.setenv("RECLICK_CACHE", "off")
    assert saved("off") == first
    assert sorted(p.name for p in Path().iterdir()) == [
        "cache",
        "hit",
        "items.csv",
        "log.csv",
        "miss",
        "off",
    ]


@pytest.mark.parametrize("name", ["log.csv", "items.csv"])
def test_a_changed_file_is_never_served_stale(cached, name):
    assert (is_hit(), is_hit()) == (False, True)
    path, before = Path(name), Path(name).stat()
    path.write_text(
        path.read_text()
        .replace("\n12,", "\n13,")
        .replace("c3", "c2")
        .replace("13,c2\n", "12,c4\n", 1)
    )
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert (is_hit(), is_hit()) == (False, True)


def test_other_settings_other_code_and_frames_miss(cached, monkeypatch):
    assert (is_hit(), is_hit(history={"length": 3}), is_hit()) == (False, False, True)
    assert (is_hit(shuffled_events()), is_hit(shuffled_events())) == (False, False)
    monkeypatch.setattr(cache, "_code", lambda: "newer")
    assert not is_hit()


def test_a_file_that_changes_while_it_is_read_is_not_kept(cached, monkeypatch):
    def write_and_change(*arguments):
        cache_entries.write_entry(*arguments)
        Path("log.csv").write_text(Path("log.csv").read_text() + "1,1,1\n")

    monkeypatch.setattr(cache, "write_entry", write_and_change)
    is_hit()
    assert not list(cached.iterdir())


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:-999], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]],
)
def test_a_damaged_entry_is_made_again(cached, damage):
    is_hit()
    (entry,) = cached.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert (is_hit(), is_hit()) == (False, True)


def test_runs_at_the_same_time_share_one_entry(cached):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(is_hit, ["log.csv"] * 3))
    assert (len(list(cached.iterdir())), is_hit()) == (1, True)


def test_the_entries_used_longest_ago_make_room(cached, monkeypatch):
    is_hit()
    monkeypatch.setenv("RECLICK_CACHE_GB", str(2.5 * next(cached.iterdir()).stat().st_size / 1e9))
    is_hit(split={"seed": 1})
    for name in (dead := f"{'0' * 32}.draft", mine := "notes.txt"):
        (cached / name).touch()
    for path in cached.iterdir():
        os.utime(path, (0, 0))
    (cached / (living := f"{'1' * 32}.draft")).touch()
    assert (is_hit(), is_hit(split={"seed": 2}), is_hit()) == (True, False, True)
    assert [(cached / name).exists() for name in (dead, living, mine)] == [False, True, True]
    assert not is_hit(split={"seed": 1})


@pytest.mark.parametrize("setting", [("RECLICK_CACHE", "log.csv/x"), ("RECLICK_CACHE_GB", "1e-6")])
def test_a_cache_that_cannot_be_written_costs_only_a_warning(cached, monkeypatch, setting):
    make_all_large(monkeypatch)
    monkeypatch.setenv(*setting)
    with pytest.warns(ReclickWarning, match="is not kept in.*RECLICK_CACHE"):
        assert not is_hit()
    assert not list(cached.glob("*"))


def test_an_entry_cannot_run_code(cached, tmp_path):
    class Planted:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    is_hit()
    (entry,) = cached.iterdir()
    cache_entries.write_entry(Planted(), entry, 10**6)
    assert (is_hit(), is_hit()) == (False, True)
    assert not (tmp_path / "ran").exists()
