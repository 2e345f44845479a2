"""Scoring a network in training, through the runtime's own pre- and postprocessing."""

from collections.abc import Sequence

import numpy as np
import torch

from deploy.preprocess import preprocess
from deploy.result import make_result
from model.data.dataset import Photo
from model.evaluation.metrics import attribute_mse, mean_of, paper_metrics, to_grey
from model.evaluation.threshold import choose_threshold
from model.inference import InferenceNetwork


@torch.no_grad()
def validate(
    network: InferenceNetwork, photos: Sequence[Photo], size: int, prompts: Sequence[str] = ()
) -> dict[str, float]:
    """The best `threshold` for these photos and empty scenes, and the scores that they have labels for.

    `prompts` names the rows of the network's prompts; each photo gets its own.
    """
    device = next(network.parameters()).device
    rows, attribute_errors = [], []
    best_scores: dict[bool, list[float]] = {True: [], False: []}
    for photo in photos:
        image, mask = photo.read()
        prompt = torch.tensor([prompts.index(photo.prompt)], device=device) if prompts else None
        tensors = network(torch.from_numpy(preprocess(image, size))[None].to(device), prompt)
        outputs = {name: tensor.cpu().numpy() for name, tensor in zip(network.outputs, tensors, strict=True)}
        result = make_result(outputs, image.shape, threshold=0)
        best_scores[bool(mask.any())].append(result.objects[0].score if result.objects else 0.0)
        if mask.any():
            rows.append(paper_metrics(to_grey(result.probability), mask))
        if photo.attributes and result.attributes:
            attribute_errors.append(attribute_mse(result.attributes, photo.attributes))
    threshold = choose_threshold(best_scores[True], best_scores[False])
    averaged = {
        "detection_rate": np.array(best_scores[True]) >= threshold,
        "false_alarm_rate": np.array(best_scores[False]) >= threshold,
        "attribute_mse": np.array(attribute_errors),
    }
    means = {name: float(values.mean()) for name, values in averaged.items() if len(values)}
    return (mean_of(rows) if rows else {}) | means | {"threshold": threshold}
