"""A recipe is every setting of a training run, as a TOML file."""

import sys
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, NonNegativeInt, PositiveInt, ValidationError

from deploy.errors import CamosegError, first_line
from deploy.files import require_file
from model.data.samples import Mix

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

RECIPES = {path.stem: path for path in sorted((Path(__file__).parents[1] / "recipes").glob("*.toml"))}


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Stage(_Settings):
    size: PositiveInt
    epochs: PositiveInt


class OptimiserSettings(_Settings):
    head_rate: NonNegativeFloat
    backbone_rate: NonNegativeFloat
    layer_decay: NonNegativeFloat
    frozen_blocks: NonNegativeInt
    weight_decay: NonNegativeFloat
    warm_up: float = Field(ge=0, lt=1)


class LossWeights(_Settings):
    mask: NonNegativeFloat = 1.0
    coarse: NonNegativeFloat = 0.0
    edge: NonNegativeFloat = 0.0
    presence: NonNegativeFloat = 0.0
    fixation: NonNegativeFloat = 0.0
    attributes: NonNegativeFloat = 0.0
    text: NonNegativeFloat = 0.0


class Recipe(_Settings):
    architecture: str
    network: dict[str, Any]
    pretrained: bool = True
    pull_back: float = Field(0.0, ge=0, le=1)
    text_encoder: str | None = None
    stages: list[Stage] = Field(min_length=1)
    batch: PositiveInt
    seed: NonNegativeInt = 0
    optimiser: OptimiserSettings
    mix: Mix = Mix()
    losses: LossWeights = LossWeights()

    def epoch_sizes(self, epochs: int | None = None) -> list[int]:
        """Each epoch's input size. With `epochs`, the stages keep their proportions and the last one still ends it."""
        sizes = [stage.size for stage in self.stages for _ in range(stage.epochs)]
        count = epochs or len(sizes)
        return [sizes[((epoch + 1) * len(sizes) - 1) // count] for epoch in range(count)]


def load_recipe(name: str) -> Recipe:
    """A built-in recipe by name, or a TOML file."""
    path = RECIPES.get(name, Path(name))
    if name not in RECIPES and path.suffix != ".toml" and not path.exists():
        raise CamosegError(f"{name}: no such recipe; give a TOML file or one of: {', '.join(RECIPES)}")
    try:
        return Recipe.model_validate(tomllib.loads(require_file(path).read_text(encoding="utf-8-sig")))
    except ValidationError as error:
        problem = error.errors()[0]
        raise CamosegError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}") from error
    except ValueError as error:
        raise CamosegError(f"{path}: not a TOML file: {first_line(error)}") from error
