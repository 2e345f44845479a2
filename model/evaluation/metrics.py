"""The papers' four metrics, by their protocol, from PySODMetrics."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
import py_sod_metrics


def to_grey(probability: np.ndarray) -> np.ndarray:
    """A probability map as the 8-bit picture that the protocol starts from."""
    return cv2.convertScaleAbs(probability, alpha=255)


def paper_metrics(prediction: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """Score one uint8 prediction. The protocol stretches each prediction to the full range first."""
    if prediction.shape != mask.shape:
        prediction = cv2.resize(prediction, mask.shape[::-1], interpolation=cv2.INTER_LINEAR)
    metrics = py_sod_metrics.Smeasure(), py_sod_metrics.Emeasure(), py_sod_metrics.WeightedFmeasure()
    results: dict[str, Any] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # the library warns of empty quadrants, then handles them
        for metric in (*metrics, py_sod_metrics.MAE()):
            metric.step(prediction, mask)
            results |= metric.get_results()
    return {
        "s_measure": float(results["sm"]),
        "e_measure": float(results["em"]["curve"].mean()),
        "weighted_f": float(results["wfm"]),
        "mae": float(results["mae"]),
    }


def attribute_mse(shares: Mapping[str, float], labels: Sequence[float]) -> float:
    return float(np.square(np.subtract(list(shares.values()), labels)).mean())


def mean_of(rows: list[dict[str, float]]) -> dict[str, float]:
    return {key: float(np.mean([row[key] for row in rows])) for key in rows[0]}
