"""Drawing a result onto its frame."""

import cv2
import numpy as np

from deploy.result import Result

COLOUR_BGR = (200, 0, 255)  # magenta: rare in nature
TINT = 0.25


def draw_overlay(image: np.ndarray, result: Result) -> np.ndarray:
    """A copy of the BGR `image` with each object tinted, outlined and labelled with its score."""
    canvas = image.copy()
    if not result.objects:
        return canvas
    mask = result.mask.view(np.uint8)
    x, y, width, height = cv2.boundingRect(mask)
    window = np.s_[y : y + height, x : x + width]
    tinted = cv2.transform(canvas[window], np.column_stack([(1 - TINT) * np.eye(3), TINT * np.array(COLOUR_BGR)]))
    cv2.copyTo(tinted, mask[window], canvas[window])

    line = max(1, round(max(image.shape[:2]) / 500))
    outlines, _ = cv2.findContours(mask[window], cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(x, y))
    cv2.drawContours(canvas, outlines, -1, COLOUR_BGR, line)
    for found in result.objects:
        text, font = f"{found.score:.2f}", cv2.FONT_HERSHEY_SIMPLEX
        (text_width, text_height), _ = cv2.getTextSize(text, font, 0.4 * line, line)
        label_width, label_height = text_width + 4 * line, text_height + 4 * line
        left, top = min(found.box[0], image.shape[1] - label_width), max(found.box[1] - label_height, 0)
        cv2.rectangle(canvas, (left, top), (left + label_width, top + label_height), COLOUR_BGR, cv2.FILLED)
        origin = (left + 2 * line, top + label_height - 2 * line)
        cv2.putText(canvas, text, origin, font, 0.4 * line, (255, 255, 255), line, cv2.LINE_AA)
    return canvas
