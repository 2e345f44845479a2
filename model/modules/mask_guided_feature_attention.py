"""LGSAN's MGFA (section 3.1), which the paper draws and does not define."""

from torch import Tensor

from model.modules.layers import resize


def mask_guided_feature_attention(features: Tensor, mask_logits: Tensor) -> Tensor:
    """A residual gate: features count twice where the mask is sure of an object, and once where it sees none."""
    return features * (1 + resize(mask_logits, features.shape[2:]).sigmoid())
