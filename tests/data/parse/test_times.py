"""Reading a column as times."""

from datetime import UTC, date, datetime

import polars as pl
import pytest

from reclick.data.parse import times
from reclick.data.parse.cells import BadValueError

NOON = 1_706_702_400


@pytest.mark.parametrize(
    "raw",
    [
        *(NOON * scale for scale in (1, 10**3, 10**6, 10**9)),
        float(NOON),
        str(NOON),
        "2024-01-31 12:00:00",
        "2024/1/31 12:00",
        "2024-01-31T12:00:00.000Z",
        "2024-01-31T14:00:00+02:00",
        datetime(2024, 1, 31, 12),
        datetime(2024, 1, 31, 12, tzinfo=UTC),
    ],
)
def test_times(raw):
    assert times.as_times(pl.Series([raw, None])).to_list() == [NOON * 10**6, None]


def test_day_and_month_are_never_guessed():
    for text in ("01/02/2024", "01-02-03"):
        with pytest.raises(BadValueError, match="time_format"):
            times.as_times(pl.Series([text]))
    stated = times.as_times(pl.Series(["01/02/2024"]), "%d/%m/%Y")
    assert stated.to_list() == times.as_times(pl.Series([date(2024, 2, 1)])).to_list()


def test_whole_number_dates_and_mixed_units():
    assert times.as_times(pl.Series([20240131])).to_list() == [(NOON - 43_200) * 10**6]
    assert times.as_times(pl.Series([NOON * 1000, NOON * 1000, NOON])).n_unique() == 1


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        (["13/02/2024", "01/03/2024"], "01/02/2024", datetime(2024, 2, 1)),
        (["2/13/24", "3/1/24"], "1/2/24 1:30 PM", datetime(2024, 1, 2, 13, 30)),
        ([45322.5, 45323], 45324.25, datetime(2024, 2, 2, 6)),
        ([14102100, 14102223], 14102305, datetime(2014, 10, 23, 5)),
        (["31-Jan-24", "2024年2月1日"], "3rd March 2024", datetime(2024, 3, 3)),
        ([0, 1, 2], 45324, datetime(1970, 1, 1, 12, 35, 24)),
    ],
)
def test_training_settles_how_times_are_written(trained, later, expected):
    found = times.as_times(pl.Series([later]), times.settle_format(pl.Series(trained)))
    assert found.cast(pl.Datetime("us"))[0] == expected


def test_dates_in_both_orders_are_refused():
    with pytest.raises(BadValueError, match="the other way round"):
        times.settle_format(pl.Series(["13/02/2024", "02/14/2024"]))


@pytest.mark.parametrize(
    "text",
    ["20240131 12:00", "2024-01-31 12", "31.01.2024 12 PM", "31/Jan/2024:13:00:00 +0100"],
)
def test_more_spellings_of_a_time(text):
    assert times.as_times(pl.Series([text])).to_list() == [NOON * 10**6]


def test_a_row_reads_alike_whatever_its_neighbours():
    with pytest.raises(BadValueError, match="01/02/2024"):
        times.as_times(pl.Series(["13/01/2024", "01/02/2024"]))


def test_a_short_year_that_may_come_first():
    with pytest.raises(BadValueError, match="first or last"):
        times.settle_format(pl.Series(["24-01-05", "24-02-05", "23-12-05"]))
