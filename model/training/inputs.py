"""From a user's folders to checked photos for training and validation, with one report of what was found."""

import hashlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from deploy.errors import CamosegError
from model.data.copies import Copies
from model.data.dataset import each_once, empty_scenes, first_split, list_photos
from model.data.photo import Photo
from model.data.readers.listing import Listing, show
from model.data.split import Split
from model.data.survey import Facts, survey
from model.training.recipe import Recipe

log = logging.getLogger("camoseg")


@dataclass(frozen=True)
class Folders:
    data: Path
    empty: Path | None = None
    val: Path | None = None
    empty_val: Path | None = None
    foreground: Sequence[str] = ()
    skip_bad: bool = False


@dataclass(frozen=True)
class Inputs:
    train: list[Facts]
    val: list[Facts]
    fingerprints: tuple[str, str]  # of the photos that were given for training, and of `val`
    notes: list[str]

    def report(self) -> None:
        show(self.notes, "note")
        log.info("photos to train on: %s; to validate on: %s", _count(self.train), _count(self.val))


def _count(photos: Sequence[Facts]) -> str:
    objects = sum(facts.has_object for facts in photos)
    return f"{objects} with objects, {len(photos) - objects} empty"


def gather(folders: Folders, recipe: Recipe, copies: Copies) -> Inputs:
    """A problem stops the run, after all have been listed, unless `skip_bad` leaves those photos out."""
    roots = [root for root in (folders.data, folders.val) if root]
    listings = [list_photos(root, folders.foreground, classes=recipe.architecture == "lgsan") for root in roots]
    notes = [note for listing in listings for note in listing.notes]
    train, val = (survey(photos, copies) for photos in _sides(folders, listings, notes))
    problems = [problem for listing in listings for problem in listing.problems] + train.problems + val.problems

    split = Split(train.facts, val.facts)
    repeated = split.drop_repeats()
    if recipe.hold_out:
        split.hold_out(recipe.hold_out, recipe.seed)
        repeated |= split.drop_repeats()
    if split.cut_a_clip:
        notes.append(f"{folders.data}: most photos are numbered as one clip, so its end is held out; --val is stricter")
    for facts, original in repeated.items():
        first, second = facts.photo.image_path, original.photo.image_path
        notes.append(f"{first}: stands in both training ({second}) and validation; left out of validation")

    if problems and not folders.skip_bad:
        show(notes, "note")
        if len(problems) == 1:
            raise CamosegError(problems[0])
        show(problems, "problem")
        raise CamosegError(f"{folders.data}: {len(problems)} problems; mend them, or give --skip-bad to go on without")
    _check_objects(split.train, folders)
    notes += [f"{problem}; left out" for problem in problems]
    chosen = hashlib.sha256(b"".join([val.fingerprint.encode(), *(facts.digest for facts in split.val)]))
    return Inputs(split.train, split.val, (train.fingerprint, chosen.hexdigest()), notes)


def _sides(folders: Folders, listings: Sequence[Listing], notes: list[str]) -> tuple[list[Photo], list[Photo]]:
    """The photos that were given for training, and those for validation. A data set's test split is for neither."""
    found = listings[0].photos
    if not any(photo.label and photo.split in ("train", None) for photo in found):  # then it is all there is
        only = first_split(found, ["val", "test"])
        found = [replace(photo, split=None) for photo in only] + [photo for photo in found if not photo.split]
    if tests := sum(photo.split == "test" for photo in found):
        notes.append(f"{folders.data}: its {tests} test photos are left for camoseg eval")

    val = first_split(listings[1].photos, [None, "val", "test", "train"]) if folders.val else []
    val += empty_scenes(folders.empty_val) if folders.empty_val else []
    named = {photo.image_path.absolute() for photo in val}  # their folders may lie inside the data set's
    rest = [photo for photo in found if photo.image_path.absolute() not in named]
    found = rest if any(photo.label for photo in rest) else found
    scenes = empty_scenes(folders.empty) if folders.empty else []
    own_val = [photo for photo in (scenes if folders.val else found + scenes) if photo.split == "val"]
    return each_once([photo for photo in found + scenes if photo.split in ("train", None)]), each_once(val + own_val)


def _check_objects(photos: Sequence[Facts], folders: Folders) -> None:
    if not (labelled := [facts for facts in photos if facts.has_object]):
        chosen = f" with --foreground {','.join(folders.foreground)}" if folders.foreground else ""
        raise CamosegError(f"{folders.data}: no photo to train on has an object{chosen}")
    if not folders.foreground and median(facts.border for facts in labelled) > 0.9:
        raise CamosegError(
            f"{folders.data}: most masks are white all round; give --foreground 0 if black marks the object, "
            "or else white's value, such as --foreground 255"
        )
