"""Everything that needs an NVIDIA GPU: pytest -m gpu."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from skimage.data import gravel

from camoseg import Segmenter
from deploy.backends.onnx_runtime import has_cuda_provider
from deploy.engines.cuda import Device, Stream
from export.to_engine import build_engine
from export.to_onnx import export_onnx
from scripts.make_sample import draw_frame
from tests.helpers import iou, load_json_lines, needs_tensorrt

pytestmark = pytest.mark.gpu
needs_provider = pytest.mark.skipif(not has_cuda_provider(), reason="onnxruntime-gpu is not installed")


def assert_matches_the_cpu(segmenter):
    reference, frames = Segmenter(backend="cpu", int8=False), [draw_frame(n, gravel())[0] for n in (40, 60, 80)]
    with ThreadPoolExecutor(3) as pool:
        for frame, result in zip(frames, pool.map(segmenter, frames), strict=True):
            assert iou(result.mask, reference(frame).mask) > 0.98


def test_a_graph_replays_its_copies_with_new_data():
    device = Device()
    stream = Stream(device)
    source, target = (stream.allocate((3, 1000), np.dtype(np.float32)) for _ in range(2))

    def enqueue():
        stream.upload(source)
        device.call("cuMemcpyDtoDAsync", target.device_address, source.device_address, 12_000, stream.handle)
        stream.download(target)

    replay = stream.capture(enqueue)
    for seed in range(3):
        source.host[...] = np.random.default_rng(seed).random((3, 1000))
        replay()
        stream.synchronise()
        np.testing.assert_array_equal(target.host, source.host)


@needs_tensorrt
def test_tensorrt_matches_the_cpu_when_built_and_when_cached():
    for _ in range(2):
        segmenter = Segmenter(backend="tensorrt")
        assert "CUDA graph" in segmenter.description
        assert_matches_the_cpu(segmenter)


@needs_tensorrt
@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_a_built_engine_matches_the_cpu(precision, tmp_path):
    export_onnx("default", tmp_path / "m.onnx", precision)
    assert build_engine(tmp_path / "m.onnx", tmp_path / "m.engine")
    assert_matches_the_cpu(Segmenter(tmp_path / "m.engine"))


@needs_tensorrt
def test_an_engine_switches_prompts_with_no_rebuild(paper_run, data, tmp_path):
    export_onnx(paper_run("lgsan"), tmp_path / "m.onnx", "fp16", prompt=["owl", "moth"])
    engine, reference = (Segmenter(tmp_path / "m.onnx", backend) for backend in ("tensorrt", "cpu"))
    photo = data / "val" / "Imgs" / "0.jpg"
    for prompt in ("moth", "owl"):
        np.testing.assert_allclose(engine(photo, prompt).probability, reference(photo, prompt).probability, atol=0.05)


@needs_provider
def test_onnxruntime_on_cuda_matches_the_cpu():
    assert_matches_the_cpu(Segmenter(backend="cuda"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="this PyTorch has no CUDA")
def test_mixed_precision_training_learns(trained_run):
    assert torch.cuda.max_memory_allocated() > 0
    assert load_json_lines(trained_run / "log.jsonl")[-1]["s_measure"] > 0.8
