"""CUDA streams with their buffers, kernels and graphs, on the driver API, which needs no CUDA toolkit."""

import ctypes
import math
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from deploy.errors import BackendError, NoGpuError, first_line

THREADS_PER_BLOCK = 256


def load_driver() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise BackendError("cuda-bindings is not installed: in the checkout, run pip install '.[tensorrt]'") from error
    return driver


def compile_kernel(source: Path, architecture: str) -> bytes:
    """Machine code for one kind of GPU, such as sm_87. Needs NVRTC, but no GPU."""
    from cuda.bindings import nvrtc

    try:
        _, program = nvrtc.nvrtcCreateProgram(source.read_bytes(), source.name.encode(), 0, [], [])
    except RuntimeError as error:
        raise BackendError(f"NVRTC does not load: {first_line(error)}") from error
    try:
        options = [f"--gpu-architecture={architecture}".encode(), b"--std=c++17"]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
            raise BackendError(f"NVRTC cannot compile for {architecture}: {status.name}")
        code = b" " * nvrtc.nvrtcGetCUBINSize(program)[1]
        nvrtc.nvrtcGetCUBIN(program, code)
        return code
    finally:
        nvrtc.nvrtcDestroyProgram(program)


class Device:
    """The first visible GPU, in the primary context that TensorRT and PyTorch use too."""

    def __init__(self) -> None:
        self.driver = load_driver()
        try:
            self.call("cuInit", 0)
        except RuntimeError as error:
            raise NoGpuError("no NVIDIA driver is installed") from error
        except BackendError as error:
            raise NoGpuError(f"no usable NVIDIA GPU: {error}") from error
        handle = self.call("cuDeviceGet", 0)
        name = self.call("cuDeviceGetName", 256, handle).split(b"\0")[0].decode()
        major, minor = (
            self.call("cuDeviceGetAttribute", getattr(self.driver.CUdevice_attribute, attribute), handle)
            for attribute in (f"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_{part}" for part in ("MAJOR", "MINOR"))
        )
        self.architecture = f"sm_{major}{minor}"
        self.name = f"{name}, {self.architecture}"
        self.context = self.call("cuDevicePrimaryCtxRetain", handle)
        self.activate()

    def call(self, function: str, *arguments: Any) -> Any:
        """The value of a driver call that succeeded."""
        status, *values = getattr(self.driver, function)(*arguments)
        if status != self.driver.CUresult.CUDA_SUCCESS:
            raise BackendError(f"{function} failed: {status.name}")
        return values[0] if values else None

    def activate(self) -> None:
        """Contexts are per thread: call this on each thread that uses the device."""
        self.call("cuCtxSetCurrent", self.context)

    def cuda_version(self) -> tuple[int, int]:
        """The newest CUDA that the driver runs."""
        return divmod(self.call("cuDriverGetVersion") // 10, 100)

    def load_kernel(self, code: bytes, name: str) -> Any:
        return self.call("cuModuleGetFunction", self.call("cuModuleLoadData", code), name.encode())


@dataclass(frozen=True)
class Buffer:
    host: np.ndarray  # pinned
    device_address: int


class Stream:
    """A non-default stream. What is allocated through it is freed with it."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self.handle = device.call("cuStreamCreate", int(device.driver.CUstream_flags.CU_STREAM_NON_BLOCKING))
        self._owned: list[tuple[str, Any]] = [("cuStreamDestroy", self.handle)]
        weakref.finalize(self, _release, device, self._owned).atexit = False

    def allocate(self, shape: Sequence[int], dtype: np.dtype) -> Buffer:
        size = math.prod(shape) * dtype.itemsize
        pinned = int(self.device.call("cuMemHostAlloc", size, 0))
        self._owned.append(("cuMemFreeHost", pinned))
        address = int(self.device.call("cuMemAlloc", size))
        self._owned.append(("cuMemFree", address))
        memory = memoryview((ctypes.c_uint8 * size).from_address(pinned))
        return Buffer(np.frombuffer(memory, dtype).reshape(shape), address)

    def free(self, buffer: Buffer) -> None:
        """The stream must have finished with it."""
        for owned in (("cuMemFree", buffer.device_address), ("cuMemFreeHost", buffer.host.ctypes.data)):
            self._owned.remove(owned)
            self.device.call(*owned)

    def launch(self, kernel: Any, threads: int, *arguments: Buffer | int) -> None:
        values = tuple(value.device_address if isinstance(value, Buffer) else value for value in arguments)
        types = tuple(ctypes.c_void_p if isinstance(value, Buffer) else ctypes.c_int for value in arguments)
        grid, block = (math.ceil(threads / THREADS_PER_BLOCK), 1, 1), (THREADS_PER_BLOCK, 1, 1)
        self.device.call("cuLaunchKernel", kernel, *grid, *block, 0, self.handle, (values, types), 0)

    def upload(self, buffer: Buffer, array: np.ndarray) -> None:
        """The stream must have finished the buffer's last upload."""
        host = buffer.host
        host[...] = array
        self.device.call("cuMemcpyHtoDAsync", buffer.device_address, host.ctypes.data, host.nbytes, self.handle)

    def download(self, buffer: Buffer) -> None:
        host = buffer.host
        self.device.call("cuMemcpyDtoHAsync", host.ctypes.data, buffer.device_address, host.nbytes, self.handle)

    def synchronise(self) -> None:
        self.device.call("cuStreamSynchronize", self.handle)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """Record what `enqueue` puts on the stream as a CUDA graph, and return the call that replays it."""
        device, handle = self.device, self.handle
        mode = device.driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL
        device.call("cuStreamBeginCapture", handle, mode)
        try:
            enqueue()
        finally:
            graph = device.call("cuStreamEndCapture", handle)
            self._owned.append(("cuGraphDestroy", graph))
        executable = device.call("cuGraphInstantiate", graph, 0)
        self._owned.append(("cuGraphExecDestroy", executable))
        return lambda: device.call("cuGraphLaunch", executable, handle)


def _release(device: Device, owned: list[tuple[str, Any]]) -> None:
    device.activate()
    for function, resource in reversed(owned):
        getattr(device.driver, function)(resource)
