"""From an ONNX model to a plain TensorRT engine. The network is strongly typed: precision is written in the model."""

import importlib
from functools import cache
from importlib.util import find_spec
from typing import Any

from deploy.errors import BackendError, first_line
from deploy.model_file import ModelFile

PACKAGES = ("tensorrt", "tensorrt_rtx")  # one builder API


def has_tensorrt() -> bool:
    return any(find_spec(package) for package in PACKAGES)


class TensorRT:
    """The installed TensorRT, and the one logger that it allows a process."""

    def __init__(self) -> None:
        package = next((package for package in PACKAGES if find_spec(package)), None)
        if package is None:
            raise BackendError("TensorRT is not installed: in the checkout, run pip install '.[tensorrt]'")
        try:
            api: Any = importlib.import_module(package)
        except (ImportError, OSError) as error:
            raise BackendError(f"{package} does not load: {first_line(error)}") from error
        if package == "tensorrt" and int(api.__version__.split(".")[0]) < 10:
            raise BackendError(f"TensorRT {api.__version__} is too old; 10.3 or later is needed")
        self.api, self.version = api, f"{package} {api.__version__}"
        errors = self.errors = list[str]()

        class Logger(api.ILogger):
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(api.ILogger.Severity.ERROR):
                    errors.append(message)

        self.logger = Logger()

    def failure(self, what: str) -> BackendError:
        """An error that gives the last cause that TensorRT logged."""
        cause = self.errors[-1].strip().splitlines()[0] if self.errors else "it gave no cause"
        self.errors.clear()
        return BackendError(f"{what}: {cause}")

    def build(self, model: ModelFile) -> bytes:
        api = self.api
        try:
            builder = api.Builder(self.logger)
        except (TypeError, RuntimeError) as error:  # the bindings' way to say that there is no GPU or driver
            raise self.failure("TensorRT cannot start") from error
        network = builder.create_network(1 << int(api.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = api.OnnxParser(network, self.logger)
        graph = model.read().SerializeToString()  # must outlive the build
        if not parser.parse(graph):
            cause = parser.get_error(0).desc().strip().splitlines()[0]
            raise BackendError(f"{model.name}: TensorRT cannot parse it: {cause}")
        engine = builder.build_serialized_network(network, builder.create_builder_config())
        if engine is None:
            raise self.failure(f"{model.name}: TensorRT cannot build it")
        return bytes(engine)


@cache
def load_tensorrt() -> TensorRT:
    return TensorRT()
