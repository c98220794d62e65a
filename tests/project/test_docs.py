import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import polars as pl
import pytest
import torch
from torch.utils.data import DataLoader

import reclick

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


SHORTER = {
    "train": "--epochs 1",
    "compare": "--epochs 1",
    "diagnose": "--quick --epochs 2",
    "tune": "--trials 2 --epochs 1",
}


def examples(page, language):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    return [code for named, code in blocks if (named or "sh") == language]


def shrunk(code):
    return code.replace("20000", "600")


def without_figures(text):
    return " ".join(re.sub(r"\d[\d,.]*", "0", text).split())


def run_commands(page, run):
    """Runs the page's commands, which must print the first line of each output that it shows."""
    lines = re.findall(r"^reclick (.+)", "".join(examples(page, "sh")), re.MULTILINE)
    assert lines
    printed = ""
    for line in lines:
        words = shlex.split(shrunk(line), comments=True)
        is_bounded = words[0] == "train" and {"--schedule", "--config"} & set(words)
        if "--epochs" not in words and not is_bounded:
            words += SHORTER.get(words[0], "").split()
        result = run(*words)
        assert result.status == 0, f"{line}\n{result.err}"
        printed += result.out + result.err
    for shown in examples(page, "text"):
        assert without_figures(shown.splitlines()[0]) in without_figures(printed)


def run_python(page, **names):
    for code in examples(page, "python"):
        exec(shrunk(code), names)
    return names


@pytest.fixture
def workplace(run):
    """The files that the pages speak of, in the folder of `run`."""
    log = reclick.simulate(900).with_columns(campaign=pl.format("c{}", pl.col("item") % 3))
    log.head(600).write_parquet("log.parquet")
    log.tail(300).write_parquet("week-12.parquet")
    for seed, name in enumerate(("model", "old")):
        reclick.train("log.parquet", schedule="direct", epochs=1, seed=seed).save(name)
    return log


def test_the_settings_page_is_current(tmp_path):
    script = shutil.copy(ROOT / "docs" / "write_settings.py", tmp_path)
    subprocess.run([sys.executable, script], check=True)
    kept, new = (each / "settings.md" for each in (ROOT / "docs", tmp_path))
    assert kept.read_text(encoding="utf-8") == new.read_text(encoding="utf-8")


def test_the_readmes_examples_run(run):
    run_commands("README.md", run)
    run_python("README.md")
    assert reclick.load("model").summary["settings"]["network"]["name"] == "din"


@pytest.mark.parametrize("page", ["install", "data", "signals", "training", "networks", "gpu"])
def test_a_guides_commands_run(run, page):
    text = (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")
    for name, content in re.findall(
        r"^`(\S+)`:\n\n```\w+\n(.*?)^```", text, re.DOTALL | re.MULTILINE
    ):
        Path(name).write_text(content, encoding="utf-8")
    run_commands(f"docs/{page}.md", run)


def test_the_examples_of_evidence_run(run, workplace):
    run_commands("docs/evidence.md", run)
    study = run_python("docs/evidence.md", reclick=reclick)["study"]
    assert [cell for cell in study["cells"] if cell.get("error")] == []
    assert len(study["cells"]) == 6
    assert "<svg" in Path("week-12.html").read_text(encoding="utf-8")


def test_the_examples_of_recommending_run(run):
    run_commands("docs/recommend.md", run)
    assert pl.read_parquet("top.parquet").columns == ["user", "item", "rank", "score"]
    names = run_python("docs/recommend.md")
    assert (names["top"].height, names["in_stock"].height) == (15, 4)


def test_the_examples_of_export_run(run):
    run_commands("docs/export.md", run)
    expected = reclick.load("model").predict("clicks.csv")
    assert run_python("docs/export.md")["scores"] == pytest.approx(expected, abs=1e-4)


def test_the_examples_of_large_data_run(run):
    reclick.simulate(100).with_row_index("request_id").write_csv("rows.csv")
    run_commands("docs/scale.md", run)
    assert pl.read_csv("scores.csv").columns == ["user", "item", "score"]
    assert pl.read_parquet("scores.parquet").columns == ["request_id", "item", "score"]


def test_the_example_of_updates_runs(run):
    run_python("docs/updates.md")
    run_commands("docs/updates.md", run)
    assert Path("model/CURRENT").read_text().strip() == "000001"


@pytest.mark.parametrize("page", ["outcomes", "explain"])
def test_a_guide_that_makes_its_own_log_runs(run, page):
    run_python(f"docs/{page}.md")
    run_commands(f"docs/{page}.md", run)


def test_the_example_of_scikit_learn_runs():
    assert run_python("docs/tools.md")["scores"].shape == (3,)


def test_the_loops_example_ends_on_the_next_version():
    example = [sys.executable, ROOT / "examples" / "production_loop.py"]
    first, fresh, updated = subprocess.check_output(example, text=True).splitlines()
    assert ("000001" in fresh, "000002" in updated) == (True, True)
    assert first.partition("recommends")[2] != fresh.partition("recommends")[2]


def test_the_example_of_an_archive_runs(run):
    log = reclick.simulate(300)
    rating = 1.5 + 3 * pl.col("label")
    ratings = log.select(userId="user", movieId="item", rating=rating, timestamp="timestamp")
    with zipfile.ZipFile("ml-latest-small.zip", "w") as archive:
        archive.writestr("ml-latest-small/ratings.csv", ratings.write_csv())
        movies = "".join(f"{at},Film {at} (1999),Drama|Kind{at % 2}\n" for at in range(5))
        archive.writestr("ml-latest-small/movies.csv", f"movieId,title,genres\n{movies}")
    run_commands("docs/formats.md", run)
    assert "genres" in [each["name"] for each in reclick.load("model").summary["data"]["columns"]]


def test_the_example_of_duckdb_runs(run):
    reclick.simulate(600).write_csv("clicks.csv")
    columns = run_python("docs/formats.md")["model"].summary["data"]["columns"]
    assert [each["ids"] for each in columns if each["name"] == "device"] == [2]


def test_the_examples_of_plug_ins_run(capsys):
    model, users, trained = torch.nn.Embedding(4, 1), torch.arange(8) // 4, []
    names = run_python(
        "docs/plugins.md",
        model=model, optimizer=torch.optim.Adam(model.parameters()), epochs=2, days=["monday"],
        train_one_epoch=lambda: trained.append("epoch"), train_one_pass=trained.append,
        DataLoader=DataLoader, dataset=range(8), user_ids=users, users=users,
        scores=torch.arange(8) % 2 * 0.9, labels=torch.arange(8.0) % 2,
    )  # fmt: skip
    assert trained == ["epoch"] * 2 + ["monday"] * 4
    assert sorted(torch.cat(list(names["loader"])).tolist()) == list(range(8))
    assert names["loss"] < 0.01
    direct, meda = map(float, re.findall(r"training loss (\S+)", capsys.readouterr().out))
    assert direct < 0.3 < 0.65 < meda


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
