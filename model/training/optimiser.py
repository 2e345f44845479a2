"""AdamW with a learning rate per backbone block, and its schedule."""

import math
import re

import torch
from torch import nn

from model.training.recipe import OptimiserSettings


def build_optimiser(objective: nn.Module, depth: int, settings: OptimiserSettings) -> torch.optim.AdamW:
    """The last of the `depth` blocks learns at `backbone_rate`, and each before it `layer_decay` times as fast."""
    groups: dict[tuple[float, float], list[nn.Parameter]] = {}
    for name, parameter in objective.named_parameters():
        if not parameter.requires_grad:
            continue
        rate = settings.head_rate
        if block := re.search(r"backbone\.blocks\.(\d+)\.", name):
            rate = settings.backbone_rate * settings.layer_decay ** (depth - 1 - int(block[1]))
        decay = settings.weight_decay if parameter.ndim > 1 else 0.0
        groups.setdefault((rate, decay), []).append(parameter)
    return torch.optim.AdamW(
        [{"params": group, "lr": rate, "peak": rate, "weight_decay": decay} for (rate, decay), group in groups.items()],
        fused=True,
    )


def set_rates(optimiser: torch.optim.Optimizer, step: int, steps: int, settings: OptimiserSettings) -> None:
    """A linear warm-up, a polynomial decay and one drop. It follows from `step` alone: there is nothing to resume."""
    warm_steps = max(math.ceil(settings.warm_up * steps), 1)
    factor = min((step + 1) / warm_steps, ((steps - step) / (steps - warm_steps + 1)) ** settings.decay_power)
    if step >= settings.drop_at * steps:
        factor *= settings.drop
    for group in optimiser.param_groups:
        group["lr"] = factor * group["peak"]
