"""The edge model: the parts of ACUMEN and LGSAN that pay at a size that runs live. See docs/model-card.md."""

from collections.abc import Sequence

import torch
from pydantic import PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from model.modules.attribute_head import AttributeHead
from model.modules.coarse_guided_local_refinement import CoarseGuidedLocalRefinement
from model.modules.fixation_head import FixationHead
from model.modules.guided_upsampling import guided_upsample
from model.modules.layers import Logits, to_map
from model.modules.patch_decoder import PatchDecoder
from model.modules.second_look import SecondLook
from model.modules.tapped_vit import TappedViT, create_vit
from model.networks.base import Network


class EdgeNetwork(Network):
    """Guesses at the token grid, looks again with that guess in mind, then draws the outline within each patch.

    Outside training, the mask's logits are multiplied by `sharpness`: the losses leave a haze around objects.
    With `guided`, they are also fitted to the picture's own edges.
    """

    extras = ("presence", "attributes", "fixation")
    loss_stride = 2  # still finer than the logits, at a quarter of the cost

    @validate_call(config={"strict": True})
    def __init__(
        self,
        backbone: str,
        taps: Sequence[int],
        width: PositiveInt,
        fine_width: PositiveInt,
        sharpness: PositiveFloat = 1.0,
        guided: bool = False,
        *,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.sharpness, self.guided = sharpness, guided
        self.backbone = vit = TappedViT(create_vit(backbone, pretrained=pretrained), taps)
        joined = len(taps) * vit.width
        self.reduce = nn.Sequential(nn.Linear(joined, width), nn.LayerNorm(width))
        self.refine = CoarseGuidedLocalRefinement(width)
        self.predict_coarse = nn.Conv2d(width, 1, 1)
        self.look_again = SecondLook(width)
        self.predict_verdict = Logits(width)
        self.decoder = PatchDecoder(joined, width, fine_width)
        self.fixation = FixationHead(width, width // 2)
        self.attributes = AttributeHead(3 * vit.width, width)
        self.presence = nn.Sequential(
            nn.Dropout(0.2), nn.Linear(3 * vit.width + width, width), nn.ReLU(), nn.Linear(width, 1)
        )

    def forward(self, pixels: Tensor) -> dict[str, Tensor]:
        image = self.backbone.normalise(pixels)
        grid_hw = (pixels.shape[1] // self.backbone.patch, pixels.shape[2] // self.backbone.patch)
        tapped = self.backbone(image)
        levels = [tokens[:, 1:] for tokens in tapped]
        joined = torch.cat(levels, dim=-1)
        features = self.refine(to_map(self.reduce(joined), grid_hw))
        coarse = self.predict_coarse(features)
        features = self.look_again(features, coarse, levels[-1])
        maps = self.decoder(features, coarse + self.predict_verdict(features), joined, image)
        if not self.training:
            logits = self.sharpness * maps["mask"]
            maps["mask"] = guided_upsample(logits, image) if self.guided else logits

        # The whole scene, the place that draws the eye, and the class token. The detach keeps the fixation head to
        # its own label.
        tokens = features.flatten(2).transpose(1, 2)
        _, fixation = self.fixation(tokens, grid_hw)
        gaze = fixation.detach().flatten(2).softmax(dim=-1)
        pooled = torch.cat([levels[-1].mean(dim=1), (gaze @ levels[-1])[:, 0], tapped[-1][:, 0]], dim=-1)
        presence = self.presence(torch.cat([pooled, (gaze @ tokens)[:, 0]], dim=-1))[:, 0]
        heads = {"fixation": fixation, "presence": presence, "attributes": self.attributes(pooled)}
        return {**maps, **heads, "coarse": coarse}
