"""Build a plain, strongly typed TensorRT engine from an ONNX file. Its precision is the file's."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from deploy.command import execute, log
from deploy.errors import CamosegError, NoGpuError
from deploy.files import InputGuard, write_atomically


def build_engine(model: str | Path, output: Path) -> bool:
    """Write the engine, and return whether there was a GPU to compare it with onnxruntime on."""
    from deploy.backends.tensor_rt import start_checked
    from deploy.engines.builder import load_tensorrt
    from deploy.engines.cuda import Device
    from deploy.model_file import ENGINE_SUFFIXES, is_engine, open_model

    source = open_model(model, "fp16")
    InputGuard([source.path]).check(output)
    if not is_engine(output):
        raise CamosegError(f"{output}: the output must end in one of {', '.join(ENGINE_SUFFIXES)}")
    tensorrt = load_tensorrt()
    plan = tensorrt.build(source)
    try:
        device = Device()
    except NoGpuError:  # TensorRT for RTX builds without one
        device = None
    if device:
        start_checked(plan, source, device, f"{output}: not written")
    write_atomically(output, plan)
    checked = (
        "it matches onnxruntime" if device else "not checked, as there is no GPU here; it is checked when it loads"
    )
    log.info("wrote %s (%s, %s); %s", output, source.info.precision, tensorrt.version, checked)
    return device is not None


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="camoseg build", description=__doc__)
    parser.add_argument("model", metavar="X.onnx", help="an exported model; or default or fast, built in FP16")
    parser.add_argument("--output", metavar="X.engine", type=Path, required=True)
    return execute(parser, _build, argv)


def _build(arguments: argparse.Namespace) -> None:
    build_engine(**vars(arguments))


if __name__ == "__main__":
    sys.exit(main())
