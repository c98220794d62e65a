from html.parser import HTMLParser
from pathlib import Path

import polars as pl
import pytest
from logs import easy_to_memorise, events_with_taste

import reclick

QUICK = {"schedule": "meda", "epochs": 3, "batch_size": 256}
HOSTILE = ['<script>alert("x")</script>', "$\\frac{$ {{ 7*7 }}", '"><img src=x onerror=y>\x1b[2J']


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.texts = [], [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("src", "href"))]

    def handle_data(self, data):
        if data.strip() and self.tags[-1] != "style":
            self.texts.append(data.strip())

    @property
    def text(self):
        return "\n".join(self.texts)


def test_a_saved_model_has_a_whole_report_without_its_data(run, clicks):
    model = reclick.train(clicks, **QUICK)
    model.save("model")
    page = Page(run("report", "model", "--json").json["report"])
    test = model.summary["test"]["auc"]
    low, high = model.summary["evidence"]["test"]["intervals"]["auc"]
    assert f"{test:.1%} of the time" in page.texts[3]
    wanted = {"ROC", "Calibration", "after a reset", "phone", "user: times in training"}
    assert wanted | {f"{low:.4f} to {high:.4f}", "embeddings.dim"} <= set(page.texts)
    assert all(link.startswith("#") for link in page.links)
    assert reclick.load("model").summary["test"]["auc"] == test


def test_names_and_values_stay_text(tmp_path):
    values = pl.col("segment").mod(3).replace_strict(range(3), HOSTILE)
    log = easy_to_memorise(2000).with_columns(values.alias(HOSTILE[0])).rename({"item": HOSTILE[1]})
    options = QUICK | {"item": HOSTILE[1], "epochs": 1}
    model = reclick.train(log, **options)
    cells = {name: {"dim": dim} for dim, name in enumerate(HOSTILE, start=2)}
    for path in (
        reclick.report(model, log, by=HOSTILE[0], against=model, out=tmp_path / "model.html"),
        reclick.compare(log, cells=cells, out=tmp_path / "study", **options)["report"],
    ):
        page = Page(path)
        assert not {"script", "img"} & set(page.tags)
        assert {name.replace("\x1b", "\\x1b") for name in HOSTILE} <= set(page.texts)


def test_an_updated_model_shows_its_periods(tmp_path):
    events = events_with_taste(2400)
    model = reclick.train(events[:1200], **QUICK | {"epochs": 1})
    model.update(events[1200:1800])
    model.update(events[1800:])
    page = Page(reclick.report(model, out=tmp_path / "report.html"))
    assert "on 3 periods" in page.text
    assert {f"{period['metrics']['auc']:.4f}" for period in model.periods} <= set(page.texts)


def test_a_model_of_values_shows_gini_and_gain(tmp_path):
    log = easy_to_memorise(2000).with_columns(label=pl.col("label") * (pl.col("segment") + 1.5))
    model = reclick.train(log, loss="ziln", **QUICK | {"epochs": 1})
    page = Page(reclick.report(model, out=tmp_path / "report.html"))
    assert f"Gini of {model.summary['test']['gini']:.3f}" in page.text
    assert {"Gain", "predicted value"} <= set(page.texts)


@pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")
def test_a_model_that_nothing_checked_says_so(tmp_path):
    unsplit = {"split.valid": 0, "split.test": 0}
    model = reclick.train(easy_to_memorise(500), settings=unsplit, **QUICK)
    assert "No rows were held out" in Page(reclick.report(model, out=tmp_path / "a.html")).text


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("model --out log.csv", "an HTML file"),
        ("model --out absent/report.html", "cannot be written"),
        ("model --by device", "Give DATA too"),
        ("absent", "absent"),
        ("broken", "cannot be read"),
    ],
)
def test_a_mistake_is_named(run, model, arguments, message):
    model.save("model")
    Path("broken").mkdir()
    Path("broken/study.json").write_text("[]")
    result = run("report", *arguments.split())
    assert (result.status, message in result.err) == (2, True), result.err


def test_auto_shows_each_cure_that_it_tried_and_why_it_chose(tmp_path):
    model = reclick.train(easy_to_memorise(1500), batch_size=512, settings={"max_epochs": 6})
    page, choice = Page(reclick.report(model, out=tmp_path / "a.html")), model.summary["choice"]
    assert choice["reason"] in page.text
    assert {trial["name"] for trial in choice["trials"]} <= set(page.texts)
