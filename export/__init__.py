"""From checkpoints to ONNX files, and from those to TensorRT engines."""
