"""Train a model from a recipe. The same command resumes a run that was stopped."""

import argparse
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from deploy.command import Parser, execute, log, positive_int


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser(prog="camoseg train", description=__doc__)
    recipes = "edge (the default), acumen, acumen-b16, lgsan, lgsan-b16, or a TOML file"
    parser.add_argument("--recipe", metavar="NAME", default="edge", help=recipes)
    parser.add_argument("--set", metavar="KEY=VALUE", action="append", default=[], help="change a recipe's setting")
    parser.add_argument("--data", metavar="DIR", type=Path, required=True, help="photos in Imgs/, masks in GT/")
    parser.add_argument("--output", metavar="RUN", type=Path, required=True, help="the run's folder")
    parser.add_argument("--empty", metavar="DIR", type=Path, help="photos that hold no object, to train on")
    parser.add_argument("--val", metavar="DIR", type=Path, help="held-out photos and masks, scored every epoch")
    parser.add_argument("--empty-val", metavar="DIR", type=Path, help="held-out empty photos, to choose the threshold")
    parser.add_argument("--epochs", metavar="N", type=positive_int, help="stretch or shrink the recipe's schedule")
    parser.add_argument("--max-steps", metavar="N", type=positive_int, help="stop early; the run can be resumed")
    return execute(parser, _train, argv)


def _train(arguments: argparse.Namespace) -> None:
    from model.training.recipe import load_recipe
    from model.training.trainer import train

    options = vars(arguments)
    checkpoint = train(load_recipe(options.pop("recipe"), options.pop("set")), **options)
    log.info("wrote %s; next: camoseg export %s --output model.onnx", checkpoint, shlex.quote(str(arguments.output)))


if __name__ == "__main__":
    sys.exit(main())
