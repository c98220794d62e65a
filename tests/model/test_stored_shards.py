"""Banks that lack rows."""

import json
import tomllib
from pathlib import Path

import pytest
import safetensors.torch
import torch
from banks import all_lookups
from folders import current
from packaging.requirements import Requirement

import reclick
from reclick import InputError
from reclick.embeddings import EmbeddingSettings, create_bank
from reclick.files import digest
from reclick.model.shards import merged, write_shards
from reclick.model.storage import Scratch, Shards, StoredFile
from reclick.ranks import Ranks
from reclick.ranks.group import Group

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is")


class OnlyRank(Group):
    each = Ranks.each

    def __init__(self):
        pass

    def channel(self, device):
        return None


def test_a_shard_need_not_be_in_the_folders_listing(tmp_path, monkeypatch):
    sizes, cpu = {"user": 50, "item": 40}, torch.device("cpu")
    bank = create_bank(all_lookups(4).values(), sizes, EmbeddingSettings(), cpu)
    bank.reset([0])
    with monkeypatch.context() as patched:
        patched.setattr(Path, "glob", lambda *_: iter(()))
        shards = write_shards(bank, tmp_path, OnlyRank())
    torch.testing.assert_close(merged(shards, Scratch(tmp_path)).tensors(), bank.state_dict())


@pytest.mark.parametrize("absent", [0, 1])
def test_shards_that_leave_a_gap_are_refused(tmp_path, absent):
    name, files = "weights/main/item", []
    for at, rows in enumerate(torch.arange(12.0).view(3, 2, 2)):
        place = {"DCP_SHARDING_INFO": json.dumps({name: {"saved_offsets": [2 * at, 0]}})}
        safetensors.torch.save_file({name: rows}, path := tmp_path / f"{at}.safetensors", place)
        files.append(StoredFile(path, digest(path)))
    whole = merged(Shards(files), Scratch(tmp_path))
    assert whole.tensors()[name].flatten().tolist() == list(range(12))
    del files[absent]
    with pytest.raises(InputError, match=f"do not cover {name}"):
        merged(Shards(files), Scratch(tmp_path))


def test_a_model_without_the_end_of_a_table_does_not_load(model, tmp_path):
    model.save(tmp_path)
    bank, checksums = (current(tmp_path) / n for n in ("bank-0.safetensors", "checksums.json"))
    tensors = safetensors.torch.load(bank.read_bytes())
    short = {name: t[:-1] if name.endswith("/item") else t for name, t in tensors.items()}
    bank.write_bytes(safetensors.torch.save(short))
    checksums.write_text(json.dumps(json.loads(checksums.read_text()) | {bank.name: digest(bank)}))
    with pytest.raises(InputError, match=r"damaged \(\S+/item has \d+ rows of \d+\)"):
        reclick.load(tmp_path)


def test_no_safetensors_that_starves_the_heartbeat_is_allowed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text("utf-8"))
    wanted = map(Requirement, project["project"]["dependencies"])
    (allowed,) = (each.specifier for each in wanted if each.name == "safetensors")
    assert "0.7.0" not in allowed
    assert safetensors.__version__ in allowed
