"""Small layers that the modules share."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# Normalised features and a small initial weight give soft masks for thousands of steps; a gain gets there sooner.
LOGIT_GAIN = 4.0


class Logits(nn.Conv2d):
    """A mask's logits from features, by a 1 x 1 convolution."""

    def __init__(self, width: int) -> None:
        super().__init__(width, 1, 1)

    def forward(self, features: Tensor) -> Tensor:
        return LOGIT_GAIN * super().forward(features)


def conv_block(in_width: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU: the papers' CBR."""
    padding = (kernel - 1) // 2
    convolution = nn.Conv2d(in_width, width, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def resize(maps: Tensor, size_hw: Sequence[int]) -> Tensor:
    return F.interpolate(maps, size=tuple(size_hw), mode="bilinear", align_corners=False)


class Merge(nn.Module):
    """LGSAN's Conv(C(Up(coarse), fine)), for two maps of one width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.fuse = conv_block(2 * width, width)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.fuse(torch.cat([resize(coarse, fine.shape[2:]), fine], dim=1))


def unit(vectors: Tensor, dim: int) -> Tensor:
    """Scaled to length 1, in FP32: FP16 holds neither the squares nor the guard against a zero vector."""
    return F.normalize(vectors.float(), dim=dim, eps=1e-6)


def to_map(tokens: Tensor, grid_hw: tuple[int, int]) -> Tensor:
    """B x N x C tokens as a B x C x H x W map."""
    return tokens.transpose(1, 2).unflatten(2, grid_hw)
