"""Do two ways of running a model agree on a real picture? Exports and engines must pass this."""

from collections.abc import Mapping
from contextlib import closing
from itertools import islice

import numpy as np

from deploy.errors import CamosegError
from deploy.preprocess import preprocess
from deploy.shipped import SAMPLE
from deploy.sources.video import decode_video

# Every output lies in 0..1. The loose bound allows for FP16 and TF32 rounding; a broken graph misses it by far.
EXACT, ROUNDED = 0.002, 0.05


def sample_inputs(size: int) -> list[np.ndarray]:
    """Network inputs from each scene of the sample video."""
    with closing(decode_video(SAMPLE)) as frames:
        return [preprocess(image, size)[None] for _, image in islice(frames, 30, None, 55)]


def check_parity(
    actual: Mapping[str, np.ndarray], expected: Mapping[str, np.ndarray], tolerance: float, subject: str
) -> float:
    """The largest difference, leaving out the worst thousandth of a map's pixels. Past `tolerance` it is an error."""
    worst = 0.0
    for name, reference in expected.items():
        if name not in actual or actual[name].shape != reference.shape:
            raise CamosegError(f"{subject}: its {name} output is missing or has another shape")
        difference = float(np.quantile(np.abs(actual[name] - reference), 0.999))
        if not difference <= tolerance:  # NaN fails too
            raise CamosegError(f"{subject}: its {name} output is off by {difference:.3g} (limit {tolerance})")
        worst = max(worst, difference)
    return worst
