"""How the readout model is trained and read."""

import math
import shutil
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.torch
import torch
import xarray as xr
from torch import Tensor
from torch.nn import functional as F

from msgaze.core.errors import InputError, reading
from msgaze.core.progress import tracked
from msgaze.models.learned import saved
from msgaze.models.learned.networks import cache as features
from msgaze.models.learned.networks import dino
from msgaze.models.learned.networks.course import (
    Choices,
    Course,
    Parts,
    Start,
    State,
    sampled,
    scaling,
    source_name,
)
from msgaze.models.learned.networks.readout import Head, Readout
from msgaze.models.learned.networks.viewings import Viewings
from msgaze.models.learned.saved import OWN_BACKBONE, WEIGHTS, Settings

_SIZE, _BATCH, _FEWEST_STEPS, _EPOCHS = (336, 448), 8, 500, (8, 30)
_RATE, _DECAY, _TUNING_RATE = 2e-3, 4.0, 5e-4
SCALE = ".scale"
"""Ends the name of the factors of a tensor that is saved in 8 bits."""


class ReadoutCourse(Course):
    scheduled = True
    data: Viewings
    network: Head

    def __init__(self, ds: xr.Dataset, choices: Choices) -> None:
        if choices.optimizer not in (None, "adam"):
            raise InputError(
                f"The readout model is trained with adam, not {choices.optimizer}. Drop --optimizer."
            )
        self.start = start = choices.start
        self.source = choices.backbone or (_source(*start) if start else saved.READOUT_BACKBONE)
        self.file = dino.dino_file(self.source)
        self.backbone = dino.read_dino(self.file)
        self.digest = dino.checksum(self.file)
        if start:
            _check_backbone(self.digest, self.source, *start)
        size = choices.size or (start.settings.size if start else _SIZE)
        if min(size) < self.backbone.patch:
            raise InputError(f"The size {size[0]}x{size[1]} is under one patch of {self.backbone.patch} px.")
        self.data = Viewings(ds, size, self.backbone.patch, choices.bands, choices.weights)

    def described(self, parts: Parts, batch: int | None) -> dict[str, Any]:
        epochs = int(
            np.clip(_FEWEST_STEPS / math.ceil(len(parts["train"]) / max(batch or _BATCH, 1)), *_EPOCHS)
        )
        rate = _TUNING_RATE if self.start else _RATE
        usual = {
            "optimizer": "adam",
            "rate": rate,
            "batch": _BATCH,
            "epochs": epochs,
            "patience": 1000,
            "frozen": True,
        }
        own = {
            "windows": self.data.windows(parts["train"]),
            "shown": self.data.shown,
            "backbone_digest": self.digest,
        }
        return usual | own | {"backbone": source_name(self.source)}

    def identity(self) -> tuple[str, ...]:
        return self.data.fingerprint(), self.digest, self.start.settings.job if self.start else ""

    def begin(self, settings: Settings, parts: Parts, cache: Path, work: Path, device: torch.device) -> None:
        data, train, self.work = self.data, parts["train"], work
        kept, self.files = features.FeatureCache(cache, self.backbone.placed(device)), {}
        for part, scenes in parts.items():
            for i in tracked(scenes, f"features, {part}"):
                for mirrored in (False, True)[: 1 + (part == "train")]:
                    name = data.names[i] + "-mirrored" * mirrored
                    self.files[i, mirrored] = kept.add(name, partial(self._image, i, mirrored))
                if data.shown:
                    np.save(work / f"bands-{i}.npy", data.inputs(i)[1].numpy())
        self.mass = float(np.mean([data.fixations(i)[1].sum() for i in train]))
        self.network = head = _head(self.backbone, settings)
        head.mean[:], head.sd[:] = scaling(self._inputs(i, False)[0] for i in sampled(train))
        if data.shown:
            head.band_mean[:], head.band_sd[:] = scaling(self._inputs(i, False)[1] for i in sampled(train))
        if self.start:
            head.load_state_dict(_inherited(self.start, settings), strict=False)
        head.to(device)

    def _image(self, index: int, mirrored: bool) -> Tensor:
        image = self.data.inputs(index)[0]
        return image.flip(-1) if mirrored else image

    def _inputs(self, index: int, mirrored: bool) -> list[Tensor]:
        inputs = [features.read_features([self.files[index, mirrored]])[0]]
        if self.data.shown:
            bands = torch.from_numpy(np.load(self.work / f"bands-{index}.npy"))
            inputs.append(bands.flip(-1) if mirrored else bands)
        return [tensor.to(self.network.mean.device) for tensor in inputs]

    def optimizer(self, settings: Settings) -> torch.optim.Optimizer:
        # Decay would wear away what a head that is being tuned knows already.
        decayed = [
            p for name, p in self.network.named_parameters() if name.endswith("weight") and not self.start
        ]
        others = [p for p in self.network.parameters() if not any(p is one for one in decayed)]
        groups = [{"params": others, "weight_decay": 0.0}, {"params": decayed, "weight_decay": _DECAY}]
        return torch.optim.AdamW(groups, settings.rate)

    def pace(self, settings: Settings, step: int, steps: int) -> float:
        done = (step + 0.5) / steps
        return min(10 * done, (1 + math.cos(math.pi * done)) / 2)

    def losses(self, batch: Sequence[int], epoch: int) -> Iterator[Tensor]:
        """Minus the bits that each fixation gains over a uniform map, under its own window's density."""
        for i in batch:
            mirrored = self.network.training and (i + epoch) % 2 == 1
            logs, (places, weights) = (
                self.network(*self._inputs(i, mirrored), mirrored=mirrored),
                self.data.fixations(i),
            )
            where = torch.from_numpy(places * np.array([-1 if mirrored else 1, 1], np.float32)).to(
                logs.device
            )
            found = F.grid_sample(logs[None], where[None, None], padding_mode="border", align_corners=False)[
                0, :, 0
            ]
            yield -(found * torch.from_numpy(weights / self.mass).to(found)).sum() / (
                len(batch) * math.log(2)
            )

    def test_maps(self, scenes: Sequence[int]) -> np.ndarray:
        """(scene, window, row, column), padded with NaN."""
        maps = [self.network(*self._inputs(i, False)).exp().cpu().numpy() for i in scenes]
        padded = np.full(
            (len(maps), *np.max([one.shape for one in maps] or [(0, 0, 0)], axis=0)), np.nan, np.float16
        )
        for target, one in zip(padded, maps, strict=True):
            target[:, : one.shape[1], : one.shape[2]] = one
        return padded

    def save(self, folder: Path) -> None:
        """A backbone from the hub is found again by its name. One from a folder goes with the model."""
        if Path(self.source).expanduser().exists():
            (folder / OWN_BACKBONE).mkdir(exist_ok=True)
            shutil.copyfile(self.file, folder / OWN_BACKBONE / WEIGHTS)
            shutil.copyfile(self.file.with_name(dino.CONFIG), folder / OWN_BACKBONE / dino.CONFIG)

    @staticmethod
    def read(folder: Path, backbone: str | None, device: torch.device) -> Readout:
        settings = saved.read_settings(folder)
        source = backbone or _source(folder, settings)
        features_of = dino.read_dino(file := dino.dino_file(source))
        _check_backbone(dino.checksum(file), source, folder, settings)
        with reading(folder / WEIGHTS, "a readout model's weights"), torch.random.fork_rng(devices=[]):
            (head := _head(features_of, settings)).load_state_dict(_state(folder))
        return Readout(features_of.placed(device), head.to(device)).eval()


