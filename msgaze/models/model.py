"""What a model is: anything that gives a study's scenes their maps."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, need
from msgaze.core.resizing import resized
from msgaze.imaging.bands import in_rgb_order, rgb
from msgaze.imaging.resample import resized_map
from msgaze.maps.center_bias import center_bias
from msgaze.maps.values import ABSENT, as_linear
from msgaze.models.classic.bms import bms
from msgaze.models.classic.rare import rare
from msgaze.models.classic.signature import signature
from msgaze.models.learned.memory import Memory
from msgaze.models.learned.trained import TrainedModel
from msgaze.store.location import stamp

CLASSIC = {"rare": rare, "signature": signature, "bms": bms}
"""Each takes an image (band, y, x) and whether it is RGB, and returns a map at the size that it works in."""
CENTER_BIAS = "center-bias"
Own = Callable[[Any], Any]
"""A user's function of an array (band, y, x), or their PyTorch module."""
Painter = Callable[[blocks.Scene, np.ndarray, np.ndarray], None]
"""Fills its last argument with an image's map."""
_SMALLEST = 8


@dataclass(frozen=True, eq=False, kw_only=True)
class Model(ABC):
    """`logs` says whether the maps hold logarithms. With None, the values of each map decide."""

    name: str
    logs: bool | None = None

    @property
    def undeclared(self) -> bool:
        """Whether these are the user's own maps, of which nothing has been said."""
        return False

    def maps(self, ds: xr.Dataset) -> xr.DataArray:
        """The maps to score against a study's gaze."""
        return self.declared(self._maps(ds).rename(self.name))

    def declared(self, maps: xr.DataArray) -> xr.DataArray:
        return maps if self.logs is None else as_linear(maps, self.logs)

    @abstractmethod
    def _maps(self, ds: xr.Dataset) -> xr.DataArray: ...


@dataclass(frozen=True, eq=False)
class Given(Model):
    """Finished maps."""

    array: xr.DataArray

    @property
    def undeclared(self) -> bool:
        return self.logs is None

    def _maps(self, ds: xr.Dataset) -> xr.DataArray:
        return self.array


@dataclass(frozen=True, eq=False)
class CenterBias(Model):
    def _maps(self, ds: xr.Dataset) -> xr.DataArray:
        return center_bias(ds)


@dataclass(frozen=True, eq=False)
class Uniform(Model):
    def _maps(self, ds: xr.Dataset) -> xr.DataArray:
        return blocks.per_scene(_uniform, {}, ds, schema.canvas_of(ds), np.float32, lazy=True)


def _uniform(_: blocks.Scene, out: np.ndarray) -> None:
    out.fill(1 / out.size)


@dataclass(frozen=True, eq=False)
class ImageModel(Model):
    def images(self, ds: xr.Dataset) -> xr.DataArray:
        """What the model sees of a study, unless it is shown something else."""
        return rgb(ds)

    @abstractmethod
    def predict(self, cube: xr.DataArray, per_band: bool = False) -> xr.DataArray: ...

    def _maps(self, ds: xr.Dataset) -> xr.DataArray:
        return self.predict(self.images(ds))


@dataclass(frozen=True, eq=False)
class Function(ImageModel):
    """A classic model by its name, or the user's function. It takes any bands."""

    function: str | Own
    any_aspect: bool = False

    @property
    def may_be_absent(self) -> bool:
        return isinstance(self.function, str)

    @property
    def undeclared(self) -> bool:
        return self.logs is None and callable(self.function)

    def painter(self, colour: bool) -> Painter:
        if isinstance(self.function, str):
            return partial(_classic, self.function, colour)
        # Dask knows an importable function by its name alone. The stamp makes an edit to its file a new job.
        file = getattr(inspect.getmodule(getattr(self.function, "func", self.function)), "__file__", None)
        known = stamp([Path(file)] if file and Path(file).exists() else [])
        return partial(_own, self.function, known, self.any_aspect)

    def predict(self, cube: xr.DataArray, per_band: bool = False) -> xr.DataArray:
        together = "band" in cube.dims and not per_band
        cube, colour = in_rgb_order(cube) if together else (cube, False)
        maps = _painted(self.painter(colour), blocks.planes(cube, *["band"] * together))
        return maps.rename(self.name).assign_attrs(ABSENT if self.may_be_absent else {}, model=self.name)


