"""The exceptions that users are meant to read."""


class CamosegError(Exception):
    """A problem that the user can fix. The message is one line that names the file and the cause."""


class BackendError(CamosegError):
    """A GPU backend cannot do its job on this machine; another backend may."""


class NoGpuError(BackendError):
    """There is no NVIDIA GPU, or no driver for it."""


class ForeignEngineError(BackendError):
    """An engine is for another GPU or TensorRT version, or is damaged; TensorRT does not tell these apart."""


def first_line(error: BaseException) -> str:
    """A library's error, cut to what fits into a one-line message."""
    lines = str(getattr(error, "strerror", None) or error).strip().splitlines()
    return lines[0] if lines else type(error).__name__
