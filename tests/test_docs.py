import re
import runpy
import shlex
from pathlib import Path

import pytest

import reclick

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_settings_page_is_current():
    page = runpy.run_path(str(ROOT / "docs" / "write_settings.py"))["page"]()
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == page


def test_the_readmes_commands_and_python_run(run):
    readme = PAGES[0].read_text(encoding="utf-8")
    commands = re.findall(r"^reclick ([^#\n]+)", readme.split("```")[1], re.MULTILINE)
    assert len(commands) >= 4
    for command in commands:
        assert run(*shlex.split(command.replace("100000", "300"))).status == 0
    exec(re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1], {})
    assert reclick.load("model").summary["settings"]["network"]["name"] == "din"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert linked.exists()
        text = linked.read_text(encoding="utf-8") if anchor else ""
        headings = [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-")
            for h in re.findall(r"^#+ (.*)", text, re.MULTILINE)
        ]
        assert not anchor or anchor in headings
