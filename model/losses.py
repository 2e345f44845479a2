"""The papers' losses. Each takes a batch and gives one value per sample, so a missing label can be left out."""

import torch
from torch import Tensor
from torch.nn import functional as F
from torchvision.transforms.v2.functional import gaussian_blur

PIXELS = (1, 2, 3)


def _box_mean(maps: Tensor, side: int) -> Tensor:
    rows = F.avg_pool2d(maps, (1, side), stride=1, padding=(0, side // 2), count_include_pad=False)
    return F.avg_pool2d(rows, (side, 1), stride=1, padding=(side // 2, 0), count_include_pad=False)


def structure_loss(logits: Tensor, mask: Tensor) -> Tensor:
    """Weighted BCE plus weighted IoU (ACUMEN 9, LGSAN 23); pixels near an outline weigh up to 6 times as much.

    An empty mask gets the BCE alone: its IoU term stays near 1 until every pixel is certain, whatever is predicted.
    """
    weight = 1 + 5 * (_box_mean(mask, 2 * (mask.shape[-1] // 23) + 1) - mask).abs()  # 31 wide at 352
    entropy = F.binary_cross_entropy_with_logits(logits, mask, reduction="none")
    probability = logits.sigmoid()
    overlap = (probability * mask * weight).sum(PIXELS)
    union = ((probability + mask) * weight).sum(PIXELS) - overlap
    iou_loss = 1 - (overlap + 1) / (union + 1)
    return (weight * entropy).sum(PIXELS) / weight.sum(PIXELS) + iou_loss * (mask.amax(PIXELS) > 0)


def dice_loss(logits: Tensor, target: Tensor) -> Tensor:
    """LGSAN's edge loss (23)."""
    probability = logits.sigmoid()
    return 1 - (2 * (probability * target).sum(PIXELS) + 1) / ((probability**2 + target**2).sum(PIXELS) + 1)


def fixation_loss(logits: Tensor, fixation: Tensor, correlation_weight: float = 0.5) -> Tensor:
    """KL divergence plus one minus the correlation coefficient (ACUMEN 2), both maps taken as distributions."""
    predicted = logits.flatten(1).log_softmax(dim=1)
    target = F.normalize(fixation.flatten(1), p=1, dim=1)
    divergence = F.kl_div(predicted, target, reduction="none").sum(dim=1)
    uniform = 1 / target.shape[1]
    correlation = F.cosine_similarity(predicted.exp() - uniform, target - uniform, dim=1)
    return divergence + correlation_weight * (1 - correlation)


def attribute_loss(shares: Tensor, target: Tensor) -> Tensor:
    """The mean squared error over the 17 shares (ACUMEN 4)."""
    return torch.square(shares - target).mean(dim=1)


def edges_of(mask: Tensor) -> Tensor:
    """The edge target: a band along the mask's outline."""
    return F.max_pool2d(mask, 3, stride=1, padding=1) + F.max_pool2d(-mask, 3, stride=1, padding=1)


def blurred_mask(mask: Tensor, size_hw: tuple[int, ...]) -> Tensor:
    """The stand-in for an eye-fixation map: the mask at the fixation head's size, blurred by one cell."""
    return gaussian_blur(F.adaptive_avg_pool2d(mask, (size_hw[0], size_hw[1])), [5, 5], [1.0, 1.0])
