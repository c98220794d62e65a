import subprocess
import sys
from importlib import import_module
from pathlib import Path

from reclick import cli
from reclick.cli.commands import COMMANDS


def test_the_overview_lists_every_command_and_imports_no_library():
    code = (
        "import sys; from reclick import cli; cli.run(['--help']);"
        "sys.exit(bool({'cyclopts', 'rich', 'numpy', 'pydantic'} & set(sys.modules)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    names = [file.stem for file in Path(cli.__file__).parent.glob("[a-z]*.py")]
    commands = {name for name in names if hasattr(import_module(f"reclick.cli.{name}"), name)}
    assert {line.split()[0] for line in done.stdout.splitlines() if line[:2] == "  "} == commands


def test_each_command_has_its_own_help(run):
    for name in (name for group in COMMANDS.values() for name in group):
        assert f"Usage: reclick {name}" in run(name, "--help").out
