"""A network as it is deployed: the outputs of a model file, and nothing that only training needs."""

from collections.abc import Sequence

from torch import Tensor, nn

from model.modules.layers import resize
from model.networks import Network


class InferenceNetwork(nn.Module):
    """Gives the named `outputs` in FP32, whatever the network's precision. docs/model-files.md lists them."""

    def __init__(self, network: Network, outputs: Sequence[str]) -> None:
        super().__init__()
        self.network, self.outputs = network, tuple(outputs)

    def forward(self, pixels: Tensor) -> tuple[Tensor, ...]:
        raw = self.network(pixels)
        fixation = raw["fixation"][:, 0].float()
        outputs = {
            "probability": resize(raw["mask"], pixels.shape[1:3])[:, 0].float().sigmoid(),
            "presence": raw["presence"].float().sigmoid(),
            "attributes": raw["attributes"].float(),
            "fixation": (fixation - fixation.amax(dim=(1, 2), keepdim=True)).exp(),
        }
        return tuple(outputs[name] for name in self.outputs)
