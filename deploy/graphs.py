"""Look-ups in an ONNX graph, and tidying one after a rewrite."""

from collections.abc import Iterable

import numpy as np
import onnx
from onnx import numpy_helper


class GraphIndex:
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


def set_nodes(graph: onnx.GraphProto, nodes: Iterable[onnx.NodeProto]) -> None:
    """Keep those of `nodes`, and of the constants, that an output depends on, with each node after its inputs."""
    listed = onnx.GraphProto(node=nodes).node
    places = {name: place for place, node in enumerate(listed) for name in node.output}
    kept: dict[int, None] = {}
    waiting = [places[output.name] for output in reversed(graph.output)]
    while waiting:
        inputs = (places[name] for name in listed[waiting[-1]].input if name in places)
        if missing := [place for place in inputs if place not in kept]:
            waiting.append(min(missing))
        else:
            kept[waiting.pop()] = None
    del graph.node[:]
    graph.node.extend(listed[place] for place in kept)
    used = {name for node in graph.node for name in node.input}
    for place in reversed(range(len(graph.initializer))):
        if graph.initializer[place].name not in used:
            del graph.initializer[place]
