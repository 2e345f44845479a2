"""The training loop, on Accelerate."""

import json
import logging
import math
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import torch
from accelerate import Accelerator
from torch.utils.data import DataLoader
from tqdm import tqdm

from deploy.errors import CamosegError
from model.checkpoint import CHECKPOINT_NAME, Checkpoint
from model.data.dataset import Photo, empty_scenes, labelled_photos
from model.data.samples import Samples
from model.inference import InferenceNetwork
from model.networks import Network, build_network, check_size
from model.text_encoder import TextEncoder
from model.training.model_info import describe_run
from model.training.objective import Objective
from model.training.optimiser import build_optimiser, set_rates
from model.training.recipe import Recipe
from model.training.run_folder import Plan, fingerprint
from model.training.state import load_state, save_state
from model.training.validation import validate

log = logging.getLogger("camoseg")
SAVE_EVERY_SECONDS = 300


def train(
    recipe: Recipe,
    data: Path,
    output: Path,
    *,
    empty: Path | None = None,
    val: Path | None = None,
    empty_val: Path | None = None,
    epochs: int | None = None,
    max_steps: int | None = None,
) -> Path:
    """Train into the folder `output`, or go on with the same run there, and return the checkpoint's path.

    `max_steps` stops early without changing the schedule, so a later call can go on from there.
    """
    classes = recipe.architecture == "lgsan"
    photos, scenes = labelled_photos(data, classes=classes), empty_scenes(empty) if empty else []
    held_out = (labelled_photos(val, classes=classes) if val else []) + (empty_scenes(empty_val) if empty_val else [])
    sizes = recipe.epoch_sizes(epochs)
    plan = Plan(recipe=recipe, sizes=sizes, data=fingerprint(photos + scenes))
    plan.check_folder(output)
    for photo in held_out:
        photo.read()

    samples = Samples(photos, scenes, recipe.mix, sizes, recipe.batch, recipe.seed)
    trainer = Trainer(recipe, samples, held_out, output)
    plan.save(output)
    trainer.run(max_steps)
    return output / CHECKPOINT_NAME


def _mixed_precision() -> str:
    """BF16 where the hardware has it. Emulated, it is many times slower than FP32."""
    if torch.cuda.is_available():
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "no"


def pull_back(network: Network, recipe: Recipe) -> None:
    """Undo part of the backbone's fine-tuning: on a small data set, that generalises better."""
    if recipe.pretrained and recipe.pull_back:
        start = build_network(recipe.architecture, recipe.network, pretrained=True)
        network.backbone.pull_toward(start.backbone, recipe.pull_back)


class Trainer:
    def __init__(self, recipe: Recipe, samples: Samples, held_out: list[Photo], output: Path) -> None:
        self.recipe, self.samples, self.held_out, self.output = recipe, samples, held_out, output
        self.accelerator = Accelerator(mixed_precision=_mixed_precision(), cpu=not torch.cuda.is_available())
        self.state_path = output / "state.safetensors"
        resuming = self.state_path.exists()

        torch.manual_seed(recipe.seed)
        network = build_network(recipe.architecture, recipe.network, pretrained=recipe.pretrained and not resuming)
        for size in set(samples.sizes):
            check_size(network, size)
        depth = len(network.backbone.blocks)
        network.backbone.freeze(recipe.optimiser.frozen_blocks if recipe.optimiser.backbone_rate else depth)
        text_encoder = self._text_encoder(network)
        self.objective = Objective(network, recipe, text_encoder).to(self.accelerator.device)
        self.optimiser = build_optimiser(self.objective, depth, recipe.optimiser)
        self.step = load_state(self.state_path, self.objective, self.optimiser) if resuming else 0

        text_settings = text_encoder.settings if text_encoder and network.prompt_width else None
        self.checkpoint = Checkpoint(network, recipe.network, describe_run(recipe, network, samples), text_settings)

    def _text_encoder(self, network: Network) -> TextEncoder | None:
        """For a network that takes prompts, or for the consistency loss where there are descriptions."""
        recipe = self.recipe
        described = recipe.losses.text and any(photo.description for photo in self.samples.photos)
        encoder = None
        if recipe.text_encoder and (network.prompt_width or described):
            encoder = TextEncoder(recipe.text_encoder, recipe.text_context, recipe.pretrained, self.accelerator.device)
        if network.prompt_width and (not encoder or encoder.width != network.prompt_width):
            raise CamosegError(f"the recipe's text_encoder must be the other half of {recipe.network['clip']}")
        return encoder

    def run(self, max_steps: int | None) -> None:
        accelerator, batch_size = self.accelerator, self.recipe.batch
        steps, per_epoch = len(self.samples) // batch_size, self.samples.per_epoch // batch_size
        stop = min(max_steps or steps, steps)
        precision = accelerator.mixed_precision.replace("no", "fp32")
        log.info("training on %s in %s: %d of %d steps done", accelerator.device, precision, self.step, steps)
        loader = DataLoader(
            self.samples,
            batch_size,
            sampler=range(self.step * batch_size, stop * batch_size),
            num_workers=0 if accelerator.device.type == "cpu" else min(8, torch.get_num_threads()),
        )
        objective, optimiser, loader = accelerator.prepare(self.objective, self.optimiser, loader)
        sums: Counter[str] = Counter()
        saved_at = time.monotonic()
        for batch in (progress := tqdm(loader, initial=self.step, total=stop, unit="step", disable=None)):
            torch.manual_seed(self.recipe.seed * steps + self.step)  # dropout, as an unbroken run would draw it
            set_rates(self.optimiser, self.step, steps, self.recipe.optimiser)
            terms = objective(batch)
            values = {name: term.item() for name, term in terms.items()}
            if broken := [name for name, value in values.items() if not math.isfinite(value)]:
                raise CamosegError(f"{self.output}: the {broken[0]} loss is not finite at step {self.step + 1}")
            accelerator.backward(sum(terms.values()))
            accelerator.clip_grad_norm_(objective.parameters(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
            self.step += 1
            if self.step == steps:
                pull_back(self.checkpoint.network, self.recipe)
            sums.update(values | {"steps": 1})
            progress.set_postfix(loss=f"{sum(values.values()):.3f}", refresh=False)
            if self.step % per_epoch == 0 or self.step == stop:
                count = sums.pop("steps")
                self._report({f"{name}_loss": total / count for name, total in sums.items()})
                sums.clear()
            elif time.monotonic() - saved_at < SAVE_EVERY_SECONDS:
                continue
            self.checkpoint.save(self.output / CHECKPOINT_NAME)
            save_state(self.state_path, self.objective, self.optimiser, self.step)
            saved_at = time.monotonic()

    def _report(self, row: dict[str, float]) -> None:
        """Validate at the model's final size, take the threshold found there, and log the figures."""
        info = self.checkpoint.info
        if self.held_out:
            encoder, network = self.objective.text_encoder, self.checkpoint.network
            prompts = sorted({photo.prompt for photo in self.held_out}) if network.prompt_width else []
            deployed = InferenceNetwork(
                network, info.outputs, encoder.prompts(prompts) if encoder and prompts else None
            )
            row |= validate(deployed.eval(), self.held_out, info.input_size, prompts)
            self.objective.train()
            self.checkpoint.info = replace(info, threshold=row["threshold"])
        log.info("step %d: %s", self.step, ", ".join(f"{name} {value:.4f}" for name, value in row.items()))
        with (self.output / "log.jsonl").open("a") as file:
            print(json.dumps({"step": self.step} | row), file=file)
