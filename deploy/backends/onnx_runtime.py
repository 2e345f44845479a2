"""The `cpu` and `cuda` backends, on onnxruntime."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnxruntime

from deploy.backends.base import Backend, model_inputs
from deploy.cache import cache_path, store
from deploy.cores import count_cores
from deploy.errors import BackendError, CamosegError, first_line
from deploy.metadata import INPUT_NAME, ModelInfo
from deploy.model_file import ModelFile
from deploy.processes import output_of, start_module

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CPU_GRAPH_VERSION = "2"  # raise it when cpu_graph.py makes another graph


def open_session(graph: bytes | Path, provider: str = CPU, *, fuse_int8: bool = False) -> onnxruntime.InferenceSession:
    """Q/DQ pairs are computed as they are written: the fused 8-bit kernels overflow on x86 CPUs without VNNI."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # failures arrive as exceptions
    # Spinning threads hand work over quickly within a run; between runs they would starve decoding and encoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.add_session_config_entry("session.disable_quant_qdq", "0" if fuse_int8 else "1")
    options.enable_mem_pattern = provider != CPU  # there it holds the activations' memory twice, and saves no time
    if count_cores() != os.cpu_count():
        options.intra_op_num_threads = count_cores()  # left alone, it counts the host's cores
    if provider == CUDA and hasattr(onnxruntime, "preload_dlls"):  # finds pip's CUDA and cuDNN; since 1.21
        onnxruntime.preload_dlls()
    session = onnxruntime.InferenceSession(graph, options, providers=[provider], enable_fallback=False)
    session.disable_fallback()
    if session.get_providers()[0] != provider:
        raise BackendError("onnxruntime could not load CUDA or cuDNN")
    return session


class OnnxRuntimeBackend(Backend):
    def __init__(self, graph: bytes | Path, info: ModelInfo, precision: str, provider: str = CPU) -> None:
        self.session = open_session(graph, provider)
        inputs = {entry.name: tuple(entry.shape) for entry in self.session.get_inputs()}
        missing = set(info.outputs) - {entry.name for entry in self.session.get_outputs()}
        if missing or inputs != info.input_shapes:
            raise ValueError("its graph does not match its metadata")
        self.info, self.precision = info, precision
        self.name = "cuda" if provider == CUDA else "cpu"
        self.description = f"{self.name} (onnxruntime {onnxruntime.__version__}, {precision})"

    def __call__(self, pixels: np.ndarray, prompt: int = 0) -> dict[str, np.ndarray]:
        arrays = self.session.run(self.info.outputs, model_inputs(self.info, pixels, prompt))
        return dict(zip(self.info.outputs, arrays, strict=True))


def has_cuda_provider() -> bool:
    return CUDA in onnxruntime.get_available_providers()


def open_cuda(model: ModelFile) -> OnnxRuntimeBackend:
    if not has_cuda_provider():
        raise BackendError("this onnxruntime has no CUDA support; replace it with onnxruntime-gpu")
    try:
        backend = _open_as_written(model, CUDA)
        backend(np.zeros(model.info.input_shapes[INPUT_NAME], np.uint8))  # a missing cuDNN shows only now
    except Exception as error:  # onnxruntime's errors share no narrower base
        raise BackendError(first_line(error)) from error
    return backend


def open_cpu(model: ModelFile, int8: bool | None = False) -> OnnxRuntimeBackend:
    """With `int8` None, only a shipped model is quantised; any other runs as it is written."""
    if int8 and model.info.precision != "fp32":
        raise CamosegError(f"{model.name}: int8 needs a model exported in fp32")
    try:
        if int8 or (int8 is None and model.weights_path):
            return _open_int8(model)
        return _open_as_written(model, CPU)
    except CamosegError:
        raise
    except Exception as error:
        raise CamosegError(f"{model.name}: onnxruntime cannot load it: {first_line(error)}") from error


def _open_as_written(model: ModelFile, provider: str) -> OnnxRuntimeBackend:
    if model.weights_path:
        return _open_cached(model, model.info.precision, provider, lambda: model.read().SerializeToString())
    return OnnxRuntimeBackend(model.path, model.info, model.info.precision, provider)


def _open_int8(model: ModelFile) -> OnnxRuntimeBackend:
    # In this process, the 300 MB that the rewrite takes would never go back to the system.
    name = model.name if model.weights_path else str(model.path.resolve())
    command = "deploy.backends.cpu_graph", name, str(model.info.input_size)
    return _open_cached(model, "int8", CPU, lambda: output_of(start_module(*command)))


def _open_cached(model: ModelFile, precision: str, provider: str, make: Callable[[], bytes]) -> OnnxRuntimeBackend:
    """From a file, onnxruntime loads a graph several times as fast, and keeps no copy of it."""
    cached = cache_path(".onnx", model.digest, precision, onnxruntime.__version__, CPU_GRAPH_VERSION)
    with suppress(Exception):  # not there yet, or damaged: make it again
        return OnnxRuntimeBackend(cached, model.info, precision, provider)
    graph = make()
    return OnnxRuntimeBackend(cached if store(cached, graph) else graph, model.info, precision, provider)
