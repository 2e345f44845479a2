"""A whole training run: from a user's folders to a checked model."""

import logging
import shlex
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from accelerate import Accelerator

from deploy.errors import CamosegError
from deploy.outputs.table import write_table
from deploy.processes import output_of, start_module
from deploy.resizing import check_size
from model.checkpoint import CHECKPOINT_NAME, Checkpoint
from model.data.copies import Copies
from model.data.samples import Samples
from model.evaluation.pictures import draw_comparison, write_sheet
from model.networks import build_network
from model.training.inputs import Folders, Inputs, gather
from model.training.model_info import choose_size, describe_run
from model.training.recipe import Recipe, load_recipe
from model.training.run_folder import Plan, check_folder
from model.training.state import STATE_NAME
from model.training.trainer import Trainer, start_accelerator
from model.training.validation import predict

log = logging.getLogger("camoseg")
ONNX_NAME = "model.onnx"
COPY_SIDE = 1.6  # times the largest input, for the samples that zoom in
SAMPLE_PICTURES = 12


def train(
    recipe: str | Path,
    data: str | Path,
    output: str | Path,
    *,
    changes: Sequence[str] = (),
    empty: str | Path | None = None,
    val: str | Path | None = None,
    empty_val: str | Path | None = None,
    foreground: Sequence[str | int] = (),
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
    optional = [Path(folder) if folder else None for folder in (empty, val, empty_val)]
    folders = Folders(Path(data), optional[0], optional[1], optional[2], tuple(map(str, foreground)), skip_bad)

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
                _finish(trainer, inputs, output)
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
    if start := Checkpoint.open(recipe.start) if recipe.start else None:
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
    for used in {*sizes, side}:
        check_size(used, network.backbone.patch)
    plan = Plan(recipe=recipe, sizes=sizes, view=view, data=inputs.fingerprints[0], val=inputs.fingerprints[1])
    plan.check_same(output)

    # Where a recipe sets the share of empty scenes, blank masks cannot crowd the objects out.
    is_scene = {f: not f.has_object and (not f.photo.label or bool(recipe.mix.empty)) for f in inputs.train}
    photos, scenes = ([f.stand_in for f in inputs.train if is_scene[f] == wanted] for wanted in (False, True))
    samples = Samples(photos, scenes, recipe.mix, sizes, recipe.batch, recipe.seed, recipe.steps, view)
    info = describe_run(recipe, network, samples, inputs.train, start.info if start else None)
    dropped = recipe.losses.model_copy(update={head: 0.0 for head in network.extras if head not in info.outputs})
    recipe = recipe.model_copy(update={"losses": dropped})
    held_out = [facts.stand_in for facts in inputs.val]
    trainer = Trainer(accelerator, recipe, Checkpoint(network, recipe.network, info), samples, held_out, output)
    return trainer, plan, inputs


def _finish(trainer: Trainer, inputs: Inputs, output: Path) -> None:
    sides = {"train": inputs.train, "val": inputs.val}
    rows = [{"photo": str(facts.photo.image_path), "use": use} for use, side in sides.items() for facts in side]
    write_table(output / "split.csv", ("photo", "use"), rows)
    trainer.history.draw()

    photos = [facts.stand_in for facts in inputs.val or inputs.train]
    photos = photos[:: -(-len(photos) // SAMPLE_PICTURES)]
    network, info = trainer.deployed(photos, Checkpoint.load(output))
    pictures = []
    for photo in photos:
        image, mask = photo.read()
        pictures.append(draw_comparison(image, mask, predict(network, info, image, photo.prompt, info.threshold).mask))
    write_sheet(output / "samples.jpg", pictures)

    if best := trainer.history.best:
        log.info("kept step %d: Dice %.3f on validation, threshold %.2f", best["step"], best["dice"], best["threshold"])
    if trainer.recipe.export:
        _export(output)
    else:
        run = shlex.quote(str(output))
        log.info("wrote %s; next: camoseg export %s --output model.onnx", output / CHECKPOINT_NAME, run)


def _export(output: Path) -> None:
    """Through the command, since imports point from `export` to `model`."""
    path = output / ONNX_NAME
    if not path.exists() or path.stat().st_mtime_ns < (output / CHECKPOINT_NAME).stat().st_mtime_ns:
        log.info("exporting, and checking the result against PyTorch")
        try:
            output_of(start_module("export.to_onnx", str(output.absolute()), "--output", str(path.absolute())))
        except ChildProcessError as error:
            raise CamosegError(f"{output}: trained, but not exported: {str(error).removeprefix('error: ')}") from error
    log.info("wrote %s; run it with:\n  camoseg run --camera 0 --model %s", path, shlex.quote(str(path)))
