"""What a run leaves when it stops: its split, its pictures and the exported model."""

import logging
import math
import shlex
from pathlib import Path

from deploy.errors import CamosegError
from deploy.outputs.table import write_table
from deploy.processes import output_of, start_module
from model.checkpoint import CHECKPOINT_NAME, Checkpoint
from model.evaluation.pictures import draw_comparison, write_sheet
from model.training.inputs import Inputs
from model.training.trainer import Trainer
from model.training.validation import predict

log = logging.getLogger("camoseg")
ONNX_NAME = "model.onnx"
SAMPLE_PICTURES = 12


def write_results(trainer: Trainer, inputs: Inputs) -> None:
    output = trainer.output
    sides = {"train": inputs.train, "val": inputs.val}
    rows = [{"photo": str(facts.photo.image_path), "use": use} for use, side in sides.items() for facts in side]
    write_table(output / "split.csv", ("photo", "use"), rows)
    trainer.history.draw()

    photos = [facts.stand_in for facts in inputs.val or inputs.train]
    photos = photos[:: math.ceil(len(photos) / SAMPLE_PICTURES)]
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
