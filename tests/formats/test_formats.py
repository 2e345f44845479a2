"""Files in each released format, made from tiny.toml. They are never regenerated: users hold files like them."""

from pathlib import Path

import numpy as np
import pytest

from camoseg import Segmenter
from deploy.metadata import FORMAT_VERSION
from export.to_onnx import export_onnx
from tests.helpers import scene


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_files_still_give_their_outputs(version):
    folder = Path(__file__).with_name(f"v{version}")
    export_onnx(folder / "model.safetensors", Path("again.onnx"))
    frame = scene() // 255 * np.array([0, 0, 120], np.uint8) + np.uint8(90)
    for model in (folder / "model.onnx", "again.onnx"):
        outputs = Segmenter(model, "cpu").infer(frame)
        for name, expected in np.load(folder / "outputs.npz").items():
            np.testing.assert_allclose(outputs[name], expected, atol=0.03)
