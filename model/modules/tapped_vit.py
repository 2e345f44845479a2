"""A timm vision transformer that takes camera pixels and gives its tokens at several depths."""

from collections.abc import Sequence
from typing import Any

import timm
import torch
from timm.layers import resample_abs_pos_embed
from torch import Tensor, nn


class TappedViT(nn.Module):
    """Runs the blocks up to the last tap. Taps count from 1. The input's sides are any multiple of `patch`."""

    mean: Tensor
    scale: Tensor

    def __init__(self, name: str, taps: Sequence[int], *, pretrained: bool) -> None:
        super().__init__()
        vit: Any = timm.create_model(name, pretrained=pretrained)
        if list(taps) != sorted(set(taps).intersection(range(1, len(vit.blocks) + 1))):
            raise ValueError(f"taps must rise, from 1 to {len(vit.blocks)}")
        self.taps = tuple(taps)
        self.width: int = vit.embed_dim
        self.patch: int = vit.patch_embed.patch_size[0]
        self.embed: nn.Conv2d = vit.patch_embed.proj
        self.cls_token: nn.Parameter = vit.cls_token
        self.pos_embed: nn.Parameter = vit.pos_embed
        self.blocks: nn.Sequential = vit.blocks[: max(taps)]
        self.norms = nn.ModuleList(nn.LayerNorm(self.width, eps=1e-6) for _ in taps)
        for norm in self.norms:
            norm.load_state_dict(vit.norm.state_dict())
        mean, std = (255 * torch.tensor(vit.pretrained_cfg[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("scale", 1 / std, persistent=False)

    def normalise(self, pixels: Tensor) -> Tensor:
        """B x H x W x 3 BGR uint8 to B x 3 x H x W normalised RGB. TensorRT wants the cast first."""
        blue, green, red = pixels.to(self.mean.dtype).permute(0, 3, 1, 2).split(1, dim=1)
        return (torch.cat([red, green, blue], dim=1) - self.mean) * self.scale

    def positions(self, grid_hw: Sequence[int]) -> Tensor:
        if grid_hw[0] == grid_hw[1] and 1 + grid_hw[0] ** 2 == self.pos_embed.shape[1]:
            return self.pos_embed
        return resample_abs_pos_embed(self.pos_embed, list(grid_hw), num_prefix_tokens=1)

    def fix_size(self, size: int) -> None:
        """Resample the position embedding once, for export: TensorRT has no antialiased resize."""
        self.pos_embed = nn.Parameter(self.positions([size // self.patch] * 2).detach())

    def freeze(self, blocks: int) -> None:
        """Stop training the embeddings and the first `blocks` blocks, which saves their backward pass."""
        for part in (self.embed, self.cls_token, self.pos_embed, self.blocks[:blocks]):
            part.requires_grad_(False)

    @torch.no_grad()
    def pull_toward(self, other: "TappedViT", share: float) -> None:
        """Move each block's weights `share` of the way to `other`'s."""
        for own, theirs in zip(self.blocks.parameters(), other.blocks.parameters(), strict=True):
            own.lerp_(theirs.to(own.device), share)

    def forward(self, image: Tensor) -> list[Tensor]:
        """One B x (1 + N) x width tensor per tap, with the class token first."""
        patches = self.embed(image)
        tokens = torch.cat([self.cls_token.expand(len(image), -1, -1), patches.flatten(2).transpose(1, 2)], dim=1)
        tokens = tokens + self.positions(patches.shape[2:])
        tapped: list[Tensor] = []
        for depth, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if depth in self.taps:
                tapped.append(self.norms[len(tapped)](tokens))
        return tapped
