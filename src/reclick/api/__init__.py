"""The Python API. The command line is a thin layer over it."""

from reclick.api.model import Model, load, rollback
from reclick.api.training import inspect, train

__all__ = ["Model", "inspect", "load", "rollback", "train"]
