"""The `tensorrt` backend: an engine, pinned buffers whose addresses are set once, and one CUDA graph per frame."""

import logging
import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np

from deploy.backends.base import model_inputs
from deploy.backends.onnx_runtime import open_cpu
from deploy.cache import cache_path, store
from deploy.engines.builder import load_tensorrt
from deploy.engines.cuda import Device, Stream
from deploy.errors import BackendError, CamosegError
from deploy.model_file import ModelFile

log = logging.getLogger("camoseg")


class TensorRTBackend:
    name = "tensorrt"

    def __init__(self, plan: bytes, model: ModelFile, device: Device, label: str) -> None:
        self.info, self.device, self.label = model.info, device, label
        self.tensorrt = tensorrt = load_tensorrt()
        device.activate()
        self.runtime = tensorrt.api.Runtime(tensorrt.logger)
        self.engine = self.runtime.deserialize_cuda_engine(plan)
        if self.engine is None:
            raise tensorrt.failure(f"{label}: damaged, or built for another GPU or TensorRT version")
        self.context = self.engine.create_execution_context()
        if self.context is None:
            raise tensorrt.failure(f"{label}: TensorRT cannot start it")

        self.stream, self.lock = Stream(device), threading.Lock()
        names = [self.engine.get_tensor_name(index) for index in range(self.engine.num_io_tensors)]
        shapes = {name: tuple(self.engine.get_tensor_shape(name)) for name in names}
        inputs = model.info.input_shapes
        if set(names) != {*inputs, *model.info.outputs} or not inputs.items() <= shapes.items():
            raise BackendError(f"{label}: was not built from {model.name}")
        self.buffers = {
            name: self.stream.allocate(shape, np.dtype(tensorrt.api.nptype(self.engine.get_tensor_dtype(name))))
            for name, shape in shapes.items()
        }
        for name, buffer in self.buffers.items():
            self.context.set_tensor_address(name, buffer.device_address)
            buffer.host.fill(0)  # the first run reads the inputs, and a prompt is an index

        self._enqueue()  # TensorRT finishes setting up on its first run, which a graph must not record
        self.stream.synchronise()
        self._replay: Callable[[], None] | None = None
        try:
            self._replay = self.stream.capture(self._enqueue)
        except BackendError as error:
            log.warning("%s: running without a CUDA graph: %s", label, error)
        graph = ", CUDA graph" if self._replay else ""
        self.description = f"tensorrt ({tensorrt.version}, {model.info.precision}{graph}, {device.name})"

    def _enqueue(self) -> None:
        for name in self.info.input_shapes:
            self.stream.upload(self.buffers[name])
        if not self.context.execute_async_v3(int(self.stream.handle)):
            raise self.tensorrt.failure(f"{self.label}: TensorRT cannot run it")
        for name in self.info.outputs:
            self.stream.download(self.buffers[name])

    def __call__(self, pixels: np.ndarray, prompt: int = 0) -> dict[str, np.ndarray]:
        with self.lock:
            self.device.activate()
            for name, array in model_inputs(self.info, pixels, prompt).items():
                self.buffers[name].host[...] = array
            (self._replay or self._enqueue)()
            self.stream.synchronise()
            return {name: self.buffers[name].host.copy() for name in self.info.outputs}


def start_checked(plan: bytes, model: ModelFile, device: Device, label: str) -> TensorRTBackend:
    """Start an engine and compare it with onnxruntime: some TensorRT versions build transformers wrongly."""
    from deploy.parity import ROUNDED, check_parity, sample_inputs

    backend, reference = TensorRTBackend(plan, model, device, label), open_cpu(model)
    try:
        for inputs in sample_inputs(model.info):
            check_parity(backend(*inputs), reference(*inputs), ROUNDED, f"{label}: disagrees with onnxruntime")
    except CamosegError as error:
        raise BackendError(str(error)) from error
    return backend


def open_engine_file(path: Path, model: ModelFile) -> TensorRTBackend:
    """A user's own engine. It has no metadata, so only the comparison shows that it belongs to `model`."""
    try:
        load_tensorrt()
        device = Device()
    except BackendError as error:
        raise BackendError(f"{path}: cannot run an engine here: {error}") from error
    return start_checked(path.read_bytes(), model, device, str(path))


def open_tensorrt(model: ModelFile) -> TensorRTBackend:
    """The cached engine for this model, GPU and TensorRT version. Only an engine that passed the check is cached."""
    device = Device()
    tensorrt = load_tensorrt()
    cached = cache_path(".engine", model.digest, device.name, tensorrt.version)
    if cached.is_file():
        try:
            return TensorRTBackend(cached.read_bytes(), model, device, str(cached))
        except BackendError as error:
            log.warning("%s", error)
    log.warning("building a TensorRT engine for %s; this happens once and can take minutes", device.name)
    plan = tensorrt.build(model)
    backend = start_checked(plan, model, device, f"the engine for {model.name}")
    store(cached, plan)
    return backend