def _head(backbone: dino.Dino, settings: Settings) -> Head:
    windows = len(settings.windows.shares) if settings.windows else 1
    return Head(backbone.channels, windows, len(settings.bands) if settings.shown else 0)


def _source(folder: Path, settings: Settings) -> str:
    return str(folder / OWN_BACKBONE) if (folder / OWN_BACKBONE).is_dir() else settings.backbone


def _check_backbone(digest: str, source: object, folder: Path, settings: Settings) -> None:
    if digest != settings.backbone_digest:
        raise InputError(
            f"{source} is not the backbone that the model in {folder} was trained on, which is {settings.backbone}."
        )


def _state(folder: Path) -> State:
    with reading(folder / WEIGHTS, "a readout model's weights"):
        state = safetensors.torch.load_file(folder / WEIGHTS)
    return {
        name: t.float() * state.get(name + SCALE, 1) for name, t in state.items() if not name.endswith(SCALE)
    }


def _inherited(start: Start, settings: Settings) -> State:
    """All that still fits. Other windows each begin as the mean of the old ones, and other bands get a new branch."""
    state, old, new = _state(start.folder), start.settings.windows, settings.windows
    if (start.settings.bands, start.settings.shown) != (settings.bands, settings.shown):
        state = {name: tensor for name, tensor in state.items() if not name.startswith(("branch", "band_"))}
    if not (old and new and (old.unit, old.starts, old.stops) == (new.unit, new.starts, new.stops)):
        shares, n = torch.tensor(old.shares if old else [1.0]), len(new.shares) if new else 1
        for name in (name for name in state if "by_window" in name):
            mean = torch.tensordot(shares, state[name].unflatten(0, (len(shares), -1)), 1)
            state[name] = torch.cat([mean] * n)
    return state
