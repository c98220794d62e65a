"""Install reclick as a user would, in a new environment outside the checkout, and run it.

The environment first gets only what an export needs, and scores one with no PyTorch. The commands
then run from a wheel of this checkout, and from its last commit, by pip install git+file://...
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from contextlib import chdir
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

import reclick

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


def run(*command: object) -> str:
    print("+", *command, flush=True)
    words = list(map(str, command))
    return subprocess.check_output(words, env=ENVIRONMENT, encoding="utf-8")


def check() -> None:
    venv.create("env")
    scripts = Path("env", "Scripts" if sys.platform == "win32" else "bin").absolute()
    pip = sys.executable, "-m", "pip", "--quiet"
    install = *pip, "--python", "env", "install", "--no-compile", "-c", ROOT / "constraints.txt"
    run(*pip, "wheel", "--no-deps", ROOT)
    source = next(Path.cwd().glob("reclick-*.whl")).as_uri()

    reclick.simulate(2000).write_csv("log.csv")
    model = reclick.train("log.csv", model="din", schedule="direct", epochs=1)
    reclick.export(model, "export")
    run(*install, "--requirement", "export/requirements.txt")
    run(*install, "--no-deps", source)
    assert not list(Path("env").rglob("site-packages/torch"))
    example = shutil.copy(ROOT / "examples" / "score_export.py", ".")
    scores = pl.read_csv(run(scripts / "python", example, "export", "log.csv").encode())
    assert_frame_equal(scores, pl.DataFrame({"score": model.predict("log.csv")}), abs_tol=1e-5)

    run(*install, f"reclick[report] @ {source}")
    check_commands(scripts / "reclick", "from-a-wheel")
    # Older pips refuse `name @ git+file:///...`, for its empty host.
    source = "git+" + ROOT.as_uri().replace("file://", "file://localhost", 1)
    run(*install, "--no-deps", "--force-reinstall", f"reclick @ {source}")
    check_commands(scripts / "reclick", "from-git")
    print("The export scores without PyTorch, and the commands run from a wheel and from git.")


def check_commands(command: Path, model: str) -> None:
    run(command, "train", "log.csv", "--out", model, "--schedule", "direct", "--epochs", 1)
    scores = pl.read_csv(run(command, "predict", model, "log.csv").encode())["score"]
    assert len(scores) == 2000
    assert 0 < scores.min() < scores.max() < 1
    top = pl.read_csv(run(command, "recommend", model, "--k", 3).encode())
    assert top["rank"].to_list()[:4] == [1, 2, 3, 1]
    assert json.loads(run(command, "explain", model, "log.csv", "--json"))["importance"]["item"] > 0
    run(command, "report", model)
    assert "<svg" in Path(model, "report.html").read_text(encoding="utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        check()
