"""Each format, in a small made-up file of the published shape."""

import gzip
import json
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from logs import prepared, roles

import reclick
from reclick import InputError
from reclick.data.io import sources
from reclick.data.io.settings import ReadSettings
from reclick.data.schema.notices import Notices

ROWS = 120
START = 1_511_544_000
EVENTS = [(n % 12 + 1, n * 7 % 23 + 1, n % 5 + 1, START + 4000 * n) for n in range(ROWS)]
"""User, item, rating and time."""
CLOCK = {"hour_of_day": "category", "day_of_week": "category"}


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def records(rows, write=json.dumps):
    return "".join(write(row) + "\n" for row in rows)


def named(role, pattern, numbers):
    return {pattern.format(number): role for number in numbers}


def criteo_row(n):
    counts = [n % 3, -1 + n % 4, *[n % 2] * 10, "" if n % 3 else 7]
    return [n % 2, *counts, *(f"{n % (3 + c)}2e45678" for c in range(26))]


def mind_row(n, labelled=True):
    shown = [f"N{n % 9 + k}" + f"-{int(k == 1)}" * labelled for k in range(3)]
    time = f"11/{9 + n // 40}/2019 {n % 12 + 1}:05:00 PM"
    return n, f"U{n % 7}", time, "N1 N2" * (n % 7 > 0), " ".join(shown)


