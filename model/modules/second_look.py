"""A hidden object's parts are more like each other than like its surroundings."""

import torch
from torch import Tensor, nn

from model.modules.layers import conv_block, to_map, unit

LIKENESS_GAIN = 4.0  # cosines differ by a few tenths


class SecondLook(nn.Module):
    """Tells each patch how like it is to what a first guess took for the object, and for the background."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.embed = nn.Conv2d(2, width, 3, padding=1)
        self.fuse = conv_block(width, width)

    def forward(self, features: Tensor, guess: Tensor, tokens: Tensor) -> Tensor:
        """`features` and the `guess` logits are maps at the grid of the B x N x C `tokens`."""
        tokens, chance = unit(tokens, dim=-1), guess.detach().flatten(2).float().sigmoid()
        prototypes = unit(torch.cat([chance, 1 - chance], dim=1) @ tokens, dim=-1)
        likeness = (LIKENESS_GAIN * tokens @ prototypes.transpose(1, 2)).to(features.dtype)
        return features + self.fuse(features + self.embed(to_map(likeness, (guess.shape[2], guess.shape[3]))))
