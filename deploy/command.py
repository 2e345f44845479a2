"""What every command shares: messages on standard error, and failures as one line and an exit status."""

import argparse
import logging
import os
import sys
from collections.abc import Callable, Sequence
from typing import Any

from deploy.errors import CamosegError, first_line

log = logging.getLogger("camoseg")
TRAIN_EXTRA = {"torch", "torchvision", "timm", "accelerate", "open_clip", "py_sod_metrics", "onnxscript", "pydantic"}


def positive_int(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text} is not 1 or more")
    return int(text)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    """The arguments of `Segmenter`; `model_options` reads them back."""
    group = parser.add_argument_group("model")
    group.add_argument("--model", metavar="M", help="default, fast, an .onnx or .engine file, or a run")
    group.add_argument(
        "--backend", metavar="B", default="auto", help="auto (the default), tensorrt, cuda, cpu, torch or torch-eager"
    )
    group.add_argument("--threshold", metavar="T", type=float, help="report objects from this score, 0 to 1")
    group.add_argument("--prompt", metavar="TEXT", help="one of the prompts that the model was exported with")
    group.add_argument("--onnx", metavar="M", help="the model that an engine was built from, if not beside it")
    group.add_argument(
        "--int8",
        action=argparse.BooleanOptionalAction,
        help="INT8 matrix products on the CPU (default: for the shipped models only)",
    )


def model_options(arguments: argparse.Namespace) -> dict[str, Any]:
    names = ("model", "backend", "threshold", "prompt", "onnx", "int8")
    return {name: value for name in names if (value := getattr(arguments, name)) is not None}


def execute(
    parser: argparse.ArgumentParser, action: Callable[[argparse.Namespace], int | None], argv: Sequence[str] | None
) -> int:
    """Parse `argv`, run `action`, and return the exit status. `action` imports what is slow, so --help is quick."""
    arguments = parser.parse_args(argv)
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # it would repeat, at length, what our messages say
    handler = logging.StreamHandler(sys.stderr)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        return action(arguments) or 0
    except CamosegError as error:
        log.error("error: %s", error)
    except OSError as error:
        log.error("error: %s%s", f"{error.filename}: " if error.filename else "", first_line(error))
    except ModuleNotFoundError as error:
        if error.name not in TRAIN_EXTRA:
            raise
        log.error("error: %s needs %s: in the checkout, run pip install '.[train]'", parser.prog, error.name)
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
        log.propagate = True
    return 1