CRITEO = named("number", "I{}", range(1, 14)) | named("category", "C{}", range(1, 27))
AVAZU = ["C1", "banner_pos", "site_id", "app_id", "device_ip", "C14"]
RATED = {"userId": "user", "movieId": "item", "rating": "label", "timestamp": "time", **CLOCK}
REVIEWS = {"reviewerID": "user", "asin": "item", "overall": "ignored", "unixReviewTime": "time"}
DESCRIBED = {"category": "category", "brand": "category", "price": "number", **CLOCK}
OLD_REVIEWS = records(
    {"reviewerID": f"A{u}", "asin": f"{i:010}", "helpful": [0, 0], "reviewText": 'So "so"'}
    | {"overall": float(r), "unixReviewTime": t}
    for u, i, r, t in EVENTS
)
YIDIAN = [(u, i, t * 1000, r % 3, r, i % 6, r // 4, 30 * (r // 4)) for u, i, r, t in EVENTS]

# The format, its files with the log first, the files to join, and the roles.
CASES = {
    "criteo": (
        "criteo",
        {"day_0": lines(map(criteo_row, range(ROWS)))},
        0,
        {"label": "label"} | CRITEO,
    ),
    "avazu": (
        "avazu",
        {
            "train": ",".join(["id", "click", "hour", *AVAZU])
            + "\n"
            + lines(
                (
                    [
                        9 * n + 5,
                        2**63 + n,
                        n % 2,
                        f"1410{21 + n // 24}{n % 24:02}",
                        *[n * n % 97] * 6,
                    ]
                    for n in range(ROWS)
                ),
                ",",
            )
        },
        0,
        {"unnamed_1": "ignored", "id": "ignored", "click": "label", "hour": "time", **CLOCK}
        | dict.fromkeys(AVAZU, "category"),
    ),
    "taobao": (
        "taobao",
        {"log": lines(((u, i, i % 4, "buy" if r == 5 else "pv", t) for u, i, r, t in EVENTS), ",")},
        0,
        {"user_id": "user", "item_id": "item", "category_id": "category", "behavior": "ignored"}
        | {"timestamp": "time", **CLOCK},
    ),
    "amazon 2014": (
        "amazon",
        {
            "reviews.json": OLD_REVIEWS,
            "meta.json": records(
                (
                    {
                        "asin": f"{i:010}",
                        "title": "It's",
                        "price": i + 0.5,
                        "brand": f"b{i % 2}",
                        "categories": [["Toys", f"Kind's, {i % 3}"], ["Other"]],
                    }
                    for i in range(24)
                ),
                repr,
            ),
        },
        1,
        REVIEWS | DESCRIBED,
    ),
    "amazon 2018": (
        "amazon",
        {
            "reviews.json": OLD_REVIEWS,
            "meta.json": records(
                {
                    "category": ["Toys", f"K{i % 3}"] * (i % 2),
                    "title": "",
                    "brand": f"b{i}",
                    "main_cat": "Toys",
                    "price": f"${i},000.50",
                    "asin": f"{i % 24:010}",
                }
                for i in range(30)
            ),
        },
        1,
        REVIEWS | DESCRIBED,
    ),
    "amazon 2023": (
        "amazon",
        {
            "reviews.jsonl": records(
                {
                    "rating": r,
                    "images": [],
                    "asin": f"C{t}",
                    "parent_asin": f"B{i}",
                    "user_id": f"A{u}",
                    "timestamp": t * 1000,
                }
                for u, i, r, t in EVENTS
            ),
            "meta.jsonl": records(
                {
                    "main_category": f"M{i % 2}",
                    "price": i or None,
                    "store": f"s{i % 4}",
                    "categories": [],
                    "details": {"a": 1},
                    "parent_asin": f"B{i}",
                }
                for i in range(24)
            ),
        },
        1,
        {"user_id": "user", "parent_asin": "item", "rating": "ignored", "timestamp": "time"}
        | DESCRIBED,
    ),
    "citeulike": (
        "citeulike",
        {"users.dat": lines(([u % 4 + 2, *range(u, u + u % 4 + 2)] for u in range(40)), " ")},
        0,
        {"user": "user", "item": "item"},
    ),
    "yidian": (
        "yidian",
        {
            "train_data.txt": lines(YIDIAN),
            "user_info.txt": lines(
                (
                    u,
                    f"P{u % 2}",
                    "Android",
                    "江西",
                    f"市{u % 3}",
                    f"A_0_24:0.{u},A_25_29:0.1,A_30_39:0.2,A_40+:0.{u}",
                    f"female:0.{u},male:0.5",
                )
                for u in range(1, 13)
            ),
            "doc_info.txt": lines(
                (
                    i,
                    '"标题',
                    START * 1000,
                    i % 3,
                    f"类{i % 2}",
                    f"类/{i % 4}",
                    f"甲:1.5,乙{i % 2}:0.25",
                )
                for i in range(24)
            ),
        },
        2,
        {
            "userId": "user",
            "itemId": "item",
            "showTime": "time",
            "showPos": "position",
            "click": "label",
            "keywords": "list",
            "title": "text",
            **CLOCK,
        }
        | dict.fromkeys(["network", "deviceName", "city", "category", "subcategory"], "category")
        | dict.fromkeys(["refresh", "A_0_24", "A_40+", "female", "images"], "number")
        | dict.fromkeys(
            ["duration", "OS", "province", "A_25_29", "A_30_39", "male", "published"],
            "ignored",
        ),
    ),
    "libfm": (
        "libsvm",
        {
            "a": "".join(
                f"{n % 2 * 2 - 1:+} {n % 5}:1 {5 + n % 7}:1 20:{n / 8}\n" for n in range(ROWS)
            )
        },
        0,
        {"label": "label", "value_20": "number", "field_1": "category", "field_2": "category"},
    ),
    "libsvm": (
        "libsvm",
        {
            "a": "".join(
                f"{n % 2} qid:{n // 4} {n % 5}:1{' 9:1' * (n % 3 == 0)} # note\n"
                for n in range(ROWS)
            )
        },
        0,
        {"label": "label", "qid": "group", "features": "list"},
    ),
    "libffm": (
        "libffm",
        {
            "a": "".join(
                f"{n % 2} 0:{n % 5}:1 1:7:{n / 8}{' 2:8:1 2:9:1' * (n % 3 == 0)}\n"
                for n in range(ROWS)
            )
        },
        0,
        {"label": "label", "field_0": "category", "value_1": "number", "fields_2": "list"},
    ),
    "recbole": (
        "recbole",
        {
            "ml.inter": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
            + lines(EVENTS),
            "ml.user": "user_id:token\tage:token\n" + lines((u, 20 + u) for u in range(1, 13)),
            "ml.item": "item_id:token\tclass:token_seq\tlook:float_seq\n"
            + lines((i, f"a b{i % 3}", f"0.5 {i}") for i in range(24)),
        },
        0,
        {"user_id": "user", "item_id": "item", "rating": "label", "timestamp": "time", **CLOCK}
        | {"age": "category", "class": "list", "look": "vector"},
    ),
    "fuxictr": (
        "fuxictr",
        {
            "a": "label,user_id,item_id,item_history\n"
            + lines(((r // 4, u, i, f"0^{r}") for u, i, r, _ in EVENTS), ",")
        },
        0,
        {"label": "label", "user_id": "user", "item_id": "item", "item_history": "list"},
    ),
    "dien": (
        "dien",
        {
            "local_train_splitByUser": lines(
                (r // 4, f"A{u}", f"B{i}", f"Art, {i % 3}", f"B1\x02B{r}", "Art, 1\x02Art, 2")
                for u, i, r, _ in EVENTS
            )
        },
        0,
        {
            "label": "label",
            "user": "user",
            "item": "item",
            "category": "category",
            "item_history": "list",
            "category_history": "list",
        },
    ),
    "movielens 100K": (
        "movielens",
        {
            "u.data": lines(EVENTS),
            "u.item": lines(
                (
                    (
                        i,
                        "Café (1995)",
                        "01-Jan-1995",
                        "",
                        "http://x",
                        *(int(g == i % 19) for g in range(19)),
                    )
                    for i in range(24)
                ),
                "|",
            ).encode("latin-1"),
            "u.user": lines(
                ((u, 20 + u, "MF"[u % 2], "writer", f"0{u}") for u in range(1, 13)), "|"
            ),
        },
        2,
        RATED
        | {"title": "ignored", "genres": "list", "age": "number"}
        | dict.fromkeys(["gender", "occupation", "zip"], "category"),
    ),
    "movielens 1M": (
        "movielens",
        {
            "ratings.dat": lines(EVENTS, "::"),
            "movies.dat": lines(
                ((i, "Up, Up: Two (1995)", "Drama|War"[: 5 + i % 2 * 4]) for i in range(24)), "::"
            ),
            "users.dat": lines(
                ((u, "MF"[u % 2], 20 + u, u % 3, f"0{u}") for u in range(1, 13)), "::"
            ),
        },
        2,
        RATED
        | {"title": "ignored", "genres": "list", "age": "number"}
        | dict.fromkeys(["gender", "occupation", "zip"], "category"),
    ),
    "mind": (
        "mind",
        {
            "behaviors.tsv": lines(map(mind_row, range(ROWS))),
            "news.tsv": lines(
                (
                    f"N{i}",
                    f"c{i % 2}",
                    f"s{i % 4}",
                    '"A quote'[i != 3 :],
                    'ends"',
                    "http://x",
                    "[]",
                    "[]",
                )
                for i in range(12)
            ),
        },
        0,
        {
            "impression_id": "group",
            "user_id": "user",
            "time": "time",
            "history": "list",
            "news_id": "item",
            "clicked": "label",
        }
        | {"category": "category", "subcategory": "category", **CLOCK},
    ),
}


def written(folder, case):
    """The log's path, and the tables to join."""
    _, files, joins, _ = CASES[case]
    for name, content in files.items():
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    paths = [folder / name for name in files]
    return paths[0], paths[1 : 1 + joins]


@pytest.mark.parametrize("case", CASES)
def test_a_format_is_recognised_and_its_roles_are_right(tmp_path, case):
    log, join = written(tmp_path, case)
    schema = prepared(log, join=join).pipeline.schema
    assert schema.format == CASES[case][0]
    assert {column.name: column.role for column in schema.columns if not column.built} == CASES[
        case
    ][3]


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
@pytest.mark.parametrize("case", ["criteo", "libfm", "libsvm", "libffm", "dien", "amazon 2014"])
def test_one_line_scores_as_it_did_among_the_others(tmp_path, case):
    log, join = written(tmp_path, case)
    model = reclick.train(log, join=join, format=CASES[case][0], epochs=1)
    (tmp_path / "one").write_text(log.read_text().split("\n")[4])
    np.testing.assert_allclose(model.predict(tmp_path / "one"), model.predict(log)[4:5], atol=1e-6)


@pytest.mark.parametrize(
    ("case", "table", "columns", "expected"),
    [
        ("amazon 2014", 1, ["asin", "category", "price"], ("0000000001", "Kind's, 1", "1.5")),
        ("amazon 2018", 1, ["category", "price"], ("K1", "1000.50")),
        ("amazon 2023", 1, ["category", "brand"], ("M1", "s1")),
        ("movielens 100K", 1, ["title", "genres"], ("Café (1995)", ["Action"])),
        ("yidian", 1, ["A_40+", "female", "male"], ("0.2", "0.2", "0.5")),
        ("yidian", 2, ["keywords"], ("甲,乙1",)),
        ("citeulike", 0, ["user", "item"], (0, "1")),
        ("libfm", 0, ["label", "field_1", "field_2", "value_20"], ("+1", 1, 6, 0.125)),
        ("mind", 0, ["impression_id", "news_id", "clicked"], ("0", "N1", "1")),
    ],
)
def test_the_values_of_a_second_row(tmp_path, case, table, columns, expected):
    log, join = written(tmp_path, case)
    assert sources.read([log, *join][table]).frame.select(columns).row(1) == expected


def test_test_files_have_no_label(tmp_path):
    (tmp_path / "criteo").write_text(lines([criteo_row(1)[1:]]))
    assert sources.read(tmp_path / "criteo").frame.columns == list(CRITEO)
    model = reclick.train(written(tmp_path, "mind")[0], epochs=1)
    (tmp_path / "test.tsv").write_text(lines(mind_row(n, labelled=False) for n in range(ROWS)))
    expected = model.predict(tmp_path / "behaviors.tsv")
    assert len(expected) == 3 * ROWS
    np.testing.assert_array_equal(model.predict(tmp_path / "test.tsv"), expected)


def test_ebnerd_gives_a_row_for_each_shown_article_and_finds_its_history(tmp_path):
    n = np.arange(ROWS)
    pl.DataFrame(
        {
            "impression_id": n,
            "article_id": pl.Series([None, 3] * (ROWS // 2), dtype=pl.Int32),
            "impression_time": [datetime(2023, 2, 24) + timedelta(minutes=int(m)) for m in n],
            "read_time": n / 2,
            "article_ids_inview": [[k % 9, 10, 11] for k in n],
            "article_ids_clicked": [[10 + k % 2] for k in n],
            "user_id": n % 6,
        }
    ).write_parquet(tmp_path / "behaviors.parquet")
    history = pl.DataFrame({"user_id": range(6), "article_id_fixed": [[1, 2]] * 6})
    history.write_parquet(tmp_path / "history.parquet")
    frame = sources.read(tmp_path).frame.select("impression_id", "article_id", "clicked")
    assert frame.rows()[2:5] == [(0, 11, False), (1, 1, False), (1, 10, False)]
    assert frame["clicked"].sum() == ROWS
    schema = prepared(tmp_path).pipeline.schema
    assert schema["article_history"].history_of == schema.name_of("item") == "article_id"
    assert schema["read_time"].role == "ignored"
    assert tmp_path / "history.parquet" in sources.files(tmp_path)
    assert "article_history" not in roles(tmp_path, {"read.companions": False})


def test_a_model_of_a_stated_format_scores_plain_rows(tmp_path):
    log, _ = written(tmp_path, "taobao")
    model = reclick.train(log, format="taobao", epochs=1, settings={"read.behaviors": "buy"})
    (tmp_path / "plain.csv").write_text("item_id,user_id\n3,1\n")
    expected = model.predict(pl.DataFrame({"user_id": [1], "item_id": [3]}))
    np.testing.assert_array_equal(model.predict(tmp_path / "plain.csv"), expected)
    assert len(model.predict(log)) == ROWS


def test_behaviours_can_be_chosen(tmp_path):
    log, notices = written(tmp_path, "taobao")[0], Notices()
    assert len(sources.read(log, ReadSettings(behaviors="buy"), notices)) == ROWS // 5
    assert notices.notes[0].endswith("events other than buy are left out: 96.")
    with pytest.raises(InputError, match=r"no 'byu' event. Did you mean 'buy'"):
        sources.read(log, ReadSettings(behaviors="byu"))


def test_the_format_is_shown_and_can_be_overridden(tmp_path, run):
    log, _ = written(tmp_path, "criteo")
    assert "Format: criteo" in run("inspect", log).out
    assert sources.read(log, ReadSettings(format="csv")).frame.columns[0] == "column_1"
    assert (
        "not laid out as mind; it looks like criteo" in run("inspect", log, "--format", "mind").err
    )
    assert "Did you mean 'criteo'" in run("inspect", log, "--format", "crteo").err


def test_amazon_ratings_can_be_the_label(tmp_path):
    log, _ = written(tmp_path, "amazon 2014")
    assert prepared(log).pipeline.schema.events
    assert prepared(log, {"label": "overall"}).pipeline.schema["overall"].threshold == 4
    assert prepared(log, {"columns.threshold": 5}).pipeline.schema["overall"].threshold == 5


def test_a_python_literal_is_never_run(tmp_path):
    mark = tmp_path / "ran"
    text = f"{{'asin': 'a'}}\n{{'asin': open({str(mark)!r}, 'w')}}\n{{'asin': 'b'}}\n"
    (tmp_path / "meta.gz").write_bytes(gzip.compress(text.encode()))
    with pytest.raises(InputError, match="line 2 is no JSON record"):
        sources.read(tmp_path / "meta.gz")
    assert not mark.exists()


@pytest.mark.parametrize(
    ("case", "line", "message"),
    [
        ("libfm", "1 3:1 oops", "not a label followed by index:value"),
        ("libfm", "1 3:1 6:1 7:1", "other fields.*libsvm-sparse"),
        ("citeulike", "3 1 2", "not a count followed by"),
        ("criteo", "1\t2", "has 2 fields, but the others have 40"),
    ],
)
def test_a_broken_line_has_its_number(tmp_path, case, line, message):
    log, _ = written(tmp_path, case)
    before = log.read_text().split("\n")
    log.write_text("\n".join([*before[:30], line, *before[30:]]))
    with pytest.raises(InputError, match=f"line 31 .*{message}"):
        sources.read(log)
