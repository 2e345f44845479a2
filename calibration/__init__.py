"""From an ONNX file to explicit INT8 for TensorRT, and the gate that the result must pass. Needs no PyTorch."""

METHODS = ("percentile", "minmax", "entropy")  # the first is the default
PERCENTILE = 99.999
FRAMES = 128
MIN_IOU = 0.95
