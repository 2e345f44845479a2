"""What a killed run needs to go on exactly, as one safetensors file: weights, optimiser and step."""

from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import nn
from torch.amp import GradScaler

from deploy.errors import CamosegError, first_line
from deploy.files import write_atomically

STATE_NAME = "state.safetensors"


def save_state(
    path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, scaler: GradScaler | None, step: int
) -> None:
    tensors = {f"module/{name}": tensor.contiguous() for name, tensor in module.state_dict().items()}
    for index, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{index}/{name}": tensor.contiguous() for name, tensor in moments.items()}
    for name, value in (scaler.state_dict() if scaler else {}).items():
        tensors[f"scaler/{name}"] = torch.tensor(value)
    write_atomically(path, save(tensors | {"step": torch.tensor(step)}))


def load_state(path: Path, module: nn.Module, optimiser: torch.optim.Optimizer, scaler: GradScaler | None) -> int:
    """Restore `module`, `optimiser` and FP16's loss `scaler`, and return the number of steps done."""
    try:
        tensors = load_file(path)
    except SafetensorError as error:
        raise CamosegError(f"{path}: cannot resume from it: {first_line(error)}") from error
    step = int(tensors.pop("step"))
    weights, scaling = {}, {}
    moments: dict[int, dict[str, torch.Tensor]] = {}
    for key, tensor in tensors.items():
        match key.split("/"):
            case ["module", name]:
                weights[name] = tensor
            case ["optimiser", index, name]:
                moments.setdefault(int(index), {})[name] = tensor
            case ["scaler", name]:
                scaling[name] = tensor.item()
    if scaler and scaling:
        scaler.load_state_dict(scaling)
    module.load_state_dict(weights)
    optimiser.load_state_dict(optimiser.state_dict() | {"state": moments})
    return step
