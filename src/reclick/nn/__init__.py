"""MEDA and the ranking losses, for a PyTorch model and a training loop of your own."""

from reclick.nn.losses import BPRLoss, SmoothAUCLoss, UserBatchSampler
from reclick.nn.meda import EmbeddingBanks, EmbeddingReset

__all__ = ["BPRLoss", "EmbeddingBanks", "EmbeddingReset", "SmoothAUCLoss", "UserBatchSampler"]
