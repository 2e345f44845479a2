"""Scoring a model, or a folder of predictions, on a data set's photos."""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
from tqdm import tqdm

from deploy.cores import on_every_core
from deploy.errors import CamosegError
from deploy.images import read_image
from deploy.segmenter import Segmenter
from model.data.dataset import each_once, empty_scenes, first_split, list_photos
from model.data.folders import images_in
from model.data.pairing import names_in, pair
from model.data.photo import Photo
from model.data.readers.listing import show
from model.evaluation.metrics import quiet_metrics, to_grey
from model.evaluation.scores import Prediction, Row, score_photo

Predictor = Callable[[Photo], Prediction]


def photos_to_score(
    data: Path | None, empty: Path | None = None, foreground: Sequence[str] = (), *, classes: bool = False
) -> list[Photo]:
    """Of a data set with splits, only the one that is furthest from training."""
    photos = []
    if data:
        listing = list_photos(data, foreground, classes=classes)
        photos = first_split(listing.checked(), [None, "test", "val", "train"])
        if others := len(listing.photos) - len(photos):
            listing.notes.append(f"{data}: scoring its {photos[0].split or 'own'} photos, and not the other {others}")
        show(listing.notes, "note", most=10)
    return each_once(photos + (empty_scenes(empty) if empty else []))


@quiet_metrics()
def score_photos(predict: Predictor, photos: Sequence[Photo]) -> list[Row]:
    rows = on_every_core(lambda photo: score_photo(photo, predict(photo)), photos)
    return list(tqdm(rows, total=len(photos), unit="image", disable=None, leave=False))


def class_prompts(photos: Sequence[Photo], classes: str) -> list[str | None]:
    """Each photo's class, or a seeded draw from the data set's other classes. None for an empty scene."""
    names = [photo.class_name for photo in photos]
    if unnamed := [photo.image_path for photo in photos if photo.label and not photo.class_name]:
        raise CamosegError(f"{unnamed[0]}: has no class in classes.csv ({len(unnamed)} missing in all)")
    if classes == "true":
        return names
    known = sorted(set(filter(None, names)))
    if len(known) == 1:
        raise CamosegError(f"classes.csv has only the class {known[0]}, so there is no wrong one to draw")
    draw = random.Random(0)
    return [name and draw.choice([other for other in known if other != name]) for name in names]


def model_predictor(segmenter: Segmenter, photos: Sequence[Photo] = (), classes: str | None = None) -> Predictor:
    """With `classes` "true" or "wrong", each photo's prompt is its class or another; else it is the segmenter's."""
    chosen = class_prompts(photos, classes) if classes else []
    prompts = dict(zip((photo.image_path for photo in photos), chosen, strict=False))
    for prompt in sorted(filter(None, set(chosen))):
        segmenter.prompt_index(prompt)  # one that the model lacks stops the run now

    def predict(photo: Photo) -> Prediction:
        image, truth = photo.read()
        result = segmenter(image, prompts.get(photo.image_path))
        best_score = result.objects[0].score if result.objects else 0.0
        return Prediction(truth, to_grey(result.probability), result.mask, best_score, result.attributes)

    return predict


def find_predictions(folder: Path, photos: Sequence[Photo]) -> dict[Path, Path]:
    """Each photo's picture: in subfolders as the photos are, or else by its name alone."""
    paths = images_in(folder)
    pairs = pair({photo.image_path: photo.name for photo in photos}, names_in(folder, paths))
    if pairs.alone:
        flat = pair({photo.image_path: photo.image_path.stem for photo in photos}, {path: path.stem for path in paths})
        pairs = max(pairs, flat, key=lambda found: len(found.paired) + len(found.problems))
    if pairs.alone:
        raise CamosegError(f"{folder}: has no prediction for {pairs.alone[0].stem} ({len(pairs.alone)} missing in all)")
    if pairs.problems:
        raise CamosegError(pairs.problems[0])
    return pairs.paired


def saved_predictor(paths: dict[Path, Path], threshold: float) -> Predictor:
    """From grey pictures, whose pixels above `threshold` are reported. If none is above 1, then 1 is white."""
    mode = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_ANYDEPTH
    binary = all(read_image(path, mode).max() <= 1 for path in paths.values())

    def predict(photo: Photo) -> Prediction:
        stored, truth = read_image(paths[photo.image_path], mode), photo.read_mask()
        grey = cv2.convertScaleAbs(stored, alpha=255 if binary else 1 / 257 if stored.dtype == "uint16" else 1)
        if grey.shape != truth.shape:
            grey = cv2.resize(grey, truth.shape[::-1], interpolation=cv2.INTER_LINEAR)
        return Prediction(truth, grey, grey > 255 * threshold, float(grey.max()) / 255)

    return predict
