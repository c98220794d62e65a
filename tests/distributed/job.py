"""What each rank runs for test_ranks.py. A launch takes seconds, so one does many things.

job.py first     under torchrun, with two ranks. It ends with rank 1 being killed.
job.py resume    forks three ranks, which saves two of them the imports.
"""

import contextlib
import io
import json
import os
import signal
import socket
import sys
from pathlib import Path
from unittest import mock

import cases
import numpy as np
import torch

import reclick
from reclick import cli, ranks
from reclick.embeddings import EmbeddingSettings, Field, Lookup, create_bank, sharded_plan
from reclick.training import trainer

found = {}


def command(name, *arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.run(list(arguments))
    found[name] = {"status": status, "out": out.getvalue(), "err": err.getvalue()}


def keep_findings(name):
    Path(f"{name}-{os.environ['RANK']}.json").write_text(json.dumps(found))


@contextlib.contextmanager
def sharded_by(*shardings):
    sharded_plan._plan.cache_clear()
    with mock.patch.object(sharded_plan, "SHARDINGS", list(shardings)):
        yield
    sharded_plan._plan.cache_clear()


@contextlib.contextmanager
def at_each_step(action):
    take_step = trainer.take_step

    def watched(parts, plan, batch, *rest):
        action(plan, batch)
        return take_step(parts, plan, batch, *rest)

    with mock.patch.object(trainer, "take_step", watched):
        yield


def signalled(number, epoch=2, step=3):
    steps = []

    def send(plan, _):
        steps.append(plan.epoch)
        if os.environ["RANK"] == "1" and steps.count(epoch) == step:
            os.kill(os.getpid(), number)

    return at_each_step(send)


def train_the_cases():
    for number, case in enumerate(cases.CASES):
        with sharded_by("table_wise" if number % 2 else "row_wise"):
            model = cases.trained(case)
        model.save(f"case-{number}")
        found[case] = model.predict(cases.CASES[case][0]().head(20)).tolist()


def note_the_rows():
    """Each row has an item of its own."""
    data, seen = cases.clicks().head(301).with_row_index().drop("item"), []
    data = data.select("user", "label", item="index")
    settings = {"loss": "bpr", "schedule": "direct", "epochs": 1, "split.valid": 0, "split.test": 0}

    def note(_, batch):
        columns = (batch.ids[name].values.tolist() for name in ("user", "item"))
        seen.extend(zip(*columns, strict=True) if batch.share else ())

    with at_each_step(note):
        reclick.train(data, settings=cases.EXACT | settings | {"history": 0})
    found["rows"] = seen


def reset_a_bank():
    with sharded_by("row_wise"), ranks.together() as group:
        lookup, cpu = Lookup((Field("item", "item"),), 8), torch.device("cpu")
        bank = create_bank([lookup], {"item": 11}, EmbeddingSettings(), cpu, group)
        table = bank.tables["main/item"]
        table.state.fill_(1)
        bank.reset([1])
        # Through TorchRec's own view of it, which is what the kernel works in.
        (fused,) = bank._groups[0]._module.fused_optimizer.state_dict()["state"].values()
        state = fused["table0.momentum1"].local_shards()[0].tensor
        found["reset"] = {"weights": table.weights.tolist(), "state": state.tolist()}


def train_with_statistics():
    settings = {"network.batch_norm": True, "network.dropout": 0.2, "batch_size": 201}
    model = reclick.train(
        cases.clicks(), model="dien", schedule="meda", epochs=1, settings=settings
    )
    found["statistics"] = model.predict(cases.clicks().head(20)).tolist()
    model.update(cases.clicks().head(300), force=True)
    found["statistics, updated"] = model.predict(cases.clicks().head(20)).tolist()


def first():
    rank, unbroken = os.environ["RANK"], cases.flags(cases.UNBROKEN)
    train_the_cases()
    note_the_rows()
    reset_a_bank()
    train_with_statistics()
    train = ["train", "first.csv", *unbroken, "--out"]
    with sharded_by("row_wise"):
        command("train", *train, "trained", "--json", "--log", "passes.jsonl")
        command("update", "update", "updated", "second.csv")
    command("adam", "train", "first.csv", "--out", "refused", "--preset", "paper")
    command("batch_l2", "update", "trained", "second.csv", "--set", "embeddings.batch_l2=1")
    command("predict", "predict", "trained", "second.csv")
    command("other data", "train", ["first.csv", "second.csv"][int(rank)], "--out", "refused")
    command("no data", "train", ["first.csv", "absent.csv"][int(rank)], "--out", "refused")
    with signalled(signal.SIGTERM):
        command("stopped", *train, "stopped")
    keep_findings("first")
    with sharded_by("row_wise"), signalled(signal.SIGKILL):
        sys.exit(cli.run([*train, "killed", "--set", "checkpoint_seconds=0"]))


def resume(count=3):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    for rank in range(count):
        if not os.fork():
            os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=port, TORCHELASTIC_RUN_ID="test")
            os.environ.update(dict.fromkeys(["RANK", "LOCAL_RANK"], str(rank)))
            os.environ.update(dict.fromkeys(["WORLD_SIZE", "LOCAL_WORLD_SIZE"], str(count)))
            train = ["train", "first.csv", *cases.flags(cases.UNBROKEN), "--resume", "--out"]
            with sharded_by("row_wise"):
                command("resumed", *train, "killed")
            keep_findings("resume")
            os._exit(0)
    sys.exit(np.any([os.wait()[1] for _ in range(count)]).item())


if __name__ == "__main__":
    {"first": first, "resume": resume}[sys.argv[1]]()
