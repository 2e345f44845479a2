"""A run's folder belongs to one recipe, length and data set, which `run.json` records."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from deploy.errors import CamosegError
from deploy.files import write_atomically
from model.data.dataset import Photo
from model.training.recipe import Recipe


class Plan(BaseModel):
    recipe: Recipe
    sizes: list[int]
    data: str

    def check_folder(self, output: Path) -> None:
        """Raise unless `output` is new, empty or holds this very run."""
        if (output / "run.json").is_file():
            try:
                same = Plan.model_validate_json((output / "run.json").read_bytes()) == self
            except ValidationError:
                same = False
            if not same:
                raise CamosegError(f"{output}: holds a run with another recipe, length or data; choose a new --output")
        elif output.exists() and (not output.is_dir() or any(output.iterdir())):
            raise CamosegError(f"{output}: exists and is not a training run; choose a new --output")

    def save(self, output: Path) -> None:
        write_atomically(output / "run.json", json.dumps(self.model_dump(mode="json"), indent=2).encode())


def fingerprint(photos: Sequence[Photo]) -> str:
    """Names the data wherever it lies. It reads every file, so a bad one stops the run now and not hours in."""
    digest = hashlib.sha256()
    for photo in photos:
        mask = photo.read()[1]
        digest.update(photo.image_path.read_bytes())
        digest.update(mask.tobytes())
        digest.update(repr((photo.attributes, photo.description)).encode())
        if photo.fixation_path:
            digest.update(photo.read_fixation(mask.shape).tobytes())
        digest.update((photo.class_name or "").encode())
    return digest.hexdigest()
