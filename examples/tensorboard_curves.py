"""Follow a training in TensorBoard, which `pip install tensorboard` brings.

python tensorboard_curves.py LOG runs/first
tensorboard --logdir runs
"""

import sys

from torch.utils.tensorboard import SummaryWriter

import reclick


def to_tensorboard(writer):
    """A `callback` for `reclick.train` or `model.update`."""

    def write(result):
        # Under the schedule `auto`, each cure that is tried gets curves of its own.
        trial = f"/{result['trial']}" if result["trial"] else ""
        scalars = {f"train/{name}": result[name] for name in ("train_loss", "rows_per_second")}
        scalars |= {f"valid/{name}": value for name, value in (result["valid"] or {}).items()}
        for tag, value in scalars.items():
            if isinstance(value, float):
                writer.add_scalar(tag + trial, value, result["epoch"])
        writer.flush()

    return write


if __name__ == "__main__":
    log, folder = sys.argv[1:]
    with SummaryWriter(folder) as writer:
        reclick.train(log, callback=to_tensorboard(writer))
