"""Finding a model by name or path, and reading what it says about itself."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from deploy import shipped
from deploy.errors import CamosegError
from deploy.files import require_file
from deploy.metadata import ModelInfo

ENGINE_SUFFIXES = (".engine", ".plan", ".trt")


@dataclass(frozen=True)
class ModelFile:
    """An ONNX file, or a shipped graph with the weights that it points into. It holds no weights in memory."""

    name: str
    path: Path
    info: ModelInfo
    weights_path: Path | None = None

    def read(self) -> onnx.ModelProto:
        """The whole, self-contained model."""
        model = _parse(self.path)
        return shipped.fill_weights(model, self.weights_path) if self.weights_path else model

    def for_onnxruntime(self) -> bytes | Path:
        """A whole file's path: onnxruntime loads a large one several times as fast from there."""
        return self.read().SerializeToString() if self.weights_path else self.path

    @cached_property
    def digest(self) -> str:
        """Names the content, for caches."""
        digest = hashlib.sha256(self.path.read_bytes())
        if self.weights_path:
            digest.update(self.weights_path.read_bytes())
        return digest.hexdigest()


def _parse(path: Path) -> onnx.ModelProto:
    try:
        return onnx.load_model_from_string(require_file(path).read_bytes())
    except DecodeError as error:
        raise CamosegError(f"{path}: not an ONNX model, or a damaged one") from error


def is_engine(model: str | Path) -> bool:
    return Path(model).suffix.lower() in ENGINE_SUFFIXES


def open_model(model: str | Path, shipped_precision: str = "fp32") -> ModelFile:
    """A shipped model by name, in `shipped_precision`, or an ONNX file as it is written."""
    is_shipped = model in shipped.SHIPPED_MODELS
    path = shipped.graph_path(str(model), shipped_precision) if is_shipped else Path(model)
    if path.suffix == ".safetensors" or (path / "model.safetensors").is_file():
        raise CamosegError(f"{path}: is a checkpoint; make an ONNX file from it with camoseg export")
    if not path.suffix and not path.exists():
        raise CamosegError(f"{path}: no such model; give a file or one of: {', '.join(shipped.SHIPPED_MODELS)}")
    info = ModelInfo.from_metadata({entry.key: entry.value for entry in _parse(path).metadata_props}, path)
    return ModelFile(str(model), path, info, shipped.WEIGHTS if is_shipped else None)
