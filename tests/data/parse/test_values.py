"""Reading a column as IDs, labels, numbers or lists."""

import polars as pl
import pytest
from logs import prepared

from reclick.data.io import sources
from reclick.data.parse import lists, values
from reclick.data.parse.cells import BadValueError
from reclick.data.parse.numbers import comma_use
from reclick.data.parse.typed import read_rows
from reclick.data.store.split import VALID


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (pl.Series([7.0, None, float("nan")]), [7, None, None]),
        (pl.Series(["7", " 7.0", "", "null"]), [7, 7, None, None]),
        (pl.Series(["007", "7.0", "12e45678"]), ["007", "7", "12e45678"]),
        (pl.Series([2**63 + 1, 7], dtype=pl.UInt64), [str(2**63 + 1), "7"]),
        (pl.Series([str(2**53 + 1)]), [2**53 + 1]),
        (pl.Series([1.5, 7.0]), ["1.5", "7"]),
        (pl.Series(["7"], dtype=pl.Categorical), [7]),
        (pl.Series([True]), [1]),
        (pl.Series(["TRUE", "NA"]), ["1", "NA"]),
        (pl.Series(["cafe\u0301\xa0x"]), ["caf\xe9 x"]),
    ],
)
def test_ids(raw, expected):
    assert values.as_ids(raw).to_list() == expected


def test_a_float_that_lost_digits_is_no_id():
    with pytest.raises(BadValueError, match="too large"):
        values.as_ids(pl.Series([2.0**60]))


@pytest.mark.parametrize(
    "raw",
    [[1, 0], [1, -1], [1.0, 0.0], [True, False], ["Yes", "no"], ["TRUE", "false"], ["+1", "-1"]],
)
def test_labels(raw):
    assert values.as_labels(pl.Series(raw)).to_list() == [1, 0]


@pytest.mark.parametrize("raw", [[0, 1, 2], [0, 1, None], [0.0, 1.0, 0.5], ["0", "1", "x"]])
def test_odd_labels(raw):
    with pytest.raises(BadValueError) as caught:
        values.as_labels(pl.Series(raw))
    assert caught.value.row == 2


def test_numbers_with_commas():
    assert values.as_numbers(pl.Series(["1,5", "1.234,5", "NA"])).to_list() == [1.5, 1234.5, None]
    assert values.as_numbers(pl.Series(["1,234.5", "7"])).to_list() == [1234.5, 7]
    with pytest.raises(BadValueError, match="decimals or thousands"):
        values.as_numbers(pl.Series(["1,234", "7"]))


@pytest.mark.parametrize(
    "raw",
    [
        [[1, 2], [], None, [3]],
        ["1^2", "", None, "3"],
        ["1|2", "", None, "3"],
        ["1 2", "", None, "3"],
        ["1,2", "", None, "3"],
        ["[1, 2]", "[]", None, "[3]"],
        ["['1', '2']", "[]", None, '["3"]'],
        ["[1 2]", "[]", None, "[3.0]"],
    ],
)
def test_lists(raw):
    flat, offsets = lists.flatten(lists.as_lists(pl.Series(raw)))
    assert (values.as_ids(flat).to_list(), offsets.tolist()) == ([1, 2, 3], [0, 2, 2, 2, 3])


def test_a_number_reads_alone_as_it_did_in_training():
    comma = comma_use(pl.Series(["1.234,5", "1.234"]))
    assert values.as_numbers(pl.Series(["1.234"]), comma)[0] == 1234
    comma = comma_use(pl.Series(["0,5", "1,234"]))
    assert values.as_numbers(pl.Series(["1.234", "1,234", "1 234,5"]), comma).to_list() == [
        1.234,
        1.234,
        1234.5,
    ]


def test_na_is_no_id_among_numbers_but_is_one_among_countries():
    assert values.words_for_missing(pl.Series(["1", "NA", "None"])) == ("NA", "None")
    assert values.words_for_missing(pl.Series(["DE", "NA"])) == ()
    assert values.as_ids(pl.Series(["1,001", "1001", "NA"]), ["NA"]).to_list() == [1001, 1001, None]


def test_training_settles_what_a_comma_means():
    train = pl.DataFrame({"label": [0, 1], "price": ["4,079", "1,234.50"]})
    ready = prepared(train, valid=train.head(1))
    assert ready.rows[VALID].frame["price"].to_list() == [4079]


@pytest.mark.parametrize(("price", "views"), [("2,5", "1.200"), ("2.5", "1,200")])
def test_the_other_columns_show_what_a_mark_means(price, views):
    frame = pl.DataFrame({"label": [0, 1], "price": [price, "3"], "views": [views, "7"]})
    rows = read_rows(sources.read(frame), prepared(frame).pipeline.schema, labelled=True)
    assert rows.frame.row(0) == (2.5, 1200)
