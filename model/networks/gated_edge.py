"""An edge network with every part that was taken from ACUMEN (Zhang et al., ECCV 2024) and LGSAN.

Stored checkpoints of the `edge` architecture hold it, and scripts/ablate.py takes it apart.
"""

from collections.abc import Sequence

import torch
from pydantic import PositiveInt, validate_call
from torch import Tensor, nn

from model.modules.attribute_fixation_embedding import AttributeFixationEmbedding
from model.modules.attribute_head import AttributeHead
from model.modules.fixation_head import FixationHead
from model.modules.layers import to_map
from model.modules.slim_decoder import SlimDecoder
from model.modules.tapped_vit import TappedViT, create_vit
from model.networks.base import Network


class GatedEdgeNetwork(Network):
    """The first tap gives the decoder detail; the others are the branches of the attributes-fixation embedding."""

    extras = ("presence", "attributes", "fixation")
    loss_stride = 2  # still twice as fine as the logits, at a quarter of the cost

    @validate_call(config={"strict": True})
    def __init__(
        self,
        backbone: str,
        taps: Sequence[int],
        width: PositiveInt,
        middle_width: PositiveInt,
        fine_width: PositiveInt,
        *,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.width = width
        self.backbone = vit = TappedViT(create_vit(backbone, pretrained=pretrained), taps)
        branches, token_width = len(taps) - 1, vit.width
        self.reduce = nn.ModuleList(nn.Linear(token_width, width) for _ in range(branches))
        self.fixation = FixationHead(branches * width, width // 2)
        self.attributes = AttributeHead(3 * token_width, width)
        self.presence = nn.Sequential(nn.Linear(3 * token_width + width, width), nn.ReLU(), nn.Linear(width, 1))
        self.embedding = AttributeFixationEmbedding(width, width // 2, branches)
        self.decoder = SlimDecoder(width, token_width, middle_width, fine_width)

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        image = self.backbone.normalise(pixels)
        grid_hw = (pixels.shape[1] // self.backbone.patch, pixels.shape[2] // self.backbone.patch)
        tapped = self.backbone(image)
        shallow, *deep = (tokens[:, 1:] for tokens in tapped)
        levels = [reduce(tokens) for reduce, tokens in zip(self.reduce, deep, strict=True)]
        fixation_tokens, fixation = self.fixation(torch.cat(levels, dim=-1), grid_hw)

        # The whole scene, the place that draws the eye, and the class token. Each detach keeps a head to its own
        # label: otherwise the far larger mask gradient turns it into one more hidden layer.
        gaze = fixation.detach().flatten(2).softmax(dim=-1)
        pooled = torch.cat([deep[-1].mean(dim=1), (gaze @ deep[-1])[:, 0], tapped[-1][:, 0]], dim=-1)
        attributes = self.attributes(pooled)
        tokens = self.embedding(levels, attributes.detach(), fixation_tokens)
        presence = self.presence(torch.cat([pooled, tokens.amax(dim=1)], dim=-1))[:, 0]

        maps = self.decoder(to_map(tokens, grid_hw), to_map(shallow, grid_hw), image)
        return {**maps, "fixation": fixation, "presence": presence, "attributes": attributes, "tokens": tokens}
