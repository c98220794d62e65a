import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from reclick.data.state.vocabulary import Vocabulary, VocabularySettings
from reclick.data.store.columns import Counted


def through(periods, **options):
    vocabulary = Vocabulary.from_stored()
    for period, ids in enumerate(periods, start=1):
        vocabulary = vocabulary.grown(
            [Counted(pl.Series(list(ids), dtype=pl.String), np.ones(len(ids), int))],
            period,
            VocabularySettings(**options),
        )
        vocabulary = Vocabulary.from_stored(vocabulary.stored)
        yield vocabulary


def rows(periods, **options):
    return [
        "".join(str(id or "-") for id in each.frame["id"]) for each in through(periods, **options)
    ]


def test_new_ids_are_appended_and_old_ones_stay():
    assert rows(["abb", "bccc", ""]) == ["ba", "bac", "bac"]


def test_whole_numbers_may_be_joined_by_text():
    assert rows(["788", "7x"]) == ["87", "87x"]


def test_sightings_add_up_over_periods():
    assert rows(["aaab", "bc", "b"], min_count=3) == ["a", "a", "ab"]


def test_an_evicted_ids_row_goes_to_a_new_one():
    periods = ["aab", "b", "b", "bc"]
    assert rows(periods, evict_after=2) == ["ab", "ab", "-b", "cb"]
    assert list(through(periods, evict_after=2))[-1].rows_newer_than(3).tolist() == [1]


def test_a_full_table_gives_up_what_it_saw_longest_ago():
    assert rows(["aaabbc", "bd", "eeeff"], max_ids=2) == ["ab", "db", "ef"]


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.text("abcdefghij", max_size=12), min_size=2, max_size=6),
    st.integers(1, 3),
    st.integers(1, 5),
)
def test_it_stays_bounded_and_no_id_moves(periods, min_count, max_ids):
    before = {}
    for each in through(periods, min_count=min_count, max_ids=max_ids, evict_after=2):
        now = {id: at for at, id in enumerate(each.frame["id"]) if id}
        assert max(each.frame.height, each.waiting.height) <= max_ids
        assert each.known.is_unique().all()
        assert all(now[id] == before[id] for id in now.keys() & before.keys())
        before = now


def test_many_ids_share_rows_by_a_hash_that_never_changes():
    small, crossed, later = through(["aab", "cdefg", "hh"], hash_buckets=4)
    ids = pl.Series([*"abcdefgz", None])
    assert small.encode(ids).tolist() == [1, 2, 0, 0, 0, 0, 0, 0, 0]
    assert (crossed.size, later.size, later.frame["count"].sum()) == (5, 5, 10)
    assert crossed.encode(ids).tolist() == later.encode(ids).tolist() == [1, 2, 3, 3, 4, 2, 3, 4, 0]
    assert crossed.rows_newer_than(1).tolist() == [3, 4]
    assert later.encode(pl.Series([7])) == later.encode(pl.Series(["7", "x"]))[0]
