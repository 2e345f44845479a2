"""The TensorRT backend on a stand-in driver and runtime. This proves our own logic only; see test_gpu.py."""

import gc
import threading
from pathlib import Path

import numpy as np
import pytest

from camoseg import CamosegError, Segmenter, run
from deploy.backends import tensor_rt
from deploy.engines import resize
from deploy.engines.cuda import Device, compile_kernel
from deploy.errors import BackendError
from tests.helpers import (
    assert_resizes_as_the_cpu_does,
    load_json_lines,
    save_video,
    scene,
    write_brightness_model,
    write_prompted_model,
)


def let_win(monkeypatch, winner):
    """Real pixels, and made times."""
    real = resize._try
    monkeypatch.setattr(resize, "_try", lambda way, *rest: (way.__name__ != winner, real(way, *rest)[1]))


@pytest.mark.parametrize("winner", ["on_cpu", "on_gpu"])
def test_frames_replay_a_graph_allocate_nothing_and_stay_the_callers(gpu, bright_model, monkeypatch, winner):
    let_win(monkeypatch, winner)
    segmenter = Segmenter(bright_model)
    assert "CUDA graph, GPU A, sm_87" in segmenter.description
    kept = [segmenter.infer(scene()) for _ in range(4)]
    gpu.calls.clear()
    for x in range(0, 20, 2):
        assert segmenter(scene((x, 0, x + 20, 20))).objects[0].box == (x, 0, x + 20, 20)
    assert all(outputs["probability"][0, 32, 24] == 1 for outputs in kept)
    assert (gpu.calls["cuGraphLaunch"], gpu.calls["cuLaunchKernel"]) == (10, 10 * (winner == "on_gpu"))
    assert not {"execute", "cuMemAlloc", "cuMemHostAlloc"} & gpu.calls.keys()
    del segmenter
    gc.collect()
    assert gpu.memory == {}


def test_three_frames_are_on_the_gpu_at_once_and_come_back_in_order(gpu, bright_model, monkeypatch):
    segmenter, boxes = Segmenter(bright_model), [[x, 16, x + 32, 48] for x in range(0, 48, 4)]
    monkeypatch.setattr("deploy.pipeline.Segmenter", lambda: segmenter)
    gpu.on_compute = threading.Barrier(3, timeout=30).wait
    run(save_video(Path("clip.mp4"), list(map(scene, boxes))), json="o.jsonl")
    assert [line["objects"][0]["box"] for line in load_json_lines("o.jsonl")] == boxes


def test_the_kernels_source_gives_the_cpus_pixels(gpu):
    assert_resizes_as_the_cpu_does(Device())
    gc.collect()
    assert gpu.memory == {}


@pytest.mark.parametrize("architecture", ["sm_87", "sm_90"])
def test_the_kernel_compiles_for_real_gpus(architecture):
    pytest.importorskip("cuda.bindings.nvrtc")
    assert compile_kernel(resize.KERNEL, architecture).startswith(b"\x7fELF")
    with pytest.raises(BackendError, match="cannot compile for sm_1"):
        compile_kernel(resize.KERNEL, "sm_1")


@pytest.mark.parametrize("fault", ["writes nothing", "does not compile", "the frame is huge", "sizes change"])
def test_the_cpu_resizes_where_the_gpu_cannot(gpu, bright_model, monkeypatch, fault):
    let_win(monkeypatch, "on_gpu")
    if fault == "writes nothing":
        gpu.kernel = lambda *_: None
    if fault == "does not compile":
        monkeypatch.setattr(resize, "KERNEL", Path(__file__))
    segmenter = Segmenter(bright_model)
    for index in range(4):
        image = np.full((64, {"the frame is huge": 5000, "sizes change": 64 + index}.get(fault, 64), 3), 200, np.uint8)
        np.testing.assert_allclose(segmenter.infer(image)["probability"], 200 / 255)
    assert not segmenter.network.resizer.uses_gpu(image.shape)


def test_one_engine_and_one_graph_serve_every_prompt(gpu):
    gpu.prompted, model = True, write_prompted_model(Path("m.onnx"))
    owl, moth = (Segmenter(model, "tensorrt", prompt=prompt)(scene()).mask for prompt in ("owl", "moth"))
    assert (owl.sum(), moth.sum(), gpu.calls["build"]) == (32 * 32, 128 * 64 - 32 * 32, 1)


def test_an_engine_that_cannot_be_captured_still_runs(gpu, bright_model):
    gpu.can_capture = False
    segmenter = Segmenter(bright_model, "tensorrt")
    assert "CUDA graph" not in segmenter.description
    assert segmenter(scene()).objects[0].box == (32, 16, 64, 48)


def test_engines_are_cached_by_model_gpu_and_version(gpu, bright_model):
    def builds(model=bright_model):
        Segmenter(model, "tensorrt")
        return gpu.calls["build"]

    assert (builds(), builds()) == (1, 1)
    next(Path("cache").glob("*.engine")).write_bytes(b"damaged")
    assert (builds(), builds()) == (2, 2)
    gpu.name = b"GPU B"
    assert builds() == 3
    gpu.version = "11.0"
    assert builds() == 4
    assert builds(write_brightness_model(Path("other.onnx"), threshold=0.6)) == 5


def test_a_wrong_engine_is_never_used_or_cached(gpu, bright_model, caplog):
    gpu.plan = b"wrong"
    with pytest.raises(CamosegError, match="disagrees with"):
        Segmenter(bright_model, "tensorrt")
    assert Segmenter(bright_model).backend == "cpu"
    assert "not using tensorrt" in caplog.text
    assert not list(Path("cache").glob("*"))


def test_an_engine_from_trtexec_runs_with_its_onnx_file_and_is_checked_once(gpu, bright_model, monkeypatch):
    Path("m.engine").write_bytes(b"rightUnnamed Network 0")
    assert Segmenter("m.engine", onnx=bright_model)(scene()).objects[0].box == (32, 16, 64, 48)
    with pytest.raises(CamosegError, match="was not built from fast"):
        Segmenter("m.engine", onnx="fast")
    write_brightness_model(Path("m.onnx"))
    with monkeypatch.context() as patch:
        patch.setattr(tensor_rt, "open_cpu", None)
        assert Segmenter("m.engine").backend == "tensorrt"
    Path("m.engine").write_bytes(b"wrong")
    with pytest.raises(CamosegError, match=r"m.engine: disagrees with m.onnx"):
        Segmenter("m.engine")
    assert not gpu.calls["build"]


def test_an_engine_of_ours_is_refused_once_its_onnx_file_changes_at_all(gpu):
    Segmenter(write_brightness_model(Path("m.onnx")))
    next(Path("cache").glob("*.engine")).rename("m.engine")
    assert Segmenter("m.engine").backend == "tensorrt"
    write_brightness_model(Path("m.onnx"), threshold=0.51)
    with pytest.raises(CamosegError, match=r"m.engine: was not built from m.onnx as it is now"):
        Segmenter("m.engine")


def test_a_foreign_engine_is_left_alone_and_its_onnx_file_is_built_once(gpu, caplog):
    write_brightness_model(Path("m.onnx"))
    Path("m.engine").write_bytes(b"from another GPU")
    for _ in range(2):
        assert Segmenter("m.engine")(scene()).objects[0].box == (32, 16, 64, 48)
    assert (gpu.calls["build"], Path("m.engine").read_bytes()) == (1, b"from another GPU")
    assert "m.engine: damaged, or built for another GPU" in caplog.text
