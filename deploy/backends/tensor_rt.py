"""The `tensorrt` backend, and how it comes by an engine that is known to be right."""

import hashlib
import logging
from pathlib import Path

import numpy as np

from deploy.backends.base import Backend, model_inputs, prompt_input
from deploy.backends.onnx_runtime import open_cpu
from deploy.cache import cache_path, store
from deploy.engines.builder import NAME_PREFIX, load_tensorrt
from deploy.engines.cuda import Device
from deploy.engines.resize import Resizer
from deploy.engines.runner import Engine
from deploy.errors import BackendError, CamosegError, ForeignEngineError
from deploy.metadata import INPUT_NAME
from deploy.model_file import ModelFile

log = logging.getLogger("camoseg")


class TensorRTBackend(Backend):
    name = "tensorrt"
    lanes = 3  # a frame each for upload, compute and download

    def __init__(self, plan: bytes, model: ModelFile, device: Device, label: str) -> None:
        self.info, self.precision = model.info, model.info.precision
        self.engine = engine = Engine(plan, device, label, self.lanes)
        inputs = model.info.input_shapes
        if (
            set(engine.shapes) != {*inputs, *model.info.outputs}
            or not inputs.items() <= engine.shapes.items()
            or (engine.name.startswith(NAME_PREFIX) and engine.name != NAME_PREFIX + model.digest)
        ):
            raise BackendError(f"{label}: was not built from {model.name} as it is now; run camoseg build again")
        self.resizer = Resizer(device)
        graph = ", CUDA graph" if engine.has_graph else ""
        self.description = f"tensorrt ({engine.tensorrt.version}, {self.precision}{graph}, {device.name})"

    def __call__(self, pixels: np.ndarray, prompt: int = 0) -> dict[str, np.ndarray]:
        with self.engine.lane() as lane:
            return lane.run(model_inputs(self.info, pixels, prompt))

    def infer(self, image: np.ndarray, prompt: int = 0) -> dict[str, np.ndarray]:
        with self.engine.lane() as lane:
            self.resizer(image, lane.stream, lane.buffers[INPUT_NAME])
            return lane.run(prompt_input(self.info, prompt))


def start_checked(plan: bytes, model: ModelFile, device: Device, label: str) -> TensorRTBackend:
    """Start an engine and compare it with onnxruntime: some TensorRT versions build transformers wrongly.

    A pass is remembered for this engine, model, GPU and TensorRT version.
    """
    backend = TensorRTBackend(plan, model, device, label)
    keys = hashlib.sha256(plan).hexdigest(), model.digest, device.name, load_tensorrt().version
    if not (passed := cache_path(".passed", *keys)).is_file():
        from deploy.parity import QUANTISED, ROUNDED, check_parity, sample_inputs  # loads FFmpeg

        reference, tolerance = open_cpu(model), QUANTISED if model.info.precision == "int8" else ROUNDED
        try:
            for inputs in sample_inputs(model.info):
                check_parity(backend(*inputs), reference(*inputs), tolerance, f"{label}: disagrees with {model.name}")
        except CamosegError as error:
            raise BackendError(str(error)) from error
        store(passed, b"")
    return backend


def open_engine_file(path: Path, model: ModelFile) -> TensorRTBackend:
    """A user's own engine. One that this machine cannot load is left as it is, and `model` is built in its place."""
    try:
        load_tensorrt()
        device = Device()
    except BackendError as error:
        raise BackendError(f"{path}: cannot run an engine here: {error}") from error
    try:
        return start_checked(path.read_bytes(), model, device, str(path))
    except ForeignEngineError as error:
        log.warning("%s; using an engine built here from %s", error, model.name)
    return open_tensorrt(model)


def open_tensorrt(model: ModelFile) -> TensorRTBackend:
    """The cached engine for this model, GPU and TensorRT version. Only an engine that passed the check is cached."""
    device = Device()
    tensorrt = load_tensorrt()
    cached = cache_path(".engine", model.digest, device.name, tensorrt.version)
    if cached.is_file():
        try:
            return start_checked(cached.read_bytes(), model, device, str(cached))
        except BackendError as error:
            log.warning("%s", error)
    log.warning("building a TensorRT engine for %s; this happens once and can take minutes", device.name)
    plan = tensorrt.build(model.read().SerializeToString(), model.name, digest=model.digest, device=device)
    backend = start_checked(plan, model, device, "the new engine")
    store(cached, plan)
    return backend
