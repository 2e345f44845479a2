"""Whole networks, and the registry that recipes and checkpoints name them by."""

from typing import Any

from deploy.errors import CamosegError, first_line
from model.networks.edge import EdgeNetwork

Network = EdgeNetwork
ARCHITECTURES = {"edge": EdgeNetwork}


def build_network(architecture: str, settings: dict[str, Any], *, pretrained: bool = False) -> Network:
    """A network from plain settings. With `pretrained`, its backbone's weights are downloaded."""
    if architecture not in ARCHITECTURES:
        raise CamosegError(f"unknown architecture {architecture!r}; choose from {', '.join(ARCHITECTURES)}")
    try:
        return ARCHITECTURES[architecture](**settings, pretrained=pretrained)
    except (TypeError, ValueError, RuntimeError, OSError) as error:
        raise CamosegError(f"cannot build the {architecture} network: {first_line(error)}") from error


def check_size(network: Network, size: int) -> None:
    patch = network.backbone.patch
    if size % patch or not 4 * patch <= size <= 148 * patch:
        raise CamosegError(
            f"the input size must be a multiple of {patch} from {4 * patch} to {148 * patch}, not {size}"
        )
