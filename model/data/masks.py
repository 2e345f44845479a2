"""Telling which pixels of a mask file are the object, however a tool saved it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from deploy.errors import CamosegError
from deploy.images import open_header, read_image
from model.data.orientation import UPRIGHT, orientation_of, turn_upright

MOST_LABELS = 8  # more values than this are taken for soft edges or the noise of compression
LEAST_WHITE = 64  # below this, values are class numbers and not shades
COLOUR = 1 << 24  # marks a code as 0xRRGGBB


class AmbiguousMaskError(CamosegError):
    """One answer, the foreground, serves every such mask of a data set."""


@dataclass(frozen=True)
class MaskFile:
    path: Path
    foreground: tuple[str, ...] = ()

    def read(self, size_hw: tuple[int, ...]) -> np.ndarray:
        return read_mask(self.path, self.foreground)


def read_mask(path: Path, foreground: Sequence[str] = ()) -> np.ndarray:
    """uint8, with the object at 255 and the rest at 0.

    `foreground` names the object's values: grey levels, palette indices or colours such as #800000. Without it, the
    mask must have one label on black. Soft edges are cut at half of that label's level.
    """
    wanted = [_parse(path, name) for name in foreground]
    pixels = read_image(path, cv2.IMREAD_UNCHANGED)
    header = open_header(path.read_bytes())
    orientation = orientation_of(header) if header and header.format != "TIFF" else UPRIGHT  # OpenCV turns a TIFF
    plain = _plain(pixels, cut_out=not wanted)
    indexed = header is not None and header.mode == "P" and _plain(pixels, cut_out=False).ndim == 3
    lossy = header is not None and header.format == "JPEG"
    indices = indexed and all(code < COLOUR for code in wanted)
    mask = _chosen(np.asarray(header) if indices else plain, wanted, lossy) if wanted else _only_label(plain, lossy)
    if mask is None:
        values = [_name(code) for code in _Values(np.asarray(header) if indexed else plain, lossy).labels()]
        raise AmbiguousMaskError(
            f"{path}: cannot tell which of the values {', '.join(values[:MOST_LABELS])} mark the object; "
            f"name them, as in --foreground '{values[-1]}'"
        )
    return turn_upright(mask.view(np.uint8) * np.uint8(255), orientation)


def _parse(path: Path, name: str) -> int:
    if re.fullmatch(r"#[0-9a-fA-F]{6}", name):
        return COLOUR | int(name[1:], 16)
    if re.fullmatch(r"[0-9]{1,5}", name):
        return int(name)
    raise CamosegError(f"{path}: is a mask, so --foreground takes values such as 1 or '#800000', not {name!r}")


def _name(code: int) -> str:
    return f"#{code - COLOUR:06x}" if code >= COLOUR else str(code)


def _channels(codes: np.ndarray) -> np.ndarray:
    """N x 3; a grey level stands in all three."""
    return np.where(codes[:, None] >= COLOUR, codes[:, None] >> np.array([0, 8, 16]) & 255, codes[:, None])


def _plain(pixels: np.ndarray, cut_out: bool) -> np.ndarray:
    """One channel, or three if they differ, as 8 or 16 bits. With `cut_out`, an alpha channel that holds it."""
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels * 255 if pixels.max() <= 1 else pixels).round()
    if pixels.dtype not in (np.uint8, np.uint16):
        pixels = pixels.clip(0, 65535).astype(np.uint16)
    if pixels.ndim == 2:
        return pixels
    blue, green, red, *alpha = cv2.split(pixels)
    if alpha and cut_out and (np.ptp(alpha[0]) or not (alpha[0].any() or np.ptp(pixels[..., :3], axis=(0, 1)).any())):
        return alpha[0]
    if np.array_equal(blue, green) and np.array_equal(blue, red):
        return blue
    return cv2.convertScaleAbs(cv2.merge([blue, green, red]), alpha=1 / 257 if pixels.max() > 255 else 1)


def _tally(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct values, and their counts. Sorting runs is far quicker than sorting pixels."""
    starts = np.flatnonzero(np.concatenate([[True], codes[1:] != codes[:-1]]))[: len(codes)]
    values, which = np.unique(codes[starts], return_inverse=True)
    return values.astype(np.int64), np.bincount(which, np.diff(starts, append=len(codes)))


class _Values:
    """The values in a mask, and which of them fill regions rather than shade edges."""

    def __init__(self, plain: np.ndarray, lossy: bool) -> None:
        self.plain = plain
        self.codes = plain if plain.ndim == 2 else plain @ np.array([1, 1 << 8, 1 << 16], np.int32) | COLOUR
        self.values, self.counts = _tally(self.codes.ravel())
        self.levels = _channels(self.values).max(axis=1)
        self.top = int(self.levels.max())
        self.graded = self.top >= LEAST_WHITE and (lossy or len(self.values) > MOST_LABELS)
        self.tolerance = self.top // 8 * self.graded

    def labels(self) -> list[int]:
        """One value for each kind of region, the background included, from dark to bright."""
        if self.top < LEAST_WHITE or len(self.values) <= 2:
            solid = np.ones(len(self.values), bool)
        else:
            change = cv2.morphologyEx(self.plain, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
            flat = change == 0 if change.ndim == 2 else cv2.inRange(change, (0, 0, 0), (0, 0, 0)) > 0
            inside = np.zeros_like(self.counts)
            values, counts = _tally(self.codes[flat])
            inside[np.searchsorted(self.values, values)] = counts
            solid = 2 * inside >= self.counts
            if not self.graded or not (solid & (self.levels > self.tolerance)).any():  # a thin object has no inside
                solid[self.levels.argmax()] = True
        kept: list[int] = []
        for code in self.values[solid][np.argsort(-self.counts[solid])]:
            if not kept or _distances(np.array([code]), kept).min() > self.tolerance:
                kept.append(int(code))
        return sorted(kept, key=lambda code: _channels(np.array([code])).max())

    def pixels(self, chosen: np.ndarray) -> np.ndarray:
        """Those whose value is `chosen`, which has a flag for each of `values`."""
        table = np.zeros(self.values[-1] + 1, bool)
        table[self.values] = chosen
        return table[self.codes]


def _distances(codes: np.ndarray, others: Sequence[int]) -> np.ndarray:
    """From each of `codes` to the nearest of `others`."""
    return np.abs(_channels(codes)[:, None] - _channels(np.array(others))).max(axis=2).min(axis=1)


def _only_label(plain: np.ndarray, lossy: bool) -> np.ndarray | None:
    """The pixels of the one label that is not black; None if there are several."""
    if plain.ndim == 2 and np.count_nonzero(plain == max(plain.max(), 1)) == np.count_nonzero(plain):
        return plain > 0
    found = _Values(plain, lossy)
    levels = [level for level in _channels(np.array(found.labels())).max(axis=1) if level > found.tolerance]
    if len(levels) > 1 or found.levels.min() > found.top / 2:
        return None
    return found.pixels(found.levels > levels[0] * 128 / 255)  # the papers' protocol cuts above 128


def _chosen(plain: np.ndarray, wanted: list[int], lossy: bool) -> np.ndarray:
    """The pixels of the `wanted` values; where edges are soft, those that are nearer to one than to another label."""
    found = _Values(plain, lossy)
    distances = _distances(found.values, wanted)
    labels = np.array([0, *found.labels()] if found.graded else [], np.int64)
    others = labels[_distances(labels, wanted) > found.tolerance].tolist()
    return found.pixels(distances < _distances(found.values, others) if others else distances <= found.tolerance)
