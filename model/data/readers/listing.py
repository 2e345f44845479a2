"""What the readers have found in a data set."""

import json
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from deploy.errors import CamosegError, first_line
from deploy.files import read_text
from deploy.images import is_image
from model.data.folders import (
    EMPTY_FOLDERS,
    IMAGE_FOLDERS,
    LABEL_FOLDERS,
    entries,
    files_below,
    name_in,
    split_named,
    subfolders,
)
from model.data.pairing import Pairs, names_in, pair
from model.data.photo import Label, Photo
from model.data.shapes import Shape, Shapes

log = logging.getLogger("camoseg")


@dataclass
class Listing:
    root: Path
    foreground: tuple[str, ...] = ()
    photos: list[Photo] = field(default_factory=list)
    formats: set[str] = field(default_factory=set)
    classes: Counter[str] = field(default_factory=Counter)  # of shapes
    problems: list[str] = field(default_factory=list)  # each is why a photo cannot be used
    notes: list[str] = field(default_factory=list)

    def add(self, image: Path, label: Label | None, split: str | None = None) -> None:
        *folders, stem = name_in(self.root, image).split("/")
        name = "/".join([*(folder for folder in folders if folder.lower() not in IMAGE_FOLDERS), stem])
        self.photos.append(Photo(name, image, label, split or split_named(folders)))

    def checked(self) -> list[Photo]:
        if self.problems:
            count = len(self.problems)
            raise CamosegError(self.problems[0] + f" ({count} problems in all)" * (count > 1))
        return self.photos

    def shapes(self, path: Path, shapes: Sequence[Shape], size_hw: tuple[int, int] | None = None) -> Shapes:
        """Of the classes in `foreground`, or of all."""
        self.classes.update(shape.name for shape in shapes if not shape.erases)
        kept = [shape for shape in shapes if shape.erases or not self.foreground or shape.name in self.foreground]
        return Shapes(path, tuple(kept), size_hw)

    @contextmanager
    def reading(self, subject: str | Path, kind: str) -> Iterator[None]:
        """Whatever is wrong with a label file becomes one of the problems, so that the others are read too."""
        try:
            yield
        except CamosegError as error:
            self.problems.append(str(error))
        except KeyError as error:
            self.problems.append(f"{subject}: not {kind}: it lacks {error}")
        except (ValueError, TypeError, IndexError, AttributeError, OverflowError, RecursionError, OSError) as error:
            self.problems.append(f"{subject}: not {kind}: {first_line(error)}")

    def pair(self, images: Path, labels: Path, label_paths: Sequence[Path]) -> Pairs:
        """The photos below `images`, with those label files below `labels`."""
        pairs = pair(names_in(images, photos_below(images)), names_in(labels, label_paths))
        self.problems += pairs.problems
        self.note_spare(pairs.spare)
        return pairs

    def note_spare(self, labels: Iterable[str | Path]) -> None:
        self.notes += [f"{label}: a label with no photo; left out" for label in labels]


def show(lines: Sequence[str], kind: str, most: int = 100) -> None:
    """Notes or problems, on standard error."""
    for line in lines[:most]:
        log.warning("%s: %s", kind, line)
    if len(lines) > most:
        log.warning("and %d more %ss", len(lines) - most, kind)


def image_folder(folder: Path) -> Path:
    return next(iter(subfolders(folder, IMAGE_FOLDERS)), folder)


def photos_below(folder: Path) -> list[Path]:
    return files_below(folder, skipped={*LABEL_FOLDERS, *EMPTY_FOLDERS})


def label_files(folder: Path, suffix: str, names: Sequence[str]) -> tuple[Path, list[Path]]:
    """Where the label files lie, and those: in a subfolder with one of `names`, or else beside their photos."""

    def is_label(path: Path) -> bool:
        return path.suffix.lower() == suffix

    images = image_folder(folder)
    for labels in subfolders(folder, names):
        if paths := files_below(labels, is_label):
            return labels, paths
    beside = files_below(images) if images != folder else list(filter(is_image, entries(folder)))
    paths = files_below(images, is_label)
    return images, paths if pair(names_in(images, beside), names_in(images, paths)).paired else []


def read_json(path: Path) -> Any:
    return json.loads(read_text(path))
