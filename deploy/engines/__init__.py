"""TensorRT: building engines, and running them on CUDA."""
