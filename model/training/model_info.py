"""What a run's model says about itself. It offers only the outputs that had labels to learn from."""

import math
from collections.abc import Sequence

import numpy as np

from deploy.metadata import MIN_AREA, ModelInfo
from model.data.samples import Samples
from model.data.survey import Facts
from model.evaluation.threshold import DEFAULT_THRESHOLD
from model.networks import Network
from model.training.recipe import Recipe

LEAST_THICKNESS = 6  # of a typical object, in the network's pixels: more than one cell of its output
LEAST_AREA = 4  # in those pixels


def choose_size(recipe: Recipe, photos: Sequence[Facts], patch: int) -> int:
    """The last stage's, or up to `largest_size` where the objects would be too thin at that."""
    size = recipe.stages[-1].size
    thickness = float(np.median([facts.thickness for facts in photos if facts.has_object]))
    return max(size, min(math.ceil(LEAST_THICKNESS / thickness / patch), (recipe.largest_size or 0) // patch) * patch)


def describe_run(
    recipe: Recipe, network: Network, samples: Samples, photos: Sequence[Facts], start: ModelInfo | None
) -> ModelInfo:
    has_map = [photo.fixation_path is not None for photo in samples.photos]
    fixation_sources = {
        "fixation maps": any(has_map),
        "blurred masks": not all(has_map) and recipe.fixation_stand_in == "blurred-mask",
    }
    fixation_labels = " and ".join(name for name, used in fixation_sources.items() if used)
    areas = [facts.largest_area for facts in photos if facts.has_object]
    labelled = {
        # A window's presence is not a frame's.
        "presence": not samples.view and (len(areas) < len(photos) or recipe.presence_stand_in == "crops"),
        "attributes": any(photo.attributes for photo in samples.photos),
        "fixation": bool(fixation_labels),
    }
    heads = [head for head in network.extras if labelled[head] and getattr(recipe.losses, head)]
    size = samples.view or samples.sizes[-1]
    data = f"{len(areas)} labelled photos and {len(photos) - len(areas)} empty scenes"
    source = f"model that it started from: {start.terms}" if start else "pretrained backbone."
    return ModelInfo(
        recipe.architecture,
        size,
        ("probability", *heads),
        DEFAULT_THRESHOLD,
        training_data=f"{data}, after {start.training_data}" if start else data,
        terms=f"Those of the training data and of the {source}",
        fixation_labels=fixation_labels if "fixation" in heads else None,
        min_area=min(max(float(np.percentile(areas, 10)) / 3, LEAST_AREA / size**2), MIN_AREA),
    )
