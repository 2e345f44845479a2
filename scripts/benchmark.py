"""Times the shipped models on the CPU, from array to objects, in milliseconds and in yardsticks.

One yardstick is the median time of DINOv2-S on one 336 x 336 image in PyTorch FP32, taken in turns with the models
so that a machine's changing load affects both alike. Needs the train extra:

    python scripts/benchmark.py
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import cv2
import timm
import torch

from camoseg import Segmenter
from deploy.shipped import SAMPLE, SHIPPED_MODELS
from deploy.sources.video import decode_video

ROUNDS, CALLS = 5, 5
FRAME_SIZES_WH = ((640, 480), (1280, 720), (1920, 1080), (3840, 2160))


def median_seconds(jobs: dict[str, Callable[[], object]]) -> dict[str, float]:
    seconds: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(ROUNDS):
        for name, job in jobs.items():
            job()  # lets the previous job's threads fall asleep, and warms the caches
            for _ in range(CALLS):
                start = time.perf_counter()
                job()
                seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times) for name, times in seconds.items()}


if __name__ == "__main__":
    vit: Any = timm.create_model("vit_small_patch14_dinov2", img_size=336).eval()
    jobs: dict[str, Callable[[], object]] = {"yardstick": partial(vit.forward_features, torch.rand(1, 3, 336, 336))}
    _, lizard = list(decode_video(SAMPLE))[-1]
    for model in SHIPPED_MODELS:
        segmenter = Segmenter(model, "cpu")
        jobs |= {f"{model} {w}x{h}": partial(segmenter, cv2.resize(lizard, (w, h))) for w, h in FRAME_SIZES_WH}
    with torch.inference_mode():
        medians = median_seconds(jobs)
    for name, median in medians.items():
        print(f"{name:20}{1000 * median:7.1f} ms{median / medians['yardstick']:7.3f}")
