"""The edge model's decoder: each token says where in its own patch the object lies."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from deploy.resizing import CELLS
from model.modules.layers import Logits, conv_block, resize, to_map

NEIGHBOURS = 9


class PatchDecoder(nn.Module):
    """Splits each patch into cells. A cell takes the verdict of the patches around it that it belongs with, and a few
    convolutions that see the pixels correct that.
    """

    def __init__(self, token_width: int, width: int, fine_width: int) -> None:
        super().__init__()
        self.expand = nn.Conv2d(width, CELLS**2 * fine_width, 1)
        self.expand_tokens = nn.Linear(token_width, CELLS**2 * fine_width)
        self.belonging = nn.Linear(token_width, CELLS**2 * NEIGHBOURS)
        self.split = nn.Sequential(nn.PixelShuffle(CELLS), nn.BatchNorm2d(fine_width), nn.ReLU())
        # Even kernels keep the stem's cells centred on the pixels that they cover.
        self.stem = nn.Sequential(conv_block(3, 16, kernel=4, stride=2), conv_block(16, fine_width, kernel=4, stride=2))
        self.fine = nn.Sequential(conv_block(fine_width, fine_width), conv_block(fine_width, 16))
        self.predict_mask = Logits(16)
        self.predict_edge = nn.Conv2d(16, 1, 1)
        self.register_buffer("shifts", torch.eye(NEIGHBOURS).view(NEIGHBOURS, 1, 3, 3), persistent=False)

    def spread(self, verdict: Tensor, tokens: Tensor) -> Tensor:
        """Each cell's weighted mean of the 3 x 3 verdicts around its patch: RAFT's convex upsampling."""
        around = F.conv2d(F.pad(verdict, (1, 1, 1, 1), mode="replicate"), self.get_buffer("shifts"))
        weights = self.belonging(tokens).unflatten(2, (CELLS**2, NEIGHBOURS)).softmax(dim=-1)
        cells = (weights * around.flatten(2).transpose(1, 2)[:, :, None]).sum(dim=-1)
        return F.pixel_shuffle(to_map(cells, (verdict.shape[2], verdict.shape[3])), CELLS)

    def forward(self, features: Tensor, verdict: Tensor, tokens: Tensor, image: Tensor) -> dict[str, Tensor]:
        """`features` and the `verdict` logits are maps at the token grid. Gives `mask` and `edge` logits by cell."""
        grid_hw = (features.shape[2], features.shape[3])
        cells = self.split(self.expand(features) + to_map(self.expand_tokens(tokens), grid_hw))
        fine = self.fine(cells + resize(self.stem(image), cells.shape[2:]))
        return {"mask": self.predict_mask(fine) + self.spread(verdict, tokens), "edge": self.predict_edge(fine)}
