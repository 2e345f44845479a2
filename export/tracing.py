"""From a checkpoint to an ONNX model that is known to compute the same."""

import copy
import logging
import warnings
from dataclasses import replace

import onnx
import torch

from deploy.backends.onnx_runtime import OnnxRuntimeBackend
from deploy.metadata import INPUT_NAME, ModelInfo
from deploy.parity import EXACT, ROUNDED, check_parity, sample_inputs
from model.checkpoint import Checkpoint
from model.inference import InferenceNetwork
from model.networks import check_size

OPSET = 20  # the newest that TensorRT 10.3 reads; GELU and layer normalisation are one operator each
IR_VERSION = 9  # the oldest that holds that opset, for JetPack's older parsers
DTYPES = {"fp32": torch.float32, "fp16": torch.float16}


def describe(checkpoint: Checkpoint, precision: str, size: int | None) -> ModelInfo:
    size = size or checkpoint.info.input_size
    check_size(checkpoint.network, size)
    return replace(checkpoint.info, precision=precision, input_size=size)


def trace(checkpoint: Checkpoint, info: ModelInfo, *, optimise: bool = True) -> torch.onnx.ONNXProgram:
    network = copy.deepcopy(checkpoint.network)
    network.backbone.fix_size(info.input_size)
    module = InferenceNetwork(network, info.outputs).to(DTYPES[info.precision]).eval()
    pixels = torch.zeros(1, info.input_size, info.input_size, 3, dtype=torch.uint8)
    for library in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the exporter's notes on its own internals
        program = torch.onnx.export(
            module,
            (pixels,),
            input_names=[INPUT_NAME],
            output_names=info.outputs,
            opset_version=OPSET,
            dynamo=True,
            optimize=optimise,
            verbose=False,
        )
    assert program is not None
    return program


def finish(model: onnx.ModelProto, info: ModelInfo) -> onnx.ModelProto:
    """Describe the model, and drop the exporter's notes: their stack traces hold this machine's paths."""
    graph = model.graph
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        part.ClearField("metadata_props")
        part.ClearField("doc_string")
    graph.ClearField("value_info")
    model.ir_version = IR_VERSION
    onnx.helper.set_model_props(model, info.to_metadata())
    return model


@torch.no_grad()
def verify(model: onnx.ModelProto, checkpoint: Checkpoint, info: ModelInfo, subject: str) -> float:
    """The largest difference between `model` in onnxruntime and the FP32 checkpoint. Raises if it is too large."""
    onnx.checker.check_model(model, full_check=True)
    exported = OnnxRuntimeBackend(model.SerializeToString(), info, info.precision)
    reference = InferenceNetwork(checkpoint.network, info.outputs).eval()
    tolerance = EXACT if info.precision == "fp32" else ROUNDED
    differences = []
    for pixels in sample_inputs(info.input_size):
        expected = dict(zip(info.outputs, map(torch.Tensor.numpy, reference(torch.from_numpy(pixels))), strict=True))
        differences.append(check_parity(exported(pixels), expected, tolerance, f"{subject}: disagrees with PyTorch"))
    return max(differences)
