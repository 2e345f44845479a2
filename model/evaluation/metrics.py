"""The papers' four metrics, by their protocol, from PySODMetrics."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import cv2
import numpy as np
import py_sod_metrics


@contextmanager
def quiet_metrics() -> Iterator[None]:
    """The library warns of empty quadrants, then handles them. Filters are global, so this goes around any threads."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        yield


def to_grey(probability: np.ndarray) -> np.ndarray:
    """A probability map as the 8-bit picture that the protocol starts from."""
    return cv2.convertScaleAbs(probability, alpha=255)


def paper_metrics(prediction: np.ndarray, mask: np.ndarray) -> dict[str, float]:
    """Score one uint8 prediction of its mask's size. The protocol stretches it to the full range first."""
    metrics = py_sod_metrics.Smeasure(), py_sod_metrics.Emeasure(), py_sod_metrics.WeightedFmeasure()
    stretched, truth = py_sod_metrics.utils.prepare_data(prediction, mask)
    results: dict[str, Any] = {}
    for metric in (*metrics, py_sod_metrics.MAE()):
        metric.step(stretched, truth, normalize=False)
        results |= metric.get_results()
    return {
        "s_measure": float(results["sm"]),
        "e_measure": float(results["em"]["curve"].mean()),
        "weighted_f": float(results["wfm"]),
        "mae": float(results["mae"]),
    }


def attribute_mse(shares: Mapping[str, float], labels: Sequence[float]) -> float:
    return float(np.square(np.subtract(list(shares.values()), labels)).mean())


def mean_of(rows: Sequence[Mapping[str, Any]], keys: Sequence[str] | None = None) -> dict[str, float]:
    """Of each of `keys`, over the rows that have it. By default, the first row's keys."""
    columns = {key: [row[key] for row in rows if key in row] for key in keys or (rows[0] if rows else ())}
    return {key: float(np.mean(column)) for key, column in columns.items() if column}
