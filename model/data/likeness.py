"""Which photos are the same, and which are frames of one clip."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deploy.result import iou
from model.data.folders import EMPTY_FOLDERS, split_named
from model.data.survey import Facts

BLOCK = 256
NEIGHBOURS = 8  # the most alike, which are compared closely
SAME_LEVELS = 6  # by which resizing and compressing may change a thumbnail's pixel
SAME_MASK_IOU = 0.8
SAME_SCENE = 0.97  # the correlation of two thumbnails
NEXT_FRAME = 0.3  # of the way from unrelated to identical, by that correlation
_TELLS_OF_A_CLIP = re.compile(r"\d[\W_]*$|(?<![a-z])(clip|vid|frame|seq|scene|mp4|mov|avi)", re.IGNORECASE)
_COUNTER = re.compile(r"_?(img|image|dsc[nf]?|p|pxl|dji|gopr|pict?|photo|)[ _-]?(\d{8}_)?", re.IGNORECASE)
_ROBOFLOW_ENDING = re.compile(r"(_[a-z]{3,4})?\.rf\.\w+$", re.IGNORECASE)


def _correlations(these: Sequence[Facts], those: Sequence[Facts]) -> Iterator[tuple[int, np.ndarray]]:
    """Of their thumbnails, a block of rows at a time, with the place of its first."""
    if these and those:
        first, second = _centred(these), _centred(those)
        yield from ((start, first[start : start + BLOCK] @ second.T) for start in range(0, len(these), BLOCK))


def _centred(photos: Sequence[Facts]) -> np.ndarray:
    rows = np.array([facts.thumbnail for facts in photos], np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1)


def repeats(these: Sequence[Facts], those: Sequence[Facts]) -> dict[Facts, Facts]:
    """Each of `these` that is also among `those`: the same file, or resized or compressed and with the same mask."""
    files = {facts.digest: facts for facts in those}
    found = {facts: files[facts.digest] for facts in these if facts.digest in files}
    for start, block in _correlations(these, those):
        for facts, row in zip(these[start:], block, strict=False):
            for other in (those[place] for place in np.argsort(-row)[:NEIGHBOURS]):
                if _look_the_same(facts, other):
                    found.setdefault(facts, other)
    return found


def _look_the_same(first: Facts, second: Facts) -> bool:
    close = np.abs(first.thumbnail.astype(int) - second.thumbnail).max() <= SAME_LEVELS
    return bool(close and first.has_object and iou(first.mask_thumbnail, second.mask_thumbnail) >= SAME_MASK_IOU)


def clip_name(name: str) -> str:
    """`barn/cam2_0013` is from the clip `barn/cam2_`. A camera's own count, as in IMG_0013, tells of no clip."""
    *folders, stem = _ROBOFLOW_ENDING.sub("", name).split("/")
    folder = "/".join(part for part in folders if part.lower() not in EMPTY_FOLDERS and not split_named([part]))
    series = re.sub(r"\d+(?=\D*$)", "", stem)
    if _COUNTER.fullmatch(series):
        return f"{folder}/" if folder and not series else f"{folder}/{stem}"
    return f"{folder}/{series}"


def in_order(photos: Sequence[Facts]) -> list[Facts]:
    """frame9 comes before frame10."""
    return sorted(photos, key=lambda facts: re.sub(r"\d+", lambda number: number[0].zfill(20), facts.photo.name))


def _clip_names(photos: Sequence[Facts]) -> list[str]:
    """But moth_1, moth_2... are a kind of photo, and no clip, if each is hardly more like the next than like others."""
    shared = len(posixpath.commonpath([posixpath.dirname(facts.photo.name) for facts in photos]))
    names = {facts: clip_name(facts.photo.name[shared:].lstrip("/")) for facts in photos}
    series = defaultdict(list)
    for facts, name in names.items():
        series[name].append(facts)
    for name, members in series.items():
        if 3 < len(members) < len(photos) and not _TELLS_OF_A_CLIP.search(name):
            others = [facts for facts in photos if names[facts] != name]
            own = _centred(in_order(members)[:BLOCK])
            near = np.median((own[1:] * own[:-1]).sum(axis=1))
            far = np.median(own @ _centred(others[:: len(others) // BLOCK + 1]).T)
            if near - far < NEXT_FRAME * (1 - far):
                names |= {facts: facts.photo.name for facts in members}
    return list(names.values())


def clips(photos: Sequence[Facts], *, by_look: bool) -> list[list[Facts]]:
    """Photos are of one clip if their names say so or, with `by_look`, if they show the same scene."""
    labels = np.arange(len(photos))

    def join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        graph = coo_array((np.ones(len(first), bool), (labels[first], labels[second])), shape=(len(photos),) * 2)
        return connected_components(graph, directed=False)[1][labels]

    for keys in (_clip_names(photos), [facts.digest.hex() for facts in photos]):
        _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
        labels = join(np.arange(len(photos)), firsts[which])
    for start, block in _correlations(photos, photos) if by_look else ():
        rows, columns = np.nonzero(block > SAME_SCENE)
        labels = join(start + rows, columns)
    groups = defaultdict(list)
    for facts, label in zip(photos, labels, strict=True):
        groups[label].append(facts)
    return list(groups.values())
