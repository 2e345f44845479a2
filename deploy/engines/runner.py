"""Running any engine with static shapes: pinned buffers whose addresses are set once, and a CUDA graph per frame."""

import logging
import queue
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from deploy.engines.builder import load_tensorrt
from deploy.engines.cuda import Device, Stream
from deploy.errors import BackendError, ForeignEngineError

log = logging.getLogger("camoseg")


class Engine:
    """Each of its lanes carries one frame at a time, so one frame's copies overlap with another's compute."""

    def __init__(self, plan: bytes, device: Device, label: str, lanes: int = 1) -> None:
        self.device, self.label = device, label
        self.tensorrt = tensorrt = load_tensorrt()
        device.activate()
        self.runtime = tensorrt.api.Runtime(tensorrt.logger)
        self.engine = engine = self.runtime.deserialize_cuda_engine(plan)
        if engine is None:
            cause = tensorrt.failure(f"{label}: damaged, or built for another GPU or TensorRT version")
            raise ForeignEngineError(str(cause))
        self.name: str = engine.name
        names = [engine.get_tensor_name(index) for index in range(engine.num_io_tensors)]
        self.shapes = {name: tuple(engine.get_tensor_shape(name)) for name in names}
        self.dtypes = {name: np.dtype(tensorrt.api.nptype(engine.get_tensor_dtype(name))) for name in names}
        self.outputs = [name for name in names if engine.get_tensor_mode(name) == tensorrt.api.TensorIOMode.OUTPUT]
        if any(side < 0 for shape in self.shapes.values() for side in shape):
            raise BackendError(f"{label}: its shapes are not static")

        self._free: queue.SimpleQueue[Lane] = queue.SimpleQueue()
        self.has_graph = True
        for _ in range(lanes):
            lane = Lane(self)
            try:
                if self.has_graph:
                    lane.capture()
            except BackendError as error:
                log.warning("%s: running without a CUDA graph: %s", label, error)
                self.has_graph = False
            self._free.put(lane)

    @contextmanager
    def lane(self) -> Iterator["Lane"]:
        """A free lane, for this thread alone."""
        lane = self._free.get()
        try:
            self.device.activate()
            yield lane
        finally:
            self._free.put(lane)


class Lane:
    """A stream with an execution context and buffers of its own."""

    def __init__(self, engine: Engine) -> None:
        self._tensorrt, self._label, self._outputs = engine.tensorrt, engine.label, engine.outputs
        self._context = engine.engine.create_execution_context()
        if self._context is None:
            raise self._tensorrt.failure(f"{self._label}: TensorRT cannot start it")
        self.stream = Stream(engine.device)
        self.buffers = {name: self.stream.allocate(shape, engine.dtypes[name]) for name, shape in engine.shapes.items()}
        for name, buffer in self.buffers.items():
            self._context.set_tensor_address(name, buffer.device_address)
        self._replay: Callable[[], None] | None = None
        # TensorRT finishes setting up on its first run, which a graph must not record.
        self.run({name: np.zeros_like(buffer.host) for name, buffer in self.buffers.items()})

    def capture(self) -> None:
        self._replay = self.stream.capture(self._enqueue)

    def _enqueue(self) -> None:
        if not self._context.execute_async_v3(int(self.stream.handle)):
            raise self._tensorrt.failure(f"{self._label}: TensorRT cannot run it")
        for name in self._outputs:
            self.stream.download(self.buffers[name])

    def run(self, inputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """An input that is left out must have been put on the device through this lane's stream."""
        for name, array in inputs.items():
            self.stream.upload(self.buffers[name], array)
        (self._replay or self._enqueue)()
        self.stream.synchronise()
        return {name: self.buffers[name].host.copy() for name in self._outputs}
