"""Published layouts in files that are untidy or could be taken for another."""

import pytest
from logs import roles

from reclick import InputError
from reclick.data.io import sources

NOON = 1_706_702_400


def read(tmp_path, text, name="log.csv", notices=None):
    (tmp_path / name).write_text(text)
    return sources.read(tmp_path / name, notices=notices).frame


def test_citeulike_libraries_of_one_size(tmp_path):
    assert read(tmp_path, "2 5 6\n2 7 8\n", "users.dat")["item"].to_list() == list("5678")


def test_recbole_columns_that_differ_in_their_type_alone(tmp_path):
    with pytest.raises(InputError, match="2 columns called 'a'"):
        read(tmp_path, "a:token\ta:float\n1\t2\n", "log.inter")


@pytest.mark.parametrize(("quote", "end"), [("", "\n"), ('"', "\n"), ("", "\t\n")])
def test_a_layout_is_known_though_untidy_and_with_a_bad_first_value(tmp_path, quote, end):
    rows = [[n or "n/a", n, 4, NOON] for n in range(20)]
    text = "".join("\t".join(f"{quote}{cell}{quote}" for cell in row) + end for row in rows)
    assert read(tmp_path, text)["movieId"].to_list() == list(map(str, range(20)))


def test_recbole_types_in_capitals_beside_a_column_without_one(tmp_path):
    frame = read(tmp_path, "USER_ID:TOKEN\titem_id:token\tnote\n1\t2\tx\n", "log.inter")
    assert frame.columns == ["USER_ID", "item_id", "note"]


def test_an_unknown_layout_asks_for_the_names(tmp_path):
    (tmp_path / "log").write_text("1,2,7\n2,3,8\n3,4,9\n")
    with pytest.raises(InputError, match=r"no header.*3 columns.*read\.names"):
        roles(tmp_path / "log")
