"""Find camouflaged objects in images, folders, videos or a camera."""

import argparse
import sys
from collections.abc import Sequence

from deploy.command import add_model_options, execute, model_options, positive_int
from deploy.shipped import SAMPLE


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="camoseg run",
        description=__doc__,
        epilog="With no output named, a camera gets the live view, and files get every output in camoseg-output/run-N.",
    )
    parser.add_argument("sources", metavar="SOURCE", nargs="*", help="an image, a video, or a folder of them")
    parser.add_argument("--camera", metavar="N", type=int, help="a camera's number, usually 0")
    parser.add_argument("--sample", action="store_true", help="the short video that comes with camoseg")
    parser.add_argument("--max-frames", metavar="N", type=positive_int, help="stop after this many frames")
    outputs = parser.add_argument_group("outputs")
    outputs.add_argument("--output", metavar="PATH", help="the overlay: an image or .mp4 file, or a folder")
    outputs.add_argument("--masks", metavar="DIR", help="one PNG per frame")
    outputs.add_argument("--json", metavar="FILE", help="one line per frame; - for standard output")
    outputs.add_argument("--view", action="store_true", help="show the live view in a browser")
    outputs.add_argument("--port", type=int, default=0, help="the live view's port (default: any free one)")
    add_model_options(parser)
    return execute(parser, _run, argv)


def _run(arguments: argparse.Namespace) -> int:
    from deploy.pipeline import run

    summary = run(
        arguments.sources + [SAMPLE] * arguments.sample,
        camera=arguments.camera,
        output=arguments.output,
        masks=arguments.masks,
        json=arguments.json,
        view=arguments.view,
        port=arguments.port,
        max_frames=arguments.max_frames,
        **model_options(arguments),
    )
    if summary.failures:
        return 1
    return 130 if summary.interrupted and arguments.camera is None else 0  # Ctrl-C is how a camera run ends


if __name__ == "__main__":
    sys.exit(main())
