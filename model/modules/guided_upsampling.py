"""Enlarges a map so that it changes where the picture does: He and Sun's fast guided filter."""

import torch
from torch import Tensor
from torch.nn import functional as F

from model.modules.layers import resize

FLAT = 0.2  # the variance of the normalised picture below which the map is mostly blurred


def _blur(maps: Tensor) -> Tensor:
    """By 1, 2, 1 along each axis."""
    return F.avg_pool2d(F.avg_pool2d(F.pad(maps, (1, 1, 1, 1), mode="replicate"), 2, 1), 2, 1)


def guided_upsample(logits: Tensor, image: Tensor) -> Tensor:
    """Around each cell, the logits are fitted as a line in the picture's brightness, and each pixel reads that line."""
    grey = (image[:, :1] + image[:, 1:2] + image[:, 2:]) / 3
    small = resize(grey, logits.shape[2:])
    moments = _blur(torch.cat([small, logits, small * small, small * logits], dim=1))
    mean_grey, mean_logit, square, product = moments.split(1, dim=1)
    slope = (product - mean_grey * mean_logit) / (square - mean_grey * mean_grey + FLAT)
    line = _blur(torch.cat([slope, mean_logit - slope * mean_grey], dim=1))
    slope, offset = resize(line, grey.shape[2:]).split(1, dim=1)
    return slope * grey + offset
