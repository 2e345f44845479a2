"""The frozen CLIP text tower behind the consistency loss. It is never saved or exported."""

from collections.abc import Sequence

import torch
from torch import Tensor

from deploy.errors import CamosegError, first_line


class TextEncoder:
    """Embeds sentences with an open_clip model, each sentence once."""

    def __init__(self, name: str, device: torch.device) -> None:
        import open_clip  # slow, and not needed by a run without descriptions

        try:
            self.clip = open_clip.create_model(name, require_pretrained=True).eval()
        except (RuntimeError, OSError, ValueError) as error:
            raise CamosegError(f"{name}: cannot load the text encoder: {first_line(error)}") from error
        del self.clip.visual
        self.clip.to(device)
        self.device = device
        self.tokenise = open_clip.get_tokenizer(name)
        self.known: dict[str, Tensor] = {}
        self.width = self([""]).shape[1]

    @torch.no_grad()
    def __call__(self, sentences: Sequence[str]) -> Tensor:
        for sentence in sentences:
            if sentence not in self.known:  # one at a time: an embedding must not depend on its batch
                self.known[sentence] = self.clip.encode_text(self.tokenise([sentence]).to(self.device))[0].float()
        return torch.stack([self.known[sentence] for sentence in sentences])
