"""The Python API. The command line is a thin layer over it."""

from reclick.api.folders import promote, rollback, versions
from reclick.api.model import Model, load
from reclick.api.training import inspect, train

__all__ = ["Model", "inspect", "load", "promote", "rollback", "train", "versions"]
