"""The TensorRT backend on a stand-in driver and runtime. This proves our own logic only; see test_gpu.py."""

import ctypes
import gc
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from camoseg import CamosegError, Segmenter
from deploy.backends import tensor_rt
from deploy.engines import cuda
from deploy.errors import BackendError
from tests.helpers import scene, write_brightness_model, write_prompted_model

driver = pytest.importorskip("cuda.bindings.driver")


class FakeGpu:
    """Work on the stream happens only when it is synchronised, and work that is captured only when it is replayed."""

    def __init__(self):
        self.name, self.version, self.plan, self.can_capture = b"GPU A", "10.3", b"right", True
        self.prompted = False
        self.builds, self.launches, self.enqueues = 0, 0, 0
        self.memory, self.addresses, self.queue, self.captured = {}, {}, [], None
        self.logger, self.api = None, SimpleNamespace(Runtime=lambda logger: self, nptype=lambda dtype: dtype)

    def __getattr__(self, name):
        if name.startswith("CU"):
            return getattr(driver, name)
        assert hasattr(driver, name)
        return lambda *arguments: (driver.CUresult.CUDA_SUCCESS, self.drive(name, *arguments))

    def drive(self, name, *arguments):
        match name, arguments:
            case "cuDeviceGetName", _:
                return self.name + b"\0junk"
            case (("cuMemAlloc" | "cuMemHostAlloc"), (size, *_)):
                block = np.zeros(size, np.uint8)
                self.memory[block.ctypes.data] = block
                return block.ctypes.data
            case (("cuMemFree" | "cuMemFreeHost"), (address,)):
                del self.memory[address]
            case (("cuMemcpyHtoDAsync" | "cuMemcpyDtoHAsync"), (target, source, size, _)):
                self.submit(lambda: ctypes.memmove(target, source, size))
            case "cuStreamBeginCapture", _:
                self.captured = []
            case (("cuStreamEndCapture"), _):
                graph, self.captured = self.captured, None
                return graph
            case "cuGraphInstantiate", (graph, _):
                return graph
            case "cuGraphLaunch", (graph, _):
                self.launches += 1
                self.queue += graph
            case "cuStreamSynchronize", _:
                while self.queue:
                    self.queue.pop(0)()
        return 1

    def submit(self, work):
        (self.queue if self.captured is None else self.captured).append(work)

    def build(self, model):
        self.builds += 1
        return self.plan

    def failure(self, what):
        return BackendError(what)

    def deserialize_cuda_engine(self, plan):
        def compute():
            grey = self.memory[self.addresses["pixels"]].reshape(-1, 3).mean(axis=1) / 255
            if self.prompted:
                grey = np.abs(self.memory[self.addresses["prompt"]].view(np.int32) - grey)
            self.memory[self.addresses["probability"]].view(np.float32)[:] = grey if plan == b"right" else 1 - grey

        def execute(stream):
            self.enqueues += 1
            self.submit(compute)
            return self.can_capture or self.captured is None

        shapes = {"pixels": (1, 64, 64, 3), "probability": (1, 64, 64)} | ({"prompt": (1,)} if self.prompted else {})
        context = SimpleNamespace(set_tensor_address=self.addresses.__setitem__, execute_async_v3=execute)
        engine = SimpleNamespace(
            num_io_tensors=len(shapes),
            get_tensor_name=list(shapes).__getitem__,
            get_tensor_shape=shapes.get,
            get_tensor_dtype={"pixels": np.uint8, "probability": np.float32, "prompt": np.int32}.get,
            create_execution_context=lambda: context,
        )
        return engine if plan in (b"right", b"wrong") else None


@pytest.fixture
def gpu(monkeypatch, tmp_path):
    fake = FakeGpu()
    monkeypatch.setattr(cuda, "load_driver", lambda: fake)
    monkeypatch.setattr(tensor_rt, "load_tensorrt", lambda: fake)
    monkeypatch.setattr("deploy.backends.has_tensorrt", lambda: True)
    monkeypatch.setattr("deploy.backends.has_cuda_provider", lambda: False)
    monkeypatch.setenv("CAMOSEG_CACHE", str(tmp_path / "cache"))
    return fake


def test_frames_replay_one_graph_and_results_stay_the_callers(gpu, bright_model):
    segmenter = Segmenter(bright_model)
    assert "CUDA graph, GPU A" in segmenter.description
    launches, blocks = gpu.launches, set(gpu.memory)
    first = segmenter.infer(scene())
    assert segmenter(scene((0, 0, 20, 20))).objects[0].box == (0, 0, 20, 20)
    assert first["probability"][0, 32, 24] == 1
    assert (gpu.launches - launches, gpu.enqueues, set(gpu.memory)) == (2, 2, blocks)
    del segmenter
    gc.collect()
    assert gpu.memory == {}


def test_one_engine_and_one_graph_serve_every_prompt(gpu):
    gpu.prompted, model = True, write_prompted_model(Path("m.onnx"))
    owl, moth = (Segmenter(model, "tensorrt", prompt=prompt)(scene()).mask for prompt in ("owl", "moth"))
    assert (owl.sum(), moth.sum(), gpu.builds) == (32 * 32, 128 * 64 - 32 * 32, 1)


def test_an_engine_that_cannot_be_captured_still_runs(gpu, bright_model):
    gpu.can_capture = False
    segmenter = Segmenter(bright_model, "tensorrt")
    assert "CUDA graph" not in segmenter.description
    assert segmenter(scene()).objects[0].box == (32, 16, 64, 48)


def test_engines_are_cached_by_model_gpu_and_version(gpu, bright_model):
    def builds(model=bright_model):
        Segmenter(model, "tensorrt")
        return gpu.builds

    assert (builds(), builds()) == (1, 1)
    next(Path("cache").iterdir()).write_bytes(b"damaged")
    assert (builds(), builds()) == (2, 2)
    gpu.name = b"GPU B"
    assert builds() == 3
    gpu.version = "11.0"
    assert builds() == 4
    assert builds(write_brightness_model(Path("other.onnx"), threshold=0.6)) == 5


def test_a_wrong_engine_is_never_used_or_cached(gpu, bright_model, caplog):
    gpu.plan = b"wrong"
    with pytest.raises(CamosegError, match="disagrees with onnxruntime"):
        Segmenter(bright_model, "tensorrt")
    assert Segmenter(bright_model).backend == "cpu"
    assert "not using tensorrt" in caplog.text
    assert not list(Path().rglob("*.engine"))


def test_a_users_engine_runs_with_its_onnx_file_and_is_checked(gpu, bright_model):
    Path("m.engine").write_bytes(b"right")
    assert Segmenter("m.engine", onnx=bright_model)(scene()).objects[0].box == (32, 16, 64, 48)
    with pytest.raises(CamosegError, match="was not built from fast"):
        Segmenter("m.engine", onnx="fast")
    write_brightness_model(Path("m.onnx"))
    assert Segmenter("m.engine").backend == "tensorrt"
    for plan, cause in ((b"wrong", "disagrees"), (b"foreign", "another GPU")):
        Path("m.engine").write_bytes(plan)
        with pytest.raises(CamosegError, match=cause):
            Segmenter("m.engine")
