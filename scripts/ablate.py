"""Measures what each part taken from the papers adds to an edge network. In the checkout:

python -m scripts.ablate TRAIN VAL

The variants learn side by side from the same batches, on one frozen backbone, so each costs only its head.
"""

import copy
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from timeit import repeat
from typing import cast

import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader
from tqdm import tqdm

from deploy.metadata import ModelInfo
from model.data.dataset import labelled_photos
from model.data.samples import Samples
from model.inference import InferenceNetwork
from model.modules.tapped_vit import TappedViT
from model.networks.gated_edge import GatedEdgeNetwork
from model.text_encoder import TextEncoder
from model.training.objective import Objective
from model.training.optimiser import build_optimiser, set_rates
from model.training.recipe import load_recipe
from model.training.validation import validate

RECIPE = str(Path(__file__).with_suffix(".toml"))
SIZE = 224


def plain_sum(network: GatedEdgeNetwork) -> None:
    network.embedding.gates, network.embedding.choose_level = nn.ModuleList(), None


def no_refinement(network: GatedEdgeNetwork) -> None:
    network.decoder.add_module("refine", nn.Identity())


def no_edge_enhancer(network: GatedEdgeNetwork) -> None:
    network.decoder.middle[2] = nn.Identity()


Change = Callable[[GatedEdgeNetwork], None]
NO_LOSSES = ["losses.fixation=0", "losses.text=0", "losses.edge=0"]
VARIANTS: dict[str, tuple[list[str], list[Change]]] = {
    "whole": ([], []),
    "whole, another seed": (["seed=1"], []),
    "no gates, choice of level or fixation loss": (["losses.fixation=0"], [plain_sum]),
    "no text consistency": (["losses.text=0"], []),
    "no local refinement": ([], [no_refinement]),
    "no edge enhancer or edge loss": (["losses.edge=0"], [no_edge_enhancer]),
    "none of them": (NO_LOSSES, [plain_sum, no_refinement, no_edge_enhancer]),
}


def remember_last(function: Callable[[Tensor], Sequence[Tensor]]) -> Callable[[Tensor], Sequence[Tensor]]:
    last: list[tuple[Tensor, Sequence[Tensor]]] = []

    def remembered(image: Tensor) -> Sequence[Tensor]:
        if not last or not torch.equal(last[0][0], image):
            last[:] = [(image, function(image))]
        return last[0][1]

    return remembered


def build_variants() -> dict[str, Objective]:
    whole = load_recipe(RECIPE)
    pretrained = cast(TappedViT, GatedEdgeNetwork(**whole.network, pretrained=True).backbone)
    pretrained.freeze(len(pretrained.blocks))
    depths, encoder = remember_last(pretrained.every_depth), TextEncoder(str(whole.text_encoder))
    objectives = {}
    for name, (settings, changes) in VARIANTS.items():
        recipe = load_recipe(RECIPE, settings)
        torch.manual_seed(recipe.seed)
        network = GatedEdgeNetwork(**recipe.network)
        network.backbone = copy.deepcopy(pretrained)
        vars(network.backbone)["every_depth"] = depths
        for change in changes:
            change(network)
        objectives[name] = Objective(network, recipe, encoder)
    return objectives


@torch.no_grad()
def time_head(network: InferenceNetwork) -> float:
    """The least of many runs on one image, for which the backbone's result is remembered."""
    pixels = torch.zeros(1, SIZE, SIZE, 3, dtype=torch.uint8)
    return 1000 * min(repeat(lambda: network(pixels), number=1, repeat=100))


def main() -> None:
    objectives, recipe = build_variants(), load_recipe(RECIPE)
    samples = Samples(
        labelled_photos(Path(sys.argv[1])), [], recipe.mix, recipe.epoch_sizes(), recipe.batch, recipe.seed
    )
    optimisers = [build_optimiser(objective, 0, recipe.optimiser) for objective in objectives.values()]
    for step, batch in enumerate(tqdm(DataLoader(samples, recipe.batch), unit="step", mininterval=30)):
        for objective, optimiser in zip(objectives.values(), optimisers, strict=True):
            set_rates(optimiser, step, samples.steps, recipe.optimiser)
            torch.stack(list(objective(batch).values())).sum().backward()
            nn.utils.clip_grad_norm_(objective.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()

    photos, info = labelled_photos(Path(sys.argv[2])), ModelInfo("edge", SIZE, ("probability",), 0.5, "", "")
    for name, objective in objectives.items():
        scores = validate(network := InferenceNetwork(objective.network, info.outputs).eval(), photos, info)
        figures = [f"{key} {scores[key]:.4f}" for key in ("s_measure", "weighted_f", "mae")]
        print(f"{name}: {', '.join(figures)}, {time_head(network):.1f} ms without the backbone")


if __name__ == "__main__":
    main()
