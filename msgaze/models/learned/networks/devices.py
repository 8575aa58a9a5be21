"""Running networks inside Dask tasks: loaded once in each process, and on the task's own thread."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import threadpoolctl
import torch

from msgaze.core.errors import InputError, StoreError, choose
from msgaze.models.learned.networks.architectures import ARCHITECTURES
from msgaze.models.learned.networks.dino import Dino, is_dino, read_dino
from msgaze.models.learned.networks.vgg import VGG, read_vgg
from msgaze.models.learned.networks.viewings import Shown, inputs
from msgaze.models.learned.saved import PRETRAINED, WEIGHTS, Loading, read_settings
from msgaze.store.location import stamp

_MOST_SCALING = 50
_LOADING = threading.Lock()


def device(name: str) -> torch.device:
    try:
        return torch.zeros(1, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(
            f"PyTorch cannot use the device {name!r} here ({cause}). Use cpu, or a build of PyTorch for that device."
        ) from None


def read_model(backbone: str | None, file: Path, where: torch.device) -> torch.nn.Module:
    name = choose("architecture", read_settings(file.parent).model, ARCHITECTURES)
    return ARCHITECTURES[name].read(file.parent, backbone, where)


def read_backbone(file: Path, where: torch.device) -> VGG | Dino:
    return read_dino(file).placed(where) if is_dino(file) else read_vgg(file).to(where)


def predict(loading: Loading, image: np.ndarray, scene: str, colour: bool) -> np.ndarray:
    """A saved MLNet's map of one fitted image."""
    network: Any = _model(*loading)
    if not colour:
        _check_scale(image, network.backbone.mean, network.backbone.sd, scene)
    with one_thread():
        return network(torch.from_numpy(image)[None].to(loading.device))[0].cpu().numpy()


def densities(
    loading: Loading, image: np.ndarray, scene: str, size: tuple[int, int], shown: Shown
) -> np.ndarray:
    """A saved readout model's densities (window, row, column) for one scene."""
    network: Any = _model(*loading)
    with one_thread():
        given = inputs(image, scene, size, network.backbone.patch, shown)
        if shown:
            _check_scale(given[1].numpy(), network.head.band_mean, network.head.band_sd, scene)
        return network(*(tensor.to(loading.device) for tensor in given)).cpu().numpy()


def _check_scale(image: np.ndarray, mean: torch.Tensor, sd: torch.Tensor, scene: str) -> None:
    ours, theirs = float(np.sqrt(np.mean(image**2))), float((mean**2 + sd**2).mean().sqrt())
    if ours and not 1 / _MOST_SCALING < ours / theirs < _MOST_SCALING:
        raise InputError(
            f"The bands of scene {scene} are about {ours:.3g}, but the model learnt from values of about {theirs:.3g}. "
            "Scale the cube as in training."
        )


def local_features(file: Path, known: str, where: str, image: np.ndarray) -> np.ndarray:
    """Of one image: (row, column, channel)."""
    with _LOADING:
        network: Any = _loaded(read_backbone, file, known, where)
    with one_thread():
        return (
            network.local(torch.from_numpy(image)[None].to(where))[0].permute(1, 2, 0).float().cpu().numpy()
        )


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`a @ b`. NumPy's would start threads, which can be stopped only for the whole process."""
    with one_thread():
        return (torch.from_numpy(a) @ torch.from_numpy(b if b.flags.writeable else b.copy())).numpy()


@contextmanager
def one_thread() -> Iterator[None]:
    with _one_thread(), torch.inference_mode():
        yield


@contextmanager
def _one_thread() -> Iterator[None]:
    """OpenMP's limit holds for the calling thread alone, so the user's own PyTorch settings stay as they are."""
    torch.get_num_threads()  # A thread's first call would reset the limit.
    with _pools().limit(limits=1, user_api="openmp"):
        yield


@cache
def _pools() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()


def _model(folder: Path | None, known: str, where: str, backbone: str | None) -> torch.nn.Module:
    file = (folder or PRETRAINED) / WEIGHTS
    with _LOADING:
        return _loaded(read_model, file, known if folder else stamp([file]), where, backbone)


@lru_cache(maxsize=16)
def _loaded(
    read: Callable[..., torch.nn.Module], file: Path, known: str, where: str, *first: Any
) -> torch.nn.Module:
    if not file.exists() or stamp([file]) != known:
        raise StoreError(f"{file} has changed or gone since it was opened, or this machine cannot see it.")
    with _one_thread():
        return read(*first, file, device(where))
