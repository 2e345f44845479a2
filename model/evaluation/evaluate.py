"""Scoring a model, or a folder of predictions, on a data set."""

import random
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from deploy.errors import CamosegError
from deploy.images import read_image
from deploy.prefetch import Prefetch
from deploy.result import PIXEL_THRESHOLD
from deploy.segmenter import Segmenter
from model.data.dataset import Photo, images_by_name, read_mask
from model.evaluation.metrics import attribute_mse, mean_of, paper_metrics, to_grey

# The true mask (None for an empty scene), the prediction as uint8, and whether an object was reported.
Prediction = tuple[np.ndarray | None, np.ndarray, bool]


def class_prompts(photos: Sequence[Photo], classes: str) -> list[str | None]:
    """Each photo's class, or a seeded draw from the data set's other classes. None for an empty scene."""
    names = [photo.class_name for photo in photos]
    if unnamed := [photo.image_path for photo in photos if photo.mask_path and not photo.class_name]:
        raise CamosegError(f"{unnamed[0]}: has no class in classes.csv ({len(unnamed)} missing in all)")
    if classes == "true":
        return names
    known = sorted(set(filter(None, names)))
    if len(known) == 1:
        raise CamosegError(f"classes.csv has only the class {known[0]}, so there is no wrong one to draw")
    draw = random.Random(0)
    return [name and draw.choice([other for other in known if other != name]) for name in names]


def evaluate_model(segmenter: Segmenter, photos: Sequence[Photo], classes: str | None = None) -> dict[str, float]:
    """With `classes` "true" or "wrong", each photo's prompt is its class or another; else it is the segmenter's."""
    prompts = class_prompts(photos, classes) if classes else [None] * len(photos)
    for prompt in sorted(filter(None, set(prompts))):
        segmenter.prompt_index(prompt)  # one that the model lacks stops the run now
    attribute_errors: list[float] = []

    def predictions() -> Generator[Prediction, None, None]:
        for photo, prompt in zip(photos, prompts, strict=True):
            image, mask = photo.read()
            result = segmenter(image, prompt)
            if photo.attributes and result.attributes:
                attribute_errors.append(attribute_mse(result.attributes, photo.attributes))
            yield mask, to_grey(result.probability), bool(result.objects)

    with closing(Prefetch(predictions(), depth=4)) as ahead:
        scores = _score(ahead, len(photos))
    return scores | ({"attribute_mse": float(np.mean(attribute_errors))} if attribute_errors else {})


def evaluate_predictions(folder: Path, photos: Sequence[Photo]) -> dict[str, float]:
    """Grey pictures named as the photos are. One reports an object if any pixel is above half."""
    paths = images_by_name(folder)
    if missing := [photo.image_path.stem for photo in photos if photo.image_path.stem not in paths]:
        raise CamosegError(f"{folder}: has no prediction for {missing[0]} ({len(missing)} missing in all)")

    def predictions() -> Generator[Prediction, None, None]:
        for photo in photos:
            grey = read_image(paths[photo.image_path.stem], cv2.IMREAD_GRAYSCALE)
            yield read_mask(photo.mask_path) if photo.mask_path else None, grey, grey.max() > 255 * PIXEL_THRESHOLD

    return _score(predictions(), len(photos))


def _score(predictions: Iterable[Prediction], count: int) -> dict[str, float]:
    """The papers' metrics and the detection rate on photos with an object; the false-alarm rate on the others."""
    rows, alarms = [], []
    for mask, prediction, reported in tqdm(predictions, total=count, unit="image", disable=None, leave=False):
        if mask is not None and mask.any():
            rows.append(paper_metrics(prediction, mask) | {"detection_rate": float(reported)})
        else:
            alarms.append(reported)
    scores: dict[str, float] = {}
    if rows:
        scores |= {"images": len(rows)} | mean_of(rows)
    if alarms:
        scores |= {"empty_images": len(alarms), "false_alarm_rate": float(np.mean(alarms))}
    return scores
