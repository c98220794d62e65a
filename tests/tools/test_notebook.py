from pathlib import Path

import nbformat
from nbclient import NotebookClient

import reclick
from reclick import extras

NOTEBOOK = Path(__file__).parents[2] / "examples" / "tour.ipynb"


def test_the_example_runs_in_a_kernel_with_one_bar_and_a_page(tmp_path):
    notebook = nbformat.read(NOTEBOOK, 4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    (cell,) = (each for each in notebook.cells if "reclick.train" in each.source)
    bar, page = (each for each in cell.outputs if each.output_type != "stream")
    assert bar.data["text/html"].startswith('<progress value="1.000"')
    assert "Best valid auc" in bar.data["text/plain"]
    html = page.data["text/html"]
    for part in ("Beside the simple rules", "<svg", "What it relies on", "item_history"):
        assert part in html
    assert not {"<body", ":root"} & set(html.split())


def test_a_columns_name_stays_text(clicks, monkeypatch):
    model = reclick.train(clicks[:500].rename({"device": "<script>"}), epochs=1)
    assert "&lt;script&gt;" in model._repr_html_()
    assert "<script>" not in model._repr_html_()
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    assert model._repr_html_() is None
