"""Staging, listing, promoting and rolling back."""

import pytest
from logs import FEW_STEPS

import reclick

pytestmark = pytest.mark.filterwarnings("ignore::reclick.ReclickWarning")


@pytest.fixture
def folder(run, clicks):
    for at, day in enumerate(clicks[2000:].iter_slices(400)):
        day.write_csv(f"day-{at}.csv")
    reclick.train(clicks[:2000], epochs=1, **FEW_STEPS).save("model")
    return "model"


def statuses(folder):
    return {int(each["version"]): each["status"] for each in reclick.versions(folder)}


def test_a_staged_version_scores_only_once_it_is_promoted(folder, run, clicks):
    before = reclick.load(folder).predict(clicks)
    for _ in range(2):
        assert "promote model 000002" in run("update", folder, "day-0.csv", "--stage").out
    assert statuses(folder) == {1: "current", 2: "staged"}
    assert (reclick.load(folder).predict(clicks) == before).all()
    assert run("promote", folder, "--json").json == {"version": "000002"}
    assert (reclick.load(folder).predict(clicks) != before).any()
    assert "no staged version" in run("promote", folder).err
    listed = run("versions", folder, "--json").json["versions"]
    assert [each["trained_on"] for each in listed] == ["first training", "day-0.csv"]
    assert f"{listed[0]['metrics']['auc']:.4f}" in run("versions", folder).out


def test_rollback_goes_to_any_kept_version_and_forward_again(folder, run):
    for at in range(3):
        run("update", folder, f"day-{at}.csv")
    assert "keeps no version 1. The choices are '000002'" in run("rollback", folder, "--to", 1).err
    assert run("rollback", folder, "--to", 2).status == 0
    assert statuses(folder) == {2: "current", 3: "undone", 4: "undone"}
    assert reclick.promote(folder, 4) == "000004"
    assert statuses(folder) == {2: "earlier", 3: "earlier", 4: "current"}


def test_a_stale_staged_version_does_not_undo_an_update_unasked(folder, run):
    run("update", folder, "day-0.csv", "--stage")
    run("update", folder, "day-1.csv")
    assert statuses(folder) == {1: "earlier", 2: "staged", 3: "current"}
    assert "would undo it" in run("promote", folder).err
    for at in (2, 3):
        run("update", folder, f"day-{at}.csv")
    assert list(statuses(folder)) == [3, 4, 5]


def test_staging_never_removes_the_current_version(clicks, tmp_path):
    model = reclick.train(clicks[:2000], epochs=1, settings={"keep_versions": 1}, **FEW_STEPS)
    with pytest.raises(reclick.InputError, match="no current version"):
        model.save(tmp_path, stage=True)
    model.save(tmp_path)
    for day in clicks[2000:3000].iter_slices(500):
        model.update(day)
        model.save(tmp_path, stage=True)
    assert statuses(tmp_path) == {1: "current", 3: "staged"}
    model.save(tmp_path)
    assert statuses(tmp_path) == {4: "current"}
