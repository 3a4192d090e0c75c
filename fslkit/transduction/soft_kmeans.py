"""Soft k-means (Ren et al. 2018, arXiv 1803.00676). It suits queries with about as many of each class."""

import torch
from torch import Tensor

from fslkit.models.frozen import soft_k_means

__all__ = ["centred_k_means", "soft_k_means"]


def centred_k_means(support: Tensor, labels: Tensor, query: Tensor) -> Tensor:
    """`soft_k_means` around the episode's mean, since features after a ReLU all point much the same way."""
    centre = torch.cat([support, query], -2).mean(-2, keepdim=True)
    return soft_k_means(support - centre, labels, query - centre)
