"""The stream of training samples. Each follows from the seed and its place, so a resumed run sees the same ones."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import cv2
import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch.utils.data import Dataset

from deploy.attributes import ATTRIBUTES
from model.data.augment import Pair, object_free_crop, paste_object, random_look, random_view, random_window
from model.data.photo import Photo
from model.data.prompts import GENERIC_PROMPT


@dataclass(frozen=True)
class Mix:
    """What an epoch adds to the labelled photos, each as a share of their number.

    Crops and pastes keep the network from telling empty scenes from the others by where the photos came from.
    """

    empty: NonNegativeFloat = 0.0  # empty scenes
    crops: NonNegativeFloat = 0.0  # object-free crops of labelled photos
    pastes: NonNegativeFloat = 0.0  # objects pasted onto empty scenes
    windows: Annotated[float, Field(ge=0, le=1)] = 0.0  # not added: photos seen in part, at about the final size
    generic: Annotated[float, Field(ge=0, le=1)] = 0.0  # not added: the samples that get the generic prompt


@lru_cache(maxsize=4)
def _shuffled(length: int, *seed: int) -> np.ndarray:
    return np.random.default_rng(seed).permutation(length)


class Samples(Dataset[dict[str, Any]]):
    """Item `i` is the `i`th sample of the whole run. `sizes` gives each round's input size.

    A round is an epoch, or else an equal part of `steps`. With `view`, a sample is a window of a photo at that size.
    Every second step is at `small_size`, if that is smaller, so that one set of weights serves both.
    """

    def __init__(
        self,
        photos: Sequence[Photo],
        empty: Sequence[Photo],
        mix: Mix,
        sizes: Sequence[int],
        batch: int,
        seed: int,
        steps: int | None = None,
        view: int | None = None,
        small_size: int | None = None,
    ) -> None:
        self.photos, self.empty, self.sizes, self.seed, self.mix = photos, empty, sizes, seed, mix
        shares = {"photo": 1.0, "crop": mix.crops} | ({"empty": mix.empty, "paste": mix.pastes} if empty else {})
        self.kinds = [kind for kind, share in shares.items() for _ in range(round(share * len(photos)))]
        if empty and mix.empty and "empty" not in self.kinds:
            self.kinds.append("empty")
        self.per_epoch = math.ceil(len(self.kinds) / batch) * batch  # whole batches, so each has one size
        self.batch, self.view, self.small_size = batch, view, small_size
        self.steps = steps or self.per_epoch // batch * len(sizes)
        self.round_ends = [self.steps * (place + 1) // len(sizes) for place in range(len(sizes))]

    def __len__(self) -> int:
        return self.steps * self.batch

    def __getitem__(self, index: int) -> dict[str, Any]:
        epoch, place = divmod(index, self.per_epoch)
        slot = _shuffled(self.per_epoch, self.seed, epoch)[place] % len(self.kinds)
        rng = np.random.default_rng((self.seed, epoch, place))
        kind = self.kinds[slot]
        photo = self.photos[slot if kind == "photo" else int(rng.integers(len(self.photos)))]
        size, view = self._size(index // self.batch), self.view
        if self.mix.windows and not view and kind == "photo" and rng.random() < self.mix.windows:
            view = max(round(self.sizes[-1] * rng.uniform(0.8, 1.1)), size)
        image, maps = self._view(kind, photo, view or size, rng)
        if view:
            image, maps = random_window(image, maps, size, rng)
        mask, fixation = cv2.split(maps) if maps.ndim == 3 else (maps, np.zeros_like(maps))
        described = kind == "photo" and bool(mask.any())
        attributes = photo.attributes if described else None
        return {
            "name": "an empty scene" if kind == "empty" else photo.name,
            "pixels": torch.from_numpy(random_look(image, rng)),
            "mask": torch.from_numpy(mask)[None] / 255,
            "fixation": torch.from_numpy(fixation)[None] / 255,  # all zero: no label
            "attributes": torch.tensor(attributes or [0.0] * len(ATTRIBUTES)),  # all zero: no label
            "description": (described and photo.description) or "",
            "prompt": GENERIC_PROMPT if rng.random() < self.mix.generic else photo.prompt,
        }

    def _size(self, step: int) -> int:
        size = self.sizes[bisect.bisect(self.round_ends, step)]
        return min(size, self.small_size or size) if step % 2 else size

    def _view(self, kind: str, photo: Photo, size: int, rng: np.random.Generator) -> Pair:
        """The image and its mask. A fixation map rides along as the mask's second channel."""
        if kind in ("empty", "paste"):
            scene = random_view(*self.empty[int(rng.integers(len(self.empty)))].read(), size, rng)
            if kind == "empty":
                return scene
            image, mask = photo.read()
            return paste_object(image, mask, scene[0], rng) if mask.any() else scene
        pair = photo.read()
        if kind == "crop":
            pair = object_free_crop(*pair, rng) or pair
        elif photo.fixation_path:
            pair = pair[0], cv2.merge([pair[1], photo.read_fixation(pair[1].shape)])
        return random_view(*pair, size, rng)
