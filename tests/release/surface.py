"""All that a program can name, one fact a line.

surface.txt is what this printed for release 0.1.0. A later release may add lines, but lose none.
"""

import contextlib
import dataclasses
import inspect
import io
import re
import typing
from functools import reduce
from importlib import import_module

import reclick
from reclick import cli
from reclick.losses import LOSSES
from reclick.networks import NETWORKS
from reclick.settings import setting_fields

PUBLIC = {
    "reclick": "train load inspect rollback Model simulate export load_export compare diagnose "
    "tune report AlreadyTrainedError ExportError InputError ReclickError ReclickWarning "
    "TrainingError",
    "reclick.nn": "EmbeddingReset EmbeddingBanks SmoothAUCLoss BPRLoss UserBatchSampler",
    "reclick.networks": "Network NetworkSettings register Lookup Field Output Inputs Layout "
    "History",
    "reclick.losses": "Loss LossSettings Targets register",
    "reclick.metrics": "auc",
    "reclick.cli": "main",
}
# Only reclick itself calls these.
INTERNAL = ("Model.__init__", "Layout.of", "Targets.of", "Lookup.reads", "Settings.part_of")


def arguments(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    yield f"{name} requires ({', '.join(p.name for p in named if p.default is p.empty)})"
    for at, each in enumerate(parameters):
        if each.kind is each.VAR_KEYWORD:
            for options in typing.get_args(each.annotation):
                yield from (f"{name} takes {key}=None" for key in options.__annotations__)
            continue
        default = "" if each.default is each.empty else f"={each.default!r}"
        place = "" if each.kind is each.KEYWORD_ONLY else f" at {at}"
        yield f"{name} takes {each.name}{default}{place}"


def members(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("reclick")]
    if issubclass(kind, BaseException):
        yield from (f"{name} is a {base.__name__}" for base in kind.__mro__[:-1])
        return
    if dataclasses.is_dataclass(kind):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(kind))
    for member in {member for base in own for member in vars(base)}:
        path = f"{name}.{member}"
        is_special = member in ("__init__", "__call__", "__iter__", "__getitem__", "__len__")
        if (member.startswith(("_", "model_")) and not is_special) or path.endswith(INTERNAL):
            continue
        yield path
        if inspect.isfunction(value := getattr(kind, member)):
            yield from arguments(path, value)


def python_names():
    for module, names in PUBLIC.items():
        for name in names.split():
            value = getattr(import_module(module), name)
            yield from (members if inspect.isclass(value) else arguments)(f"{module}.{name}", value)


def help_of(*command):
    with contextlib.redirect_stdout(io.StringIO()) as text:
        cli.run([*command, "--help"])
    return text.getvalue()


def flags():
    for command in re.findall(r"^  (\w+)  ", help_of(), re.MULTILINE):
        for flag in re.findall(r"^[│|] [* ]{0,3}(--[\w-]+)", help_of(command), re.MULTILINE):
            yield f"reclick {command} {flag}"


def choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return set(typing.get_args(annotation))
    return reduce(set.union, map(choices, typing.get_args(annotation)), set())


def settings():
    pairs = [(network, "bce") for network in NETWORKS] + [("dnn", loss) for loss in LOSSES]
    for network, loss in pairs:
        for key, field in setting_fields(NETWORKS[network].Settings, LOSSES[loss].Settings):
            owner = {"network": f" of {network}", "loss": f" of {loss}"}.get(key.split(".")[0], "")
            yield f"setting {key}{owner}"
            yield from (f"setting {key}={value}{owner}" for value in choices(field.annotation))


def surface():
    return {*python_names(), *flags(), *settings()}


if __name__ == "__main__":
    print(f"# reclick {reclick.__version__}", *sorted(surface()), sep="\n")
