"""A network together with everything that only training needs: a batch goes in, and its losses come out."""

from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from model import losses
from model.modules.layers import resize
from model.modules.text_consistency import TextConsistency
from model.networks import Network
from model.training.recipe import LossWeights
from model.training.text_encoder import TextEncoder


def _labelled_mean(values: Tensor, labelled: Tensor) -> Tensor:
    return (values * labelled).sum() / labelled.sum().clamp(min=1)


class Objective(nn.Module):
    """The weighted terms of the total loss. A label that a sample lacks adds nothing."""

    def __init__(self, network: Network, weights: LossWeights, text_encoder: TextEncoder | None = None) -> None:
        super().__init__()
        self.network, self.weights, self.text_encoder = network, weights, text_encoder
        if text_encoder:
            self.consistency = TextConsistency(network.width, text_encoder.width)

    def forward(self, batch: dict[str, Any]) -> dict[str, Tensor]:
        outputs = {name: output.float() for name, output in self.network(batch["pixels"]).items()}
        mask = batch["mask"]
        present = (mask.amax(losses.PIXELS) > 0).float()
        half = F.avg_pool2d(mask, 2)  # still twice as fine as the logits, at a quarter of the cost
        coarse, edge, fixation = outputs["coarse"], outputs["edge"], outputs["fixation"]
        coarse_target = F.adaptive_avg_pool2d(half, coarse.shape[2:])
        edge_target = F.adaptive_avg_pool2d(losses.edges_of(half), edge.shape[2:])
        fixation_target = losses.blurred_mask(half, fixation.shape[2:])
        shares = batch["attributes"]
        terms = {
            "mask": losses.structure_loss(resize(outputs["mask"], half.shape[2:]), half).mean(),
            "coarse": F.binary_cross_entropy_with_logits(coarse, coarse_target),
            "edge": _labelled_mean(losses.dice_loss(edge, edge_target), present),
            "presence": F.binary_cross_entropy_with_logits(outputs["presence"], present),
            "fixation": _labelled_mean(losses.fixation_loss(fixation, fixation_target), present),
            "attributes": _labelled_mean(losses.attribute_loss(outputs["attributes"], shares), shares.sum(1) > 0),
        }
        if self.text_encoder:
            distance = self.consistency(outputs["tokens"], self.text_encoder(batch["description"]))
            terms["text"] = _labelled_mean(distance, present.new_tensor(list(map(bool, batch["description"]))))
        return {name: getattr(self.weights, name) * term for name, term in terms.items()}
