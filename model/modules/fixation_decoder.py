"""Where would a person look? ACUMEN's fixation decoder (equation 1)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from model.modules.attention import CrossAttention, positions, transformer
from model.modules.fixation_head import FixationHead
from model.modules.layers import resize


class FixationDecoder(nn.Module):
    """The deepest level asks, all levels answer, and transformer layers refine the answer."""

    def __init__(self, width: int, layers: int, heads: int, feed_forward: int, levels: int = 3) -> None:
        super().__init__()
        self.attend = CrossAttention(width, levels * width, heads)
        self.decode = transformer(width, layers, heads, feed_forward)
        self.head = FixationHead(width, width // 4)

    def forward(self, levels: Sequence[Tensor], grid_hw: tuple[int, int]) -> tuple[Tensor, Tensor]:
        """From normalised B x N x width levels, shallow to deep: the decoder's tokens, and logits at 4 x the grid."""
        deepest = levels[-1]
        tokens = self.attend(deepest, torch.cat(list(levels), dim=-1)) + deepest + positions(deepest, grid_hw)
        tokens = self.decode(tokens)
        return tokens, resize(self.head(tokens, grid_hw)[1], [4 * side for side in grid_hw])
