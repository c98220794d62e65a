"""One trace serves most of these tests, since a trace takes seconds. slow/ has every network."""

import builtins
import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import polars as pl
import pytest
import torch
from exports import ITEMS, new_rows, rich_log, trained
from sklearn.metrics import roc_auc_score

import reclick
from reclick import extras, networks
from reclick.embeddings.tables import Table
from reclick.serving.export import folder, graph, runtime, tables

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")

LOG = rich_log()
ROWS = new_rows(LOG)
EXAMPLE = Path(__file__).parents[2] / "examples" / "score_export.py"


@pytest.fixture(scope="module")
def ensemble():
    settings = {"calibration.method": "platt"}
    return trained(LOG, settings, model="din", schedule="meda", epochs=2, ensemble=2)


@pytest.fixture(scope="module")
def traced(ensemble):
    return graph.trace(ensemble._predictor)


@pytest.fixture
def export(ensemble, traced, monkeypatch):
    monkeypatch.setattr(graph, "trace", lambda _: traced)
    return lambda out, **options: reclick.export(ensemble, out, **options)


@pytest.fixture(scope="module")
def exported(ensemble, traced, tmp_path_factory):
    out = tmp_path_factory.mktemp("exported")
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(graph, "trace", lambda _: traced)
        assert reclick.export(ensemble, out)["members"] == 2
    return out


def content(out):
    return {path.name: path.read_bytes() for path in out.iterdir()}


def test_the_example_scores_raw_rows_as_predict_does_with_no_pytorch(ensemble, exported, tmp_path):
    assert any(each.hashed for each in ensemble._state.pipeline.encoder.vocabularies.values())
    assert ensemble._state.calibration.slope != 1
    ROWS.drop("label", "slot").write_parquet(tmp_path / "rows.parquet")
    blocked = "import sys, runpy; sys.modules.update(torch=None, onnx=None); del sys.argv[0]"
    script = f"{blocked}; runpy.run_path(sys.argv[0])"
    command = [sys.executable, "-c", script, EXAMPLE, exported, tmp_path / "rows.parquet"]
    scores = pl.read_csv(subprocess.check_output(command))["score"]
    assert scores.n_unique() > len(ROWS) / 2
    np.testing.assert_allclose(scores, ensemble.predict(ROWS), atol=1e-6)


