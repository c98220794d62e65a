"""What other systems do differently, acted out on this one."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from reclick import files
from reclick.shell import quoted


@pytest.mark.parametrize(
    ("word", "on_windows", "elsewhere"),
    [
        ("model", "model", "model"),
        (r"C:\models\daily", r"C:\models\daily", r"'C:\models\daily'"),
        ("my model\\", '"my model\\\\"', "'my model\\'"),
        ('a&"b"', '"a&""b"""', "'a&\"b\"'"),
        (".[onnx]", '".[onnx]"', "'.[onnx]'"),
    ],
)
def test_a_printed_argument_suits_the_shell(word, on_windows, elsewhere, monkeypatch):
    for platform, expected in (("win32", on_windows), ("darwin", elsewhere)):
        with monkeypatch.context() as patched:
            patched.setattr(sys, "platform", platform)
            found = quoted(word)
        assert found == expected


def test_on_windows_a_writer_waits_for_a_reader_to_let_go(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(), PermissionError()], Path.replace

    def while_open(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    with monkeypatch.context() as patched:
        patched.setattr(Path, "replace", while_open)
        patched.setattr(sys, "platform", "win32")
        with files.replacing(tmp_path / "CURRENT") as scratch:
            scratch.write_bytes(b"000002")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"000002"]


def test_redirected_output_is_utf8_whatever_the_code_page():
    script = [sys.executable, "-m", "reclick", "日志"]
    ran = subprocess.run(
        script, capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "日志" in ran.stderr.decode()


def test_no_module_needs_one_system_to_be_imported():
    only_some = {"fcntl", "grp", "msvcrt", "pty", "pwd", "resource", "termios", "uvloop", "winreg"}
    for path in Path(files.__file__).parent.rglob("*.py"):
        imported = re.findall(r"^(?:import|from) (\w+)", path.read_text("utf-8"), re.MULTILINE)
        assert not only_some.intersection(imported), path
