"""The mean IoU of the masks that `camoseg run` wrote for a video, against a folder of one true mask per frame.

python scripts/video_iou.py MASKS TRUTH
"""

import sys
from pathlib import Path

import numpy as np

from model.data.dataset import images_in, read_mask

if __name__ == "__main__":
    scores = []
    for paths in zip(images_in(Path(sys.argv[1])), images_in(Path(sys.argv[2])), strict=True):
        found, truth = (read_mask(path) > 127 for path in paths)
        union = (found | truth).sum()
        scores.append((found & truth).sum() / union if union else 1.0)
    print(f"mean IoU {np.mean(scores):.3f} over {len(scores)} frames")
