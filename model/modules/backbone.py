"""What every pretrained image encoder here has: its own input scaling, and blocks that training can hold still."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn


class Backbone(nn.Module):
    """The input's sides are any multiple of `patch`."""

    patch: int
    blocks: nn.Sequential
    mean: Tensor
    scale: Tensor

    def __init__(self, pretrained_cfg: Mapping[str, Any]) -> None:
        super().__init__()
        mean, std = (255 * torch.tensor(pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("scale", 1 / std, persistent=False)

    def normalise(self, pixels: Tensor) -> Tensor:
        """B x H x W x 3 BGR uint8 to B x 3 x H x W normalised RGB. TensorRT wants the cast first."""
        blue, green, red = pixels.to(self.mean.dtype).permute(0, 3, 1, 2).split(1, dim=1)
        return (torch.cat([red, green, blue], dim=1) - self.mean) * self.scale

    def fix_size(self, size: int) -> None:
        """Work out, for export, whatever depends on the input's size alone."""

    def freeze(self, blocks: int) -> None:
        """Stop training the first `blocks` blocks, which saves their backward pass."""
        self.blocks[:blocks].requires_grad_(False)

    @torch.no_grad()
    def pull_toward(self, other: "Backbone", share: float) -> None:
        """Move each block's weights `share` of the way to `other`'s."""
        for own, theirs in zip(self.blocks.parameters(), other.blocks.parameters(), strict=True):
            own.lerp_(theirs.to(own.device), share)
