"""Decoding text, whatever its encoding and wherever it is cut into blocks."""

import pytest

from reclick import InputError
from reclick.data.io import sources
from reclick.data.io.settings import ReadSettings
from reclick.data.schema.notices import Notices


@pytest.mark.parametrize(
    ("encoding", "stated"),
    [("utf-8", None), ("utf-16-le", None), ("utf-32", None), ("cp1252", None), ("cp850", "cp850")],
)
@pytest.mark.parametrize("size", [40, 44, 48])
def test_an_encoding_that_only_a_later_block_shows(tmp_path, monkeypatch, encoding, stated, size):
    monkeypatch.setattr("reclick.data.io.readers.text.BLOCK_BYTES", size)
    cities = ["Bonn"] * 30 + ["Köln\x02Mâcon"] * 30
    text = "user,city\n" + "".join(f"{at},{city}\n" for at, city in enumerate(cities))
    (tmp_path / "log").write_bytes(text.encode(encoding))
    chunk = sources.read(tmp_path / "log", ReadSettings(encoding=stated), notices := Notices())
    assert chunk.frame["city"].to_list() == cities
    assert len(notices.warnings) == (encoding == "cp1252")


def test_a_byte_outside_the_stated_encoding_is_named_by_line(tmp_path):
    (tmp_path / "log").write_bytes(b"user,city\n1,a\n2,\xff\xffb\n")
    with pytest.raises(InputError, match="line 3 is neither UTF-8 nor gb18030"):
        sources.read(tmp_path / "log", ReadSettings(encoding="gb18030"))


def test_a_stray_byte_garbles_none_of_the_utf_8_around_it(tmp_path, monkeypatch):
    monkeypatch.setattr("reclick.data.io.readers.text._HEAD_BYTES", 40)
    monkeypatch.setattr("reclick.data.io.readers.text.BLOCK_BYTES", 40)
    (tmp_path / "log").write_bytes(("user,city\n" + "1,Köln\n" * 30).encode() + b"2,M\xe2con\n")
    found = sources.read(tmp_path / "log", notices=(notices := Notices()))
    assert found.frame["city"].to_list() == ["Köln"] * 30 + ["Mâcon"]
    assert "Windows-1252" in notices.warnings[0]
    with pytest.raises(InputError, match="line 32 is not UTF-8"):
        sources.read(tmp_path / "log", ReadSettings(encoding="utf-8"))
