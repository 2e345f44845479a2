"""Choosing the score from which an object is reported."""

from collections.abc import Sequence

import numpy as np

DEFAULT_THRESHOLD = 0.5


def choose_threshold(object_scores: Sequence[float], empty_scores: Sequence[float]) -> float:
    """The threshold with the least share of photos missed plus share of empty scenes flagged.

    Each score is a photo's best object's, or 0. Of equally good thresholds the middle one has the most margin.
    """
    if not object_scores or not empty_scores:
        return DEFAULT_THRESHOLD
    candidates = np.arange(5, 96) / 100
    missed = (np.array(object_scores) < candidates[:, None]).mean(axis=1)
    flagged = (np.array(empty_scores) >= candidates[:, None]).mean(axis=1)
    best = candidates[np.isclose(missed + flagged, (missed + flagged).min())]
    return float(best[len(best) // 2])
