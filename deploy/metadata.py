"""What a model says about itself. Checkpoints and ONNX files carry the same record, as JSON under one key."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from deploy.errors import CamosegError

FORMAT_VERSION = 1
METADATA_KEY = "camoseg"
INPUT_NAME = "pixels"  # 1 x size x size x 3, BGR uint8


@dataclass(frozen=True)
class ModelInfo:
    """See docs/model-files.md for each field and output."""

    architecture: str
    input_size: int
    outputs: tuple[str, ...]
    threshold: float
    training_data: str
    terms: str
    precision: str = "fp32"
    prompt: str | None = None

    def to_metadata(self) -> dict[str, str]:
        return {METADATA_KEY: json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})}

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], path: Path) -> "ModelInfo":
        if METADATA_KEY not in metadata:
            raise CamosegError(f"{path}: not a camoseg model: it has no camoseg metadata")
        try:
            fields = dict(json.loads(metadata[METADATA_KEY]))
            version = fields.pop("format_version")
            if version > FORMAT_VERSION:
                raise CamosegError(f"{path}: has format version {version}, which needs a newer camoseg")
            for name, kind in (("input_size", int), ("threshold", float), ("outputs", tuple)):
                fields[name] = kind(fields[name])
            return cls(**fields)
        except (ValueError, TypeError, KeyError) as error:
            raise CamosegError(f"{path}: its camoseg metadata is damaged") from error
