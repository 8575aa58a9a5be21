"""A frozen backbone's features, computed once and kept on disk."""

import hashlib
import uuid
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from msgaze.core.errors import InputError, reading


def digest(module: torch.nn.Module) -> str:
    """A text that changes when any weight does."""
    total = hashlib.sha256()
    for tensor in module.state_dict().values():
        total.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().tobytes())
    return total.hexdigest()[:32]


def name_of(image: torch.Tensor) -> str:
    return hashlib.sha256(f"{tuple(image.shape)}".encode() + image.numpy().tobytes()).hexdigest()[:32]


class FeatureCache:
    """Files are named by the weights and the pixels that made them, so any runs may share a folder."""

    def __init__(self, folder: Path, backbone: torch.nn.Module) -> None:
        self.folder, self.backbone = folder / digest(backbone), backbone
        self.folder.mkdir(parents=True, exist_ok=True)

    def add(self, name: str, image: Callable[[], torch.Tensor]) -> Path:
        """`name` is the image's `name_of`, or derives from that."""
        if not (file := self.folder / f"{name}.npy").exists():
            with torch.no_grad():
                features = self.backbone(image()[None].to(next(self.backbone.parameters()).device))[0].half()
            if not features.isfinite().all():
                raise InputError("The backbone's features are too large to cache. Train without --frozen.")
            np.save(part := self.folder / f"{uuid.uuid4().hex}.npy", features.permute(1, 2, 0).cpu().numpy())
            part.replace(file)
        return file


def read_features(files: list[Path]) -> torch.Tensor:
    """A batch (n, channel, y, x) of float16."""
    arrays = []
    for file in files:
        with reading(file, "cached features"):
            arrays.append(np.load(file, mmap_mode="r"))
    return torch.from_numpy(np.stack(arrays)).permute(0, 3, 1, 2)
