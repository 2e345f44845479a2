"""Score a model, or saved predictions, with the papers' four metrics and the false-alarm rate."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path

from deploy.command import add_model_options, execute, model_options
from deploy.errors import CamosegError
from deploy.files import InputGuard, write_atomically


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="camoseg eval", description=__doc__)
    parser.add_argument("--data", metavar="DIR", type=Path, help="photos in Imgs/, masks in GT/")
    parser.add_argument("--empty", metavar="DIR", type=Path, help="photos that hold no object")
    parser.add_argument("--predictions", metavar="DIR", type=Path, help="score these grey pictures, not a model")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the scores here too")
    parser.add_argument("--classes", choices=("true", "wrong"), help="prompt with each photo's class, or another")
    add_model_options(parser)
    return execute(parser, _evaluate, argv)


def _evaluate(arguments: argparse.Namespace) -> None:
    from deploy.segmenter import Segmenter
    from model.data.dataset import empty_scenes, labelled_photos
    from model.evaluation.evaluate import evaluate_model, evaluate_predictions

    if arguments.predictions and (given := [name for name in ("model", "prompt", "classes") if vars(arguments)[name]]):
        raise CamosegError(f"give --{given[0]} or --predictions, not both")
    photos = labelled_photos(arguments.data, classes=bool(arguments.classes)) if arguments.data else []
    photos += empty_scenes(arguments.empty) if arguments.empty else []
    if not photos:
        raise CamosegError("give --data, --empty or both")
    if arguments.json:
        inputs = [path for photo in photos for path in (photo.image_path, photo.mask_path) if path]
        inputs += [arguments.data / "classes.csv"] if arguments.data else []
        InputGuard([*inputs, Path(arguments.model or "")]).check(arguments.json)

    if arguments.predictions:
        scores = evaluate_predictions(arguments.predictions, photos)
    else:
        scores = evaluate_model(Segmenter(**model_options(arguments)), photos, arguments.classes)
    for name, value in scores.items():
        print(f"{name:18}{value:8}" if isinstance(value, int) else f"{name:18}{value:8.4f}")
    if arguments.json:
        write_atomically(arguments.json, (json.dumps(scores, indent=2) + "\n").encode())


if __name__ == "__main__":
    sys.exit(main())
