"""What a run's model says about itself. It offers only the outputs that had labels to learn from."""

from deploy.metadata import ModelInfo
from model.data.samples import Samples
from model.evaluation.threshold import DEFAULT_THRESHOLD
from model.networks import Network
from model.training.recipe import Recipe


def describe_run(recipe: Recipe, network: Network, samples: Samples) -> ModelInfo:
    has_map = [photo.fixation_path is not None for photo in samples.photos]
    fixation_sources = {
        "fixation maps": any(has_map),
        "blurred masks": not all(has_map) and recipe.fixation_stand_in == "blurred-mask",
    }
    fixation_labels = " and ".join(name for name, used in fixation_sources.items() if used)
    labelled = {
        "presence": True,
        "attributes": any(photo.attributes for photo in samples.photos),
        "fixation": bool(fixation_labels),
    }
    heads = [head for head in network.extras if labelled[head] and getattr(recipe.losses, head)]
    return ModelInfo(
        recipe.architecture,
        samples.sizes[-1],
        ("probability", *heads),
        DEFAULT_THRESHOLD,
        training_data=f"{len(samples.photos)} labelled photos and {len(samples.empty)} empty scenes",
        terms="Those of the training data and of the pretrained backbone.",
        fixation_labels=fixation_labels if "fixation" in heads else None,
    )
