import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not Path("/dev/full").exists(), reason="it needs /dev/full")


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_output_to_a_full_disk_is_one_clear_error(run, model, clicks, monkeypatch, flags):
    clicks.head(3).write_csv("rows.csv")
    model.save("model")
    # Closing flushes, as the exit does, and must not fail again.
    with Path("/dev/full").open("w", encoding="utf-8") as full, monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", full)
        result = run("predict", "model", "rows.csv", *flags)
    assert result.status == 2
    assert "Error: The output cannot be written (No space left on device)" in result.err
