"""Networks: plain modules that ask a bank for their embeddings."""

from typing import Any

from reclick.networks.base import Inputs, Network, NetworkSettings, Output
from reclick.networks.deepfm import DeepFM
from reclick.networks.din import DIN
from reclick.networks.dnn import DNN
from reclick.networks.layout import History, Layout

__all__ = ["NETWORKS", "History", "Inputs", "Layout", "Network", "NetworkSettings", "Output"]

NETWORKS: dict[str, type[Network[Any]]] = {"dnn": DNN, "din": DIN, "deepfm": DeepFM}
