"""Rewrites an FP32 model for onnxruntime's CPU kernels. The result is for that runtime alone, never for TensorRT."""

import logging
import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantType, quantize_dynamic

MIN_QUANTISED_WIDTH = 256  # narrower products, those of the heads, cost little and stay exact


class _Graph:
    """Look-ups in a graph as it was when this was made."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.producers = {name: node for node in graph.node for name in node.output}
        self.consumers: dict[str, list[onnx.NodeProto]] = {}
        for node in graph.node:
            for name in node.input:
                self.consumers.setdefault(name, []).append(node)

    def value(self, name: str) -> np.ndarray:
        return numpy_helper.to_array(self.constants[name])

    def before(self, node: onnx.NodeProto, *op_types: str) -> list[onnx.NodeProto]:
        """The nodes up the first inputs from `node`, nearest first, if they are of `op_types`; else none."""
        chain = []
        for op_type in op_types:
            producer = self.producers.get(node.input[0])
            if producer is None or producer.op_type != op_type:
                return []
            chain.append(node := producer)
        return chain


def fuse_attention(model: onnx.ModelProto) -> None:
    """Replace timm's unmasked self-attention, from the joint QKV product to the joined heads, with one operator."""
    graph, nodes = _Graph(model.graph), []
    path = ("Transpose", "MatMul", "Softmax", "MatMul", "Mul", "Squeeze", "Slice", "Transpose", "Reshape")
    for node in model.graph.node:
        if node.op_type == "Reshape" and (chain := graph.before(node, *path)):
            qkv, shape = chain[-1].input  # split as batch, tokens, 3, heads, head width
            parts = [f"{node.output[0]}_{part}" for part in "qkv"]
            heads = int(graph.value(shape)[3])
            nodes.append(helper.make_node("Split", [qkv], parts, axis=2, num_outputs=3))
            nodes.append(
                helper.make_node("MultiHeadAttention", parts, node.output, domain="com.microsoft", num_heads=heads)
            )
        else:
            nodes.append(node)
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    _set_nodes(model.graph, nodes)


def fold_layer_scales(model: onnx.ModelProto) -> None:
    """Move a constant factor that follows a linear layer into that layer's weight and bias."""
    graph = _Graph(model.graph)
    for node in model.graph.node:
        if node.op_type != "Mul" or not (chain := graph.before(node, "Add", "MatMul")):
            continue
        factor, bias, weight = (step.input[1] for step in (node, *chain))
        changed = (bias, weight, *(step.output[0] for step in chain))
        if {factor, bias, weight} <= graph.constants.keys() and all(len(graph.consumers[n]) == 1 for n in changed):
            for name in (bias, weight):
                graph.constants[name].raw_data = (graph.value(name) * graph.value(factor)).tobytes()
            chain[0].output[0] = node.output.pop()  # with no output, the Mul is dropped below
    _set_nodes(model.graph, list(model.graph.node))


def _set_nodes(graph: onnx.GraphProto, nodes: list[onnx.NodeProto]) -> None:
    """Keep those of `nodes` that an output depends on."""
    needed, kept = {output.name for output in graph.output}, []
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    replacement = onnx.GraphProto(node=kept[::-1])
    del graph.node[:]
    graph.node.extend(replacement.node)


def tune_for_cpu(model: onnx.ModelProto) -> bytes:
    """Fused attention, and INT8 for the wide matrix products with ranges found per frame."""
    fuse_attention(model)
    fold_layer_scales(model)
    constants = _Graph(model.graph).constants
    wide = [
        node.name
        for node in model.graph.node
        if node.op_type == "MatMul"
        and node.input[1] in constants
        and min(constants[node.input[1]].dims) >= MIN_QUANTISED_WIDTH
    ]
    if not wide:
        return model.SerializeToString()
    quiet_handler = logging.NullHandler()  # the quantiser logs advice to the root logger, and would configure it
    logging.root.addHandler(quiet_handler)
    try:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "int8.onnx"
            quantize_dynamic(
                model,
                path,
                op_types_to_quantize=["MatMul"],
                nodes_to_quantize=wide,
                per_channel=True,
                reduce_range=True,  # 8-bit weights overflow the 16-bit sums of x86 CPUs without VNNI
                weight_type=QuantType.QInt8,
                extra_options={"DefaultTensorType": onnx.TensorProto.FLOAT},
            )
            return path.read_bytes()
    finally:
        logging.root.removeHandler(quiet_handler)
