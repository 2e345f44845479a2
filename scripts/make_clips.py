"""Makes labelled clips from a data set's photos, for tuning what works across frames. In the checkout:

python -m scripts.make_clips PHOTOS CLIPS

Each pans over a photo with sensor noise and lossy compression. In every second one, the object also moves.
"""

import sys
from pathlib import Path

import av
import cv2
import numpy as np

from deploy.images import write_image
from model.data.dataset import labelled_photos

CLIPS, FRAMES, RATE, SIZE_WH = 24, 20, 15, (480, 360)


def write_clip(path: Path, image: np.ndarray, mask: np.ndarray, walks: bool, rng: np.random.Generator) -> None:
    image, mask = (cv2.resize(picture, SIZE_WH) for picture in (image, mask))
    pan, walk = rng.uniform(-4, 4, 2), rng.uniform(-7, 7, 2) * walks
    ground = image
    if walks:
        hole = cv2.resize(cv2.dilate(mask, np.ones((9, 9))), None, fx=0.25, fy=0.25)
        filled = cv2.resize(cv2.inpaint(cv2.resize(image, hole.shape[::-1]), hole, 3, cv2.INPAINT_TELEA), SIZE_WH)
        ground = np.where(cv2.resize(hole, SIZE_WH)[..., None] > 0, filled, image)

    def moved(picture: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return cv2.warpAffine(picture, np.column_stack([np.eye(2), shift]), SIZE_WH, borderMode=cv2.BORDER_REFLECT)

    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", RATE, {"crf": str(rng.integers(24, 34))})
        stream.codec_context.width, stream.codec_context.height = SIZE_WH
        for index in range(FRAMES):
            step = index - FRAMES / 2
            truth = moved(mask, (pan + walk) * step)
            frame = np.where(truth[..., None] > 127, moved(image, (pan + walk) * step), moved(ground, pan * step))
            noisy = np.clip(frame + rng.normal(0, 6, frame.shape), 0, 255).astype(np.uint8)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(noisy, "bgr24")))
            write_image(path.with_suffix("") / "GT" / f"{index:03d}.png", truth)
        container.mux(stream.encode())


if __name__ == "__main__":
    photos, folder = labelled_photos(Path(sys.argv[1])), Path(sys.argv[2])
    folder.mkdir(parents=True)
    for number, photo in enumerate(photos[:: max(len(photos) // CLIPS, 1)]):
        write_clip(folder / f"{number:02d}.mp4", *photo.read(), bool(number % 2), np.random.default_rng(number))