def test_the_command_ends_without_a_librarys_complaint_of_leaks(ensemble, tmp_path):
    ensemble.save(tmp_path / "model")
    command = [sys.executable, "-m", "reclick", "export", "model", "--out", "export"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Wrote" in done.stdout + done.stderr
    assert "leaked" not in done.stderr


def test_an_export_takes_newer_events_and_tables_and_any_number_of_rows(ensemble, exported):
    loaded = reclick.load_export(exported, threads=1)
    for newer in (
        {"events": LOG.select("user", "item", "timestamp")},
        {"join": ITEMS.with_columns(brand=pl.lit("b1"))},
    ):
        scores = loaded.predict(ROWS, **newer)
        assert np.abs(scores - loaded.predict(ROWS)).max() > 1e-4
        np.testing.assert_allclose(scores, ensemble.predict(ROWS, **newer), atol=1e-6)
    for rows in (ROWS[:0], ROWS[:1]):
        np.testing.assert_allclose(loaded.predict(rows), ensemble.predict(rows), atol=1e-6)


def test_the_graph_is_standard_onnx_and_the_same_each_time(export, exported, tmp_path):
    onnx.checker.check_model(exported / "model.onnx", full_check=True)
    written = onnx.load(exported / "model.onnx", load_external_data=False)
    assert [(each.domain, each.version) for each in written.opset_import] == [("", 18)]
    assert b".py" not in content(exported)["model.onnx"]
    assert not any(b"torch" in line for line in content(exported)["requirements.txt"].split())
    assert not [name for name in content(exported) if "held-out" in name]
    export(tmp_path)
    assert content(tmp_path) == content(exported)


@pytest.mark.parametrize(("precision", "share"), [("float16", 1 / 2), ("int8", 20 / 64)])
def test_rounded_tables_are_smaller_and_their_cost_is_reported(
    ensemble, export, precision, share, tmp_path, run
):
    ensemble.save("model")
    ROWS.write_parquet("rows.parquet")
    flags = "export", "model", "--out", "out", "--tables", precision, "--data", "rows.parquet"
    result = run(*flags, "--json").json
    banks = [ensemble._state.bank(at) for at in (0, 1)]
    whole = sum(table.weights.nbytes for bank in banks for table in bank.tables.values())
    assert result["table_bytes"] == share * whole
    scores = reclick.load_export("out").predict(ROWS)
    moved = np.abs(scores - ensemble.predict(ROWS)).max()
    assert 1e-6 < moved < 1e-2
    assert result["data"]["largest_difference"] == pytest.approx(moved)
    before, after = ensemble.evaluate(ROWS)["auc"], roc_auc_score(ROWS["label"], scores)
    assert result["data"]["change"]["auc"] == pytest.approx(after - before, abs=1e-12)
    assert f"{before:.6f}  {after:.6f}" in run(*flags).out


def test_int8_keeps_each_row_to_its_own_scale_and_float16_refuses_to_overflow():
    weights = torch.randn(4, 8) * torch.tensor([0, 1e-6, 1, 1e6])[:, None]
    table = Table("item", weights, torch.empty(0))
    errors = np.abs(tables.stored(table, "int8").rows(np.arange(4)) - weights.numpy())
    assert (errors <= weights.abs().amax(dim=1, keepdim=True).numpy() / 253).all()
    with pytest.raises(reclick.InputError, match="'item' has values that are too large"):
        tables.stored(table, "float16")
    assert tables.stored(Table("item", torch.ones(3, 1), torch.empty(0)), "int8").scales is None


@pytest.mark.parametrize("precision", ["float32", "int8"])
@pytest.mark.parametrize(
    ("is_wrong", "error", "message"),
    [
        (lambda batch: batch.size == 1, 2e-4, "off by 0.0002 in a batch of 1"),
        (lambda batch: not len(batch.ids["item_history"].values), np.nan, "off by nan"),
    ],
)
def test_an_export_that_scores_otherwise_is_refused_and_the_earlier_one_stays(
    export, exported, precision, is_wrong, error, message, tmp_path, monkeypatch
):
    right = runtime.ExportedModel.scores

    def scores(self, samples, **options):
        is_off = is_wrong(next(samples.in_order(999)))
        return right(self, samples, **options) + (error if is_off else 0)

    monkeypatch.setattr(runtime.ExportedModel, "scores", scores)
    shutil.copytree(exported, tmp_path / "earlier")
    with pytest.raises(reclick.ExportError, match=message):
        export(tmp_path / ("earlier" if precision == "int8" else "new"), tables=precision)
    assert [path.name for path in tmp_path.iterdir()] == ["earlier"]
    assert content(tmp_path / "earlier") == content(exported)


def test_files_that_encode_otherwise_are_caught_on_the_given_rows(export, tmp_path, monkeypatch):
    frame = runtime._frame
    monkeypatch.setattr(
        runtime, "_frame", lambda path: frame(path)[:: -1 if "vocabulary" in path.name else 1]
    )
    with pytest.raises(reclick.ExportError, match="rows are off"):
        export(tmp_path, data=ROWS)


def test_a_failure_while_replacing_puts_the_earlier_export_back(
    export, exported, tmp_path, monkeypatch
):
    shutil.copytree(exported, out := tmp_path / "out")
    (out / ".export-draft-of-a-killed-run").mkdir()
    move = folder.move

    def failing(source, target):
        if source.parts[-2:] == ("new", "export.json"):
            raise OSError("No space left on device")
        move(source, target)

    monkeypatch.setattr(folder, "move", failing)
    with pytest.raises(reclick.InputError, match="No space left"):
        export(out, tables="int8")
    assert content(out) == content(exported)


def test_only_an_export_is_ever_replaced(export, exported, tmp_path):
    (tmp_path / "items.parquet").write_text("mine")
    with pytest.raises(reclick.InputError, match=r"holds items\.parquet, which is no part"):
        export(tmp_path)
    with pytest.raises(reclick.InputError, match="is a file"):
        export(tmp_path / "items.parquet")
    assert content(tmp_path) == {"items.parquet": b"mine"}


def test_a_damaged_or_newer_export_is_refused(exported, tmp_path):
    with pytest.raises(reclick.InputError, match="is no reclick export"):
        reclick.load_export(tmp_path)
    with pytest.raises(reclick.InputError, match="has no NoSuchProvider"):
        reclick.load_export(exported, providers=["NoSuchProvider"])
    shutil.copytree(exported, out := tmp_path / "out")
    (out / "model.onnx.data").write_bytes(content(out)["model.onnx.data"][:-1] + b"?")
    with pytest.raises(reclick.InputError, match=r"model\.onnx\.data is missing or damaged"):
        reclick.load_export(out)
    (out / "export.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(reclick.InputError, match=r"format version 99.*Upgrade"):
        reclick.load_export(out)


def test_mistakes_are_named(export, tmp_path, monkeypatch):
    with pytest.raises(reclick.InputError, match="Did you mean 'float16'"):
        export(tmp_path, tables="float6")
    with pytest.raises(reclick.InputError, match="for the rows of --data"):
        export(tmp_path, join=ITEMS)
    with pytest.raises(reclick.InputError, match="label"):
        export(tmp_path, data=ROWS.drop("label"))
    monkeypatch.setitem(extras._MODULES, "onnx", ("a_missing_library",))
    with pytest.raises(reclick.InputError, match=r"pip install .\.\[onnx\]"):
        export(tmp_path)
    assert not content(tmp_path)


class Branching(networks.Network):
    def __init__(self, layout, settings):
        super().__init__(layout, settings)
        self.lookups["fields"] = networks.Lookup(layout.all_fields, 1)
        self.bias = torch.nn.Parameter(torch.zeros(1))

    def forward(self, inputs):
        total = inputs["fields"].sum(dim=1) + self.bias
        return networks.Output(total if total.max() < 20 else total / 2)


def test_a_network_that_cannot_be_traced_is_refused_with_its_line(run, monkeypatch):
    monkeypatch.setitem(networks.NETWORKS, "branching", Branching)
    reclick.train(LOG[:300], model="branching", epochs=1, schedule="direct").save("model")
    result = run("export", "model", "--out", "out")
    assert result.status == 2
    assert len(result.err.splitlines()) == 1
    assert "depends on the values in a batch (test_export.py, line" in result.err
    assert not Path("out").exists()


def test_a_network_may_call_len_in_any_module_and_python_keeps_its_own(tmp_path, monkeypatch):
    (tmp_path / "shapes.py").write_text("def rows(values):\n    return len(values)\n")
    rows, built_in, seen = runpy.run_path(str(tmp_path / "shapes.py"))["rows"], len, set()

    class Sized(Branching):
        def forward(self, inputs):
            seen.add(builtins.len)
            fields = inputs["fields"].reshape(len(inputs["fields"]), -1)
            return networks.Output(
                fields.sum(dim=1, keepdim=True) + self.bias.repeat(rows(fields), 1)
            )

    monkeypatch.setitem(networks.NETWORKS, "sized", Sized)
    model = reclick.train(LOG[:300], model="sized", epochs=1, schedule="direct")
    reclick.export(model, tmp_path / "out")
    scores = reclick.load_export(tmp_path / "out").predict(LOG[:9])
    np.testing.assert_allclose(scores, model.predict(LOG[:9]), atol=1e-5)
    assert seen == {built_in}
    assert "len" not in globals() | rows.__globals__
