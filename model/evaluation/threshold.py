"""Choosing the score from which an object is reported."""

from collections.abc import Sequence

import numpy as np

DEFAULT_THRESHOLD = 0.5
SCORE_BLUR = 0.05


def choose_threshold(object_scores: Sequence[float], empty_scores: Sequence[float]) -> float:
    """The threshold with the least share of photos missed plus share of empty scenes flagged.

    Each score is a photo's best object's, or 0. Scores are blurred by about as much as they move between precisions,
    so that one photo of a small set cannot put the threshold right beside its own score.
    """
    if not object_scores or not empty_scores:
        return DEFAULT_THRESHOLD
    candidates = np.arange(5, 96) / 100

    def reported(scores: Sequence[float]) -> np.ndarray:
        return (1 / (1 + np.exp((candidates[:, None] - np.array(scores)) / SCORE_BLUR))).mean(axis=1)

    return float(candidates[np.argmax(reported(object_scores) - reported(empty_scores))])
