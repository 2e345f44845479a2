"""Score a model, or saved predictions, with the papers' four metrics and the false-alarm rate."""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from deploy.command import Parser, add_model_options, add_video_options, execute, model_options, model_paths
from deploy.errors import CamosegError
from deploy.files import InputGuard, write_atomically


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="camoseg eval", description=__doc__)
    parser.add_argument("--data", metavar="DIR", type=Path, help="photos in Imgs/ and masks in GT/; or videos, or one")
    parser.add_argument("--masks", metavar="DIR", type=Path, help="one video's masks (default: NAME/GT beside it)")
    parser.add_argument("--empty", metavar="DIR", type=Path, help="photos that hold no object")
    parser.add_argument("--predictions", metavar="DIR", type=Path, help="score these grey pictures, not a model")
    parser.add_argument("--json", metavar="FILE", type=Path, help="write the scores here too")
    parser.add_argument("--classes", choices=("true", "wrong"), help="prompt with each photo's class, or another")
    add_model_options(parser)
    add_video_options(parser)
    return execute(parser, _evaluate, argv)


def _evaluate(arguments: argparse.Namespace) -> None:
    from model.evaluation.video import labelled_clips

    clips = labelled_clips(arguments.data, arguments.masks) if arguments.data else []
    scores = _score_clips(arguments, clips) if clips else _score_photos(arguments)
    for name, value in scores.items():
        if isinstance(value, dict):
            for clip, own in value.items():
                print(f"  {clip}: iou {own['iou']:.4f}, flicker {own['flicker']:.4f}")
        else:
            print(f"{name:18}{value:8}" if isinstance(value, int) else f"{name:18}{value:8.4f}")
    if arguments.json:
        write_atomically(arguments.json, (json.dumps(scores, indent=2) + "\n").encode())


def _check_output(arguments: argparse.Namespace, inputs: list[Path]) -> None:
    if arguments.json:
        InputGuard([*inputs, *model_paths(model_options(arguments))]).check(arguments.json)


def _score_clips(arguments: argparse.Namespace, clips: list[tuple[Path, list[Path]]]) -> dict[str, Any]:
    from deploy.segmenter import Segmenter
    from model.evaluation.video import evaluate_clips

    if given := [name for name in ("empty", "predictions", "classes") if vars(arguments)[name]]:
        raise CamosegError(f"--{given[0]} is for photos, and {arguments.data} is video")
    _check_output(arguments, [path for video, masks in clips for path in (video, *masks)])
    return evaluate_clips(Segmenter(**model_options(arguments)), clips, arguments.smooth)


def _score_photos(arguments: argparse.Namespace) -> dict[str, Any]:
    from deploy.segmenter import Segmenter
    from model.data.dataset import empty_scenes, labelled_photos
    from model.evaluation.evaluate import evaluate_model, evaluate_predictions

    if arguments.predictions and (given := [name for name in ("model", "prompt", "classes") if vars(arguments)[name]]):
        raise CamosegError(f"give --{given[0]} or --predictions, not both")
    photos = labelled_photos(arguments.data, classes=bool(arguments.classes)) if arguments.data else []
    photos += empty_scenes(arguments.empty) if arguments.empty else []
    if not photos:
        raise CamosegError("give --data, --empty or both")
    inputs = [path for photo in photos for path in (photo.image_path, photo.mask_path) if path]
    _check_output(arguments, inputs + ([arguments.data / "classes.csv"] if arguments.data else []))
    if arguments.predictions:
        return evaluate_predictions(arguments.predictions, photos)
    return evaluate_model(Segmenter(**model_options(arguments)), photos, arguments.classes)


if __name__ == "__main__":
    sys.exit(main())
