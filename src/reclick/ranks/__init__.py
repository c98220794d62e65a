"""The processes of a job under torchrun. Importing this package does not import PyTorch."""

from reclick.ranks.base import ALONE, Ranks
from reclick.ranks.launch import current, is_launched, is_quiet, joined, together

__all__ = ["ALONE", "Ranks", "current", "is_launched", "is_quiet", "joined", "together"]
