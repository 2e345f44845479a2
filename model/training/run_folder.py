"""A run's folder belongs to one recipe, length and data set, which `run.json` records."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from deploy.errors import CamosegError
from deploy.files import SCRATCH_PATTERN, InputGuard, write_atomically
from model.data.folders import RUN_PLAN
from model.training.recipe import Recipe

LOCK_NAME = ".lock"


class Plan(BaseModel):
    recipe: Recipe
    sizes: list[int]
    view: int | None = None
    data: str
    val: str | None = None

    def check_same(self, output: Path) -> None:
        """Raise if `output` holds another run."""
        if not (output / RUN_PLAN).is_file():
            return
        try:
            stored = Plan.model_validate_json((output / RUN_PLAN).read_bytes())
        except ValidationError as error:
            raise CamosegError(f"{output / RUN_PLAN}: is not a training run's; choose a new --output") from error
        if stored.model_copy(update={"val": stored.val or self.val}) != self:
            raise CamosegError(f"{output}: holds a run with another recipe, length or data; choose a new --output")

    @contextmanager
    def claim(self, output: Path) -> Iterator[None]:
        """Make `output` this run's, and keep a second start of it out."""
        output.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(output / LOCK_NAME).acquire(timeout=0)
        except Timeout as error:
            raise CamosegError(f"{output}: another process is training there") from error
        with held:
            self.check_same(output)
            for scratch in output.glob(SCRATCH_PATTERN):  # left by a kill
                scratch.unlink()
            write_atomically(output / RUN_PLAN, json.dumps(self.model_dump(mode="json"), indent=2).encode())
            yield


def check_folder(output: Path) -> None:
    """Raise unless `output` is new, empty or a run."""
    if (output / RUN_PLAN).is_file():
        return
    if output.exists() and (not output.is_dir() or any(path.name != LOCK_NAME for path in output.iterdir())):
        raise CamosegError(f"{output}: exists and is not a training run; choose a new --output")
    InputGuard.check_folder(output)
