"""How MLNet is trained and read."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xarray as xr
from torch import Tensor

from msgaze.core.errors import InputError, choose, reading
from msgaze.core.progress import tracked
from msgaze.models.learned import saved
from msgaze.models.learned.networks import cache as features
from msgaze.models.learned.networks import vgg
from msgaze.models.learned.networks.course import Choices, Course, Parts, sampled, scaling, source_name
from msgaze.models.learned.networks.examples import GazeDataset
from msgaze.models.learned.networks.mlnet import MLNet
from msgaze.models.learned.saved import Settings

RATES = {"sgd": 1e-3, "adam": 3e-4}
_DECAY = (
    0.0005  # Of SGD's rate with each step, as in the authors' Keras code. Their paper calls it weight decay.
)


class MLNetCourse(Course):
    data: GazeDataset
    network: MLNet

    def __init__(self, ds: xr.Dataset, choices: Choices) -> None:
        if choices.start is not None:
            raise InputError(
                "Only the readout model can start from another. Add --model readout, or drop --start."
            )
        size, self.choices, self.source = (
            choices.size or saved.SIZE,
            choices,
            choices.backbone or saved.BACKBONE,
        )
        self.data = GazeDataset(
            ds, size=size, bands=choices.bands, weights=choices.weights, sigma_px=choices.sigma_px
        )

    def described(self, parts: Parts, batch: int | None) -> dict[str, Any]:
        optimizer = choose(
            "optimizer", self.choices.optimizer or ("adam" if self.choices.frozen else "sgd"), RATES
        )
        usual = {"optimizer": optimizer, "rate": RATES[optimizer], "batch": 10, "epochs": 50, "patience": 3}
        return usual | {"frozen": self.choices.frozen, "backbone": source_name(self.source)}

    def identity(self) -> tuple[str, ...]:
        self.backbone = vgg.read_vgg(vgg.weights_file(self.source))
        return self.data.fingerprint(), features.digest(self.backbone)

    def begin(self, settings: Settings, parts: Parts, cache: Path, work: Path, device: torch.device) -> None:
        backbone, self.files = self.backbone, {}
        if not self.data.view.colour:
            backbone = backbone.widened(*scaling(map(self.data.image, sampled(parts["train"]))))
        self.network = MLNet(backbone.requires_grad_(not settings.frozen), settings.size).to(device)
        if settings.frozen:
            kept = features.FeatureCache(cache, self.network.backbone)
            for i in tracked([i for scenes in parts.values() for i in scenes], "features"):
                image = self.data.image(i)
                self.files[i] = kept.add(features.name_of(image), image.detach)

    def optimizer(self, settings: Settings) -> torch.optim.Optimizer:
        parameters = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        if settings.optimizer == "adam":
            return torch.optim.Adam(parameters, settings.rate)
        return torch.optim.SGD(parameters, settings.rate, momentum=0.9, nesterov=True)

    def pace(self, settings: Settings, step: int, steps: int) -> float:
        return 1 / (1 + _DECAY * step) if settings.optimizer == "sgd" else 1.0

    def losses(self, batch: Sequence[int], epoch: int) -> Iterable[Tensor]:
        maps = self._maps(batch)
        return [self.network.loss(maps, torch.stack([self.data.target(i) for i in batch]).to(maps.device))]

    def test_maps(self, scenes: Sequence[int]) -> np.ndarray:
        return np.array([self._maps([i])[0].cpu().numpy() for i in scenes], np.float32)

    def _maps(self, batch: Sequence[int]) -> Tensor:
        device = self.network.prior.device
        if self.files:
            return self.network.head(features.read_features([self.files[i] for i in batch]).to(device))
        return self.network(torch.stack([self.data.image(i) for i in batch]).to(device))

    @staticmethod
    def read(folder: Path, backbone: str | None, device: torch.device) -> MLNet:
        settings, file = saved.read_settings(folder), folder / saved.WEIGHTS
        with reading(file, "MLNet's weights"), torch.random.fork_rng(devices=[]):
            state = safetensors.torch.load_file(file)
            own = vgg.VGG({key.removeprefix("backbone."): value for key, value in state.items()})
            (network := MLNet(own, settings.size)).load_state_dict(state)
        return network.eval().to(device)
