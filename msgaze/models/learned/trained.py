"""A trained model, as `predict` takes it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, reading, some
from msgaze.core.names import PathLike
from msgaze.imaging.bands import cube_of, rgb
from msgaze.imaging.letterbox import Size, fitted, restored
from msgaze.maps import grid
from msgaze.maps.mixture import LEAST_UNIFORM
from msgaze.maps.weights import window_coords
from msgaze.models.learned.memory import Memory
from msgaze.models.learned.saved import (
    PRETRAINED,
    READOUT,
    TEST_MAPS,
    WEIGHTS,
    Loading,
    Settings,
    check_image,
    is_model,
    read_settings,
)
from msgaze.store.location import stamp

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class TrainedModel:
    """A saved model. `settings` has how it was trained, its `history` of losses and its `split` of the scenes."""

    folder: Path
    device: str
    settings: Settings = field(repr=False)
    stamp: str = field(repr=False)
    backbone: str | None = None

    @property
    def name(self) -> str:
        return READOUT if self.folder == PRETRAINED.resolve() else self.folder.name

    @property
    def windows(self) -> dict[str, Any]:
        """The coordinates of its maps by window."""
        if (own := self.settings.windows) is None:
            raise InputError(
                f"{self.name} has no windows. A readout model has, if its fixations' order was known."
            )
        return window_coords(own.starts, own.stops, own.unit)

    def memory(self, images: xr.DataArray) -> Memory:
        """What tells which of these images trained or validated it."""
        seen = xr.Dataset(coords={"scene": self.settings.seen})
        learnt = dict(zip(self.settings.seen, self.settings.captures or schema.captures(seen), strict=True))
        captures, cut = set(learnt.values()), any(label != capture for label, capture in learnt.items())
        # A thumbnail does not show that one image is a part of another, so other cuts of a capture go by its name.
        labels = [
            label
            for label, capture in zip(
                map(str, schema.scenes(images)["label"]), schema.captures(images), strict=True
            )
            if (
                self.settings.learnt is None
                if label in learnt
                else capture in captures and (cut or label != capture)
            )
        ]
        return Memory.read(self.settings.learnt, labels, self.settings.seen + self.settings.inherited)

    def network(self) -> "torch.nn.Module":
        """The PyTorch module, in evaluation mode."""
        from msgaze.models.learned.networks import devices

        return devices.read_model(self.backbone, self.folder / WEIGHTS, devices.device(self.device))

    def images(self, ds: xr.Dataset) -> xr.DataArray:
        """What this model is to see of a study."""
        return rgb(ds) if self.settings.bands == list(schema.RGB) else cube_of(ds)

    def test_maps(self, ds: xr.Dataset, shares: Sequence[float] | None = None) -> xr.DataArray:
        """The maps of the test scenes, which training saved. `ds` is the study that the model was trained on.

        `shares` mix a readout model's windows, in place of those of its training.
        """
        if not (scenes := self.settings.split["test"]) or not (self.folder / TEST_MAPS).exists():
            raise InputError(f"{self.name} was saved without maps of test scenes.")
        if missing := sorted(set(scenes) - set(schema.scenes(ds)["label"])):
            raise InputError(f"The dataset lacks {some(missing)}, which are test scenes of {self.folder}.")
        like = ds.sel(scene=scenes)
        with reading(self.folder / TEST_MAPS, "maps"):
            planes = np.load(self.folder / TEST_MAPS)
        core = ("part", "row", "column")[4 - planes.ndim :]
        kernel = (
            partial(_mixed, shares or self._shares)
            if "part" in core
            else partial(_enlarge, self.settings.size)
        )
        inputs = {"small": blocks.Input(xr.DataArray(planes, dims=("scene", *core)), core)}
        return blocks.per_scene(kernel, inputs, like, schema.canvas_of(like), np.float32, lazy=True).rename(
            self.name
        )

    @property
    def _shares(self) -> list[float]:
        return self.settings.windows.shares if self.settings.windows else [1.0]

    def in_order(self, cube: xr.DataArray) -> xr.DataArray:
        """The bands that the model was trained on, in their order."""
        wanted, cube = self.settings.bands, cube if "band" in cube.dims else cube.expand_dims("band", -3)
        if "band" not in cube.indexes and cube.sizes["band"] == len(wanted):
            return cube
        have = list(map(str, cube["band"].values))
        if not set(wanted) <= set(have):
            remedy = "Give it rgb(ds)" if wanted == list(schema.RGB) else "Use a store with those"
            raise InputError(
                f"{self.name} was trained on the bands {some(wanted, 10)}, but the images have {some(have, 10)}. "
                f"{remedy}, or train a model on these with --bands (bands=)."
            )
        cube = cube if have == wanted else cube.isel(band=[have.index(band) for band in wanted])
        trained = self.settings.wavelength_nm
        if trained and "wavelength_nm" in cube.coords and (abs(cube["wavelength_nm"] - trained) > 1).any():
            raise InputError(
                f"{self.name} was trained at {some(trained, 10)} nm, but the images' bands of those names are at "
                f"{some(cube['wavelength_nm'].values, 10)} nm. Train a model on these with --bands (bands=)."
            )
        return cube

    def painter(self, skipped: Memory | None) -> partial[None]:
        """It fills a plane, or one for each window."""
        own = self.folder != PRETRAINED.resolve()
        loading = Loading(
            self.folder if own else None, self.stamp if own else self.settings.job, self.device, self.backbone
        )
        if self.settings.model == READOUT:
            paint = partial(_readout, loading, self.settings.size, self.settings.shown, self._shares)
        else:
            paint = partial(_mlnet, loading, self.settings.size, self.settings.bands == list(schema.RGB))
        return partial(_unless_learnt, skipped, paint)


def load_model(folder: PathLike, *, device: str = "cpu", backbone: PathLike | None = None) -> TrainedModel:
    """Open the folder that `train` wrote. Its weights are read where they are used, once in each process.

    Parameters
    ----------
    folder
        The model's folder, or "readout" for the pretrained one.
    device
        Where it predicts, as in `train`.
    backbone
        A folder with a readout model's backbone, on a machine that cannot download it.

    Returns
    -------
    TrainedModel
        A model for `predict` and `score`. Its `settings` have how it was trained, its `history` of losses and its
        `split` of the scenes. `network()` gives the PyTorch module.
    """
    if isinstance(folder, str) and folder.removeprefix("msgaze:") == READOUT and not is_model(folder):
        folder = PRETRAINED
    settings, path = read_settings(folder), Path(folder).expanduser().resolve()
    if backbone is not None and Path(backbone).expanduser().exists():
        backbone = Path(backbone).expanduser().resolve()
    with reading(path / WEIGHTS, "a model's weights"):
        return TrainedModel(
            path, device, settings, stamp([path / WEIGHTS]), None if backbone is None else str(backbone)
        )


def _unless_learnt(
    skipped: Memory | None, paint: partial[None], scene: blocks.Scene, image: np.ndarray, out: np.ndarray
) -> None:
    if skipped and skipped.has(scene, image):
        out.fill(np.nan)
    else:
        paint(scene, image, out)


def _mlnet(
    loading: Loading, size: Size, colour: bool, scene: blocks.Scene, image: np.ndarray, out: np.ndarray
) -> None:
    from msgaze.models.learned.networks import devices

    inside = check_image(fitted(image, size), scene.label, colour)
    _enlarge(size, scene, out, devices.predict(loading, inside, scene.label, colour))


def _enlarge(size: Size, scene: blocks.Scene, out: np.ndarray, small: np.ndarray) -> None:
    plane = restored(small, size, scene.shape)
    np.divide(plane, plane.max() or 1, out=out)


def _readout(
    loading: Loading,
    size: Size,
    shown: Any,
    shares: list[float],
    scene: blocks.Scene,
    image: np.ndarray,
    out: np.ndarray,
) -> None:
    from msgaze.models.learned.networks import devices

    _mixed(shares, scene, out, devices.densities(loading, image, scene.label, size, shown))


def _mixed(shares: Sequence[float], _: blocks.Scene, out: np.ndarray, small: np.ndarray) -> None:
    """From densities (window, row, column) that may be padded."""
    small = small[:, : np.isfinite(small[0, :, 0]).sum(), : np.isfinite(small[0, 0]).sum()].astype(np.float32)
    pairs = zip(small, out, strict=True) if out.ndim == 3 else [(np.einsum("w,wyx->yx", shares, small), out)]
    for density, plane in pairs:
        grid.enlarge(density, LEAST_UNIFORM, plane)
