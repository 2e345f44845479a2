"""A whole training run: from a user's folders to a checked model."""

import logging
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator

from deploy.errors import CamosegError
from deploy.resizing import check_size
from model.checkpoint import CHECKPOINT_NAME, Checkpoint
from model.data.copies import Copies
from model.data.dataset import Foreground, foreground_names
from model.data.samples import Samples
from model.networks import build_network
from model.training.inputs import Folders, Inputs, gather
from model.training.model_info import choose_size, describe_run
from model.training.recipe import Recipe, load_recipe
from model.training.results import ONNX_NAME, write_results
from model.training.run_folder import Plan, check_folder
from model.training.state import STATE_NAME
from model.training.trainer import Trainer, start_accelerator

log = logging.getLogger("camoseg")
COPY_SIDE = 1.6  # times the largest input, for the samples that zoom in


def train(
    recipe: str | Path,
    data: str | Path,
    output: str | Path,
    *,
    changes: Sequence[str] = (),
    empty: str | Path | None = None,
    val: str | Path | None = None,
    empty_val: str | Path | None = None,
    foreground: Foreground = (),
    skip_bad: bool = False,
    model: str | Path | None = None,
    size: int | None = None,
    epochs: int | None = None,
    steps: int | None = None,
    max_steps: int | None = None,
) -> Path:
    """Train into the folder `output`, or go on with the same run there. The arguments are `camoseg train`'s.

    Returns the ONNX file if the recipe exports one, and otherwise the checkpoint.
    """
    output, settings = Path(output), load_recipe(str(recipe), changes)
    if epochs and steps:
        raise CamosegError("give --epochs or --steps, not both")
    length = {"steps": None if epochs else steps or settings.steps}
    settings = settings.model_copy(update=length | {"start": str(model) if model else settings.start})
    check_folder(output)
    empty, val, empty_val = (Path(folder) if folder else None for folder in (empty, val, empty_val))
    folders = Folders(Path(data), empty, val, empty_val, foreground_names(foreground), skip_bad)

    accelerator = start_accelerator()
    if settings.batch % (processes := accelerator.num_processes):
        raise CamosegError(
            f"{processes} processes cannot share a batch of {settings.batch}; give --set batch={processes * 2}"
        )
    if not accelerator.is_main_process:
        log.setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory(prefix="camoseg-") as scratch:
        trainer, plan, inputs = _set_up(accelerator, settings, folders, output, Path(scratch), size, epochs)
        accelerator.wait_for_everyone()
        with plan.claim(output) if accelerator.is_main_process else nullcontext():
            inputs.report()
            trainer.run(max_steps)
            accelerator.end_training()
            if accelerator.is_main_process:
                write_results(trainer, inputs)
    return output / (ONNX_NAME if settings.export else CHECKPOINT_NAME)


def _set_up(
    accelerator: Accelerator,
    recipe: Recipe,
    folders: Folders,
    output: Path,
    scratch: Path,
    size: int | None,
    epochs: int | None,
) -> tuple[Trainer, Plan, Inputs]:
    """Everything that can refuse the run, with nothing written to `output` yet."""
    if start := Checkpoint.open(recipe.start, to_train=True) if recipe.start else None:
        recipe = recipe.model_copy(update={"architecture": start.info.architecture, "network": start.settings})
    sizes = recipe.epoch_sizes(epochs)
    inputs = gather(folders, recipe, Copies(scratch, round(COPY_SIDE * max(*sizes, size or recipe.largest_size or 0))))

    torch.manual_seed(recipe.seed)
    download = recipe.pretrained and not (output / STATE_NAME).exists()
    network = start.network if start else build_network(recipe.architecture, recipe.network, pretrained=download)
    side = size or choose_size(recipe, inputs.train, network.backbone.patch)
    view = side if side > sizes[-1] else None
    if view and not size:
        inputs.notes.append(f"the objects are small or thin, so the input is {side} px; --size {sizes[-1]} runs faster")
    if side < sizes[-1]:
        sizes = [min(stage, side) for stage in sizes]
    for used in {*sizes, side, recipe.small_size or side}:
        check_size(used, network.backbone.patch)
    plan = Plan(recipe=recipe, sizes=sizes, view=view, data=inputs.fingerprints[0], val=inputs.fingerprints[1])
    plan.check_same(output)

    # Where a recipe sets the share of empty scenes, blank masks cannot crowd the objects out.
    is_scene = {f: not f.has_object and (not f.photo.label or bool(recipe.mix.empty)) for f in inputs.train}
    photos, scenes = ([f.stand_in for f in inputs.train if is_scene[f] == wanted] for wanted in (False, True))
    samples = Samples(
        photos, scenes, recipe.mix, sizes, recipe.batch, recipe.seed, recipe.steps, view, recipe.small_size
    )
    info = describe_run(recipe, network, samples, inputs.train, start.info if start else None)
    dropped = recipe.losses.model_copy(update={head: 0.0 for head in network.extras if head not in info.outputs})
    recipe = recipe.model_copy(update={"losses": dropped})
    held_out = [facts.stand_in for facts in inputs.val]
    trainer = Trainer(accelerator, recipe, Checkpoint(network, recipe.network, info), samples, held_out, output)
    return trainer, plan, inputs
