"""Fine-tune on your own photos, or train a model from a recipe. The same command resumes a run that was stopped."""

import argparse
import sys
from collections.abc import Sequence

from deploy.command import Parser, add_foreground_option, execute, positive_int


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="camoseg train", description=__doc__)
    recipes = "finetune, for your own photos; edge (the default), acumen, acumen-b16, lgsan, lgsan-b16; or a TOML file"
    parser.add_argument("--recipe", metavar="NAME", default="edge", help=recipes)
    parser.add_argument("--output", metavar="RUN", required=True, help="the run's folder")

    data = parser.add_argument_group("data")
    data.add_argument("--data", metavar="DIR", required=True, help="photos with masks, or COCO, YOLO or LabelMe labels")
    data.add_argument("--empty", metavar="DIR", help="photos that hold no object, to train on")
    data.add_argument("--val", metavar="DIR", help="held-out labelled photos; finetune sets some aside without it")
    data.add_argument("--empty-val", metavar="DIR", help="held-out photos that hold no object")
    add_foreground_option(data)
    data.add_argument("--skip-bad", action="store_true", help="go on without the photos that have a problem")

    changes = parser.add_argument_group("changes to the recipe")
    changes.add_argument("--model", metavar="M", help="start from default, a run or a checkpoint")
    changes.add_argument("--size", metavar="N", type=positive_int, help="the model's input side")
    changes.add_argument("--steps", metavar="N", type=positive_int, help="the schedule's length in steps")
    changes.add_argument("--epochs", metavar="N", type=positive_int, help="its length in passes over the photos")
    changes.add_argument("--max-steps", metavar="N", type=positive_int, help="stop early; the run can be resumed")
    changes.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], dest="changes", help="any setting")
    return execute(parser, _train, argv)


def _train(arguments: argparse.Namespace) -> None:
    from model.training.job import train

    train(**vars(arguments))


if __name__ == "__main__":
    sys.exit(main())