@dataclass(frozen=True, eq=False)
class Network(ImageModel):
    """A model that `train` saved. Scenes that it has learnt from would flatter it, and are never scored."""

    trained: TrainedModel
    per_window: bool = False

    def images(self, ds: xr.Dataset) -> xr.DataArray:
        return self.trained.images(ds)

    def predict(self, cube: xr.DataArray, per_band: bool = False) -> xr.DataArray:
        if per_band:
            raise InputError(
                f"{self.name} sees the bands that it was trained on, so per_band does not apply."
            )
        cube = self.trained.in_order(cube)
        maps, memory = self._painted(cube, None), self.trained.memory(cube)
        return maps.assign_coords({memory.name: blocks.chunked_like(memory.of(cube).variable, maps)})

    def _maps(self, ds: xr.Dataset) -> xr.DataArray:
        cube = self.trained.in_order(self.images(ds))
        return self._painted(cube, self.trained.memory(cube)).assign_attrs(ABSENT)

    def _painted(self, cube: xr.DataArray, skipped: Memory | None) -> xr.DataArray:
        need("torch", "torch")
        windows = self.trained.windows if self.per_window else {}
        more = {"window": len(windows["window"])} if windows else {}
        maps = _painted(self.trained.painter(skipped), blocks.planes(cube, "band"), 4, **more)
        return maps.assign_coords(windows).rename(self.name).assign_attrs(model=self.name)


def _painted(
    painter: Painter, images: blocks.Input, most_scenes: int | None = None, **more: int
) -> xr.DataArray:
    cube = images.array
    kernel, out = (
        partial(_predict, painter, len(images.core)),
        more | {dim: cube.sizes[dim] for dim in schema.PLANE},
    )
    return blocks.per_scene(kernel, {"images": images}, cube, out, np.float32, most_scenes=most_scenes)


def _predict(painter: Painter, n_core: int, scene: blocks.Scene, out: np.ndarray, images: np.ndarray) -> None:
    for index in np.ndindex(images.shape[:-n_core]):
        painter(scene, images[index].reshape(-1, *scene.shape), out[index])


def _classic(model: str, colour: bool, scene: blocks.Scene, image: np.ndarray, out: np.ndarray) -> None:
    ranges = np.ptp(image, axis=(1, 2))
    if min(scene.shape) < _SMALLEST or not np.isfinite(ranges).all() or not ranges.any():
        out[...] = np.nan
        return
    plane = resized(CLASSIC[model](image.astype(np.float32, copy=False), colour), scene.shape)
    low, high = plane.min(), plane.max()
    plane -= low
    np.divide(plane, (high - low) or 1, out=out)


def _own(
    model: Own, _stamp: str, any_aspect: bool, scene: blocks.Scene, image: np.ndarray, out: np.ndarray
) -> None:
    result = model(np.array(image, np.float32))
    result = result.detach().cpu().double() if hasattr(result, "detach") else result  # A tensor.
    try:
        given = np.asarray(result)
    except (ValueError, TypeError, RuntimeError):
        given = np.array(None)
    if given.dtype.kind not in "biuf":
        raise InputError(
            f"The model gave a {type(result).__name__} for scene {scene.label}. Return one array or tensor of "
            "real numbers."
        )
    plane = given.squeeze()
    if plane.shape == out.squeeze().shape:
        out[...] = plane.reshape(scene.shape)
        return
    if plane.ndim != 2 or plane.shape[::-1] == scene.shape or not (any_aspect or _to_scale(plane, scene)):
        raise InputError(
            f"The model gave the shape {given.shape} for scene {scene.label}, whose image is {image.shape} "
            "(band, y, x). Return one map (y, x) in the image's proportions. If the model stretches its input, "
            "stretch the map back, or pass --resize."
        )
    out[...] = resized_map(plane.astype(np.float32), scene.shape)
    if plane.min() == -np.inf:  # The logarithm of 0, which interpolation turns into NaN.
        out[np.isnan(out)] = -np.inf


def _to_scale(plane: np.ndarray, scene: blocks.Scene) -> bool:
    """Whether one factor gives both of the plane's sides, each rounded up or down."""
    (h, w), (height, width) = plane.shape, scene.shape
    return abs(h * width - w * height) < height + width and (h - w) * (height - width) >= 0
