"""What the training loop and prediction need of an architecture."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import xarray as xr
from torch import Tensor

from msgaze.core.names import PathLike
from msgaze.imaging.letterbox import Size
from msgaze.imaging.views import Bands
from msgaze.maps.weights import Weights
from msgaze.models.learned.networks.examples import Scenes
from msgaze.models.learned.saved import Settings

State = dict[str, Tensor]
Parts = dict[str, list[int]]
_SCENES_FOR_SCALING = 64


class Start(NamedTuple):
    """A saved model to learn on from."""

    folder: Path
    settings: Settings


class Choices(NamedTuple):
    """The arguments of `train` that an architecture interprets. None asks for its default."""

    size: Size | None
    bands: Bands
    weights: Weights
    sigma_px: float | None
    backbone: PathLike | None
    frozen: bool
    optimizer: str | None
    start: Start | None


class Course(ABC):
    """One architecture's training on one study."""

    scheduled: ClassVar[bool] = False  # Whether the rate depends on the number of epochs.
    data: Scenes
    network: torch.nn.Module

    @abstractmethod
    def __init__(self, ds: xr.Dataset, choices: Choices) -> None: ...

    @abstractmethod
    def described(self, parts: Parts, batch: int | None) -> dict[str, Any]:
        """Its fields of `Settings`, with its default rate, batch, epochs and patience."""

    @abstractmethod
    def identity(self) -> tuple[str, ...]:
        """What changes with the data, and with the weights that training starts from."""

    @abstractmethod
    def begin(self, settings: Settings, parts: Parts, cache: Path, work: Path, device: torch.device) -> None:
        """Make the untrained `network`, and the features that it needs."""

    @abstractmethod
    def optimizer(self, settings: Settings) -> torch.optim.Optimizer: ...

    @abstractmethod
    def pace(self, settings: Settings, step: int, steps: int) -> float:
        """The rate at a step, of all `steps`, as a multiple of that in the settings."""

    @abstractmethod
    def losses(self, batch: Sequence[int], epoch: int) -> Iterable[Tensor]:
        """Terms that sum to the batch's mean loss."""

    @abstractmethod
    def test_maps(self, scenes: Sequence[int]) -> np.ndarray: ...

    def save(self, folder: Path) -> None:  # noqa: B027 - optional
        """Write what it needs beside its weights."""

    @staticmethod
    @abstractmethod
    def read(folder: Path, backbone: str | None, device: torch.device) -> torch.nn.Module:
        """A saved network, in evaluation mode."""


def sampled(scenes: Sequence[int]) -> Sequence[int]:
    return scenes[:: -(-len(scenes) // _SCENES_FOR_SCALING)]


def scaling(arrays: Iterable[Tensor]) -> tuple[Tensor, Tensor]:
    """Each channel's mean and deviation over arrays (channel, y, x)."""
    moments = [
        torch.var_mean(array.double(), dim=(1, 2), correction=array[0].numel() > 1) for array in arrays
    ]
    variances, means = (torch.stack(part) for part in zip(*moments, strict=True))
    deviation = (variances.mean(dim=0) + means.var(dim=0, correction=0)).sqrt()
    return means.mean(dim=0), deviation.where(deviation > 0, 1)


def source_name(backbone: PathLike) -> str:
    """What a saved model records of its backbone: never a path on this machine."""
    return Path(backbone).name if Path(backbone).expanduser().exists() else str(backbone)
