"""A shipped graph at another input size, with no PyTorch: only its shapes and its position embedding depend on that."""

import math
from typing import TYPE_CHECKING

import numpy as np
from PIL import Image

from deploy.errors import CamosegError

if TYPE_CHECKING:
    import onnx

PATCH = 14
CELLS = 4  # along a patch's side, in the edge model's decoder
MIN_SIZE, MOST_PATCHES = 56, 148
POSITIONS = "backbone.pos_embed"


def check_size(size: int, patch: int = PATCH) -> None:
    least, most = math.ceil(MIN_SIZE / patch) * patch, MOST_PATCHES * patch
    if size % patch or not least <= size <= most:
        raise CamosegError(f"the input size must be a multiple of {patch} from {least} to {most}, not {size}")


def _lengths(size: int) -> tuple[int, ...]:
    """The input's side, the stem's, the cells', the token grid's, and the tokens without and with the class token."""
    grid = size // PATCH
    return size, size // 4, CELLS * grid, grid, grid**2, grid**2 + 1


def resize_graph(model: "onnx.ModelProto", size: int) -> None:
    """Before its weights are filled in. No width of the network may be among the graph's `_lengths`."""
    from onnx import TensorProto, numpy_helper

    graph = model.graph
    lengths = dict(zip(_lengths(graph.input[0].type.tensor_type.shape.dim[1].dim_value), _lengths(size), strict=True))
    for value in (*graph.input, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            dim.dim_value = lengths.get(dim.dim_value, dim.dim_value)
    for tensor in graph.initializer:
        if tensor.data_type == TensorProto.INT64:
            values = np.vectorize(lambda length: lengths.get(length, length), [np.int64])(numpy_helper.to_array(tensor))
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
        elif tensor.name == POSITIONS:
            tensor.dims[1] = lengths[tensor.dims[1]]


def resample_positions(positions: np.ndarray, tokens: int) -> np.ndarray:
    """Pillow's bicubic filter is the one that PyTorch uses with antialiasing."""
    class_token, patches = np.split(positions[0].astype(np.float32), [1])
    side, grid = math.isqrt(len(patches)), math.isqrt(tokens - 1)
    weights = np.asarray(Image.fromarray(np.eye(side, dtype=np.float32)).resize((side, grid), Image.Resampling.BICUBIC))
    patches = np.einsum("yi,xj,ijc->yxc", weights, weights, patches.reshape(side, side, -1), optimize=True)
    return np.concatenate([class_token, patches.reshape(grid * grid, -1)])[None]
