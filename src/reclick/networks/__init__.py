"""Networks: plain modules that ask a bank for their embeddings."""

from typing import Any

from reclick.embeddings import Field, Lookup
from reclick.networks.adfm import ADFM
from reclick.networks.base import Inputs, Network, NetworkSettings, Output
from reclick.networks.dcnv2 import DCNv2
from reclick.networks.deepfm import DeepFM
from reclick.networks.dien import DIEN
from reclick.networks.din import DIN
from reclick.networks.dnn import DNN
from reclick.networks.fibinet import FiBiNET
from reclick.networks.finalmlp import FinalMLP
from reclick.networks.layout import History, Layout
from reclick.networks.mimn import MIMN
from reclick.networks.mmoe import MMoE
from reclick.networks.onn import ONN
from reclick.registry import Registry

__all__ = [
    "NETWORKS",
    "Field",
    "History",
    "Inputs",
    "Layout",
    "Lookup",
    "Network",
    "NetworkSettings",
    "Output",
    "register",
]

NETWORKS: Registry[type[Network[Any]]] = Registry(
    "model",
    {
        "dnn": DNN,
        "din": DIN,
        "dien": DIEN,
        "mimn": MIMN,
        "adfm": ADFM,
        "deepfm": DeepFM,
        "fibinet": FiBiNET,
        "onn": ONN,
        "dcnv2": DCNv2,
        "finalmlp": FinalMLP,
        "mmoe": MMoE,
    },
)
register = NETWORKS.register
