"""The gated edge network's decoder: LGSAN's local refinement and edge enhancement, from tokens up to stride 4."""

from torch import Tensor, nn

from model.modules.coarse_guided_local_refinement import CoarseGuidedLocalRefinement
from model.modules.edge_enhancer import EdgeEnhancer
from model.modules.layers import Logits, conv_block, resize


class SlimDecoder(nn.Module):
    """Refines at the token grid, doubles it with a shallow level's help, then joins a stem that sees the pixels."""

    def __init__(self, width: int, shallow_width: int, middle_width: int, fine_width: int) -> None:
        super().__init__()
        self.refine = CoarseGuidedLocalRefinement(width)
        self.predict_coarse = nn.Conv2d(width, 1, 1)
        self.expand = nn.Conv2d(width, 4 * middle_width, 1)
        self.expand_shallow = nn.Conv2d(shallow_width, 4 * middle_width, 1, bias=False)
        self.middle = nn.Sequential(
            nn.PixelShuffle(2),
            conv_block(middle_width, middle_width),
            EdgeEnhancer(middle_width),
            conv_block(middle_width, fine_width, kernel=1),
        )
        # Even kernels keep the stem's cells centred on the pixels that they cover.
        self.stem = nn.Sequential(
            conv_block(3, fine_width // 2, kernel=4, stride=2),
            conv_block(fine_width // 2, fine_width, kernel=4, stride=2),
        )
        self.fine = nn.Sequential(conv_block(fine_width, fine_width), conv_block(fine_width, fine_width // 2))
        self.predict_mask = Logits(fine_width // 2)
        self.predict_edge = nn.Conv2d(fine_width // 2, 1, 1)

    def forward(self, features: Tensor, shallow: Tensor, image: Tensor) -> dict[str, Tensor]:
        """Logits: `mask` and `edge` at stride 4, `coarse` at the token grid."""
        features = self.refine(features)
        coarse = self.predict_coarse(features)
        middle = self.middle(self.expand(features) + self.expand_shallow(shallow))
        detail = self.stem(image)
        fine = self.fine(resize(middle, detail.shape[2:]) + detail)
        mask = self.predict_mask(fine) + resize(coarse, fine.shape[2:])
        return {"mask": mask, "coarse": coarse, "edge": self.predict_edge(fine)}
