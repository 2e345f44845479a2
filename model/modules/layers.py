"""Small layers that the modules share."""

from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn import functional as F


def conv_block(in_width: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch normalisation and ReLU: the papers' CBR."""
    padding = (kernel - 1) // 2
    convolution = nn.Conv2d(in_width, width, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(inplace=True))


def resize(maps: Tensor, size_hw: Sequence[int]) -> Tensor:
    return F.interpolate(maps, size=tuple(size_hw), mode="bilinear", align_corners=False)


def to_map(tokens: Tensor, grid_hw: tuple[int, int]) -> Tensor:
    """B x N x C tokens as a B x C x H x W map."""
    return tokens.transpose(1, 2).unflatten(2, grid_hw)
