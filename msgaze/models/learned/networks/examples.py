"""A study as a PyTorch dataset."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError
from msgaze.core.progress import tracked
from msgaze.core.resizing import resized
from msgaze.imaging.bands import cube_of
from msgaze.imaging.letterbox import Size, fitted
from msgaze.imaging.views import Bands, View
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur
from msgaze.maps.crowd import sum_by
from msgaze.maps.weights import Weights, fixation_points
from msgaze.models.learned.saved import SIZE, STRIDE, check_image


class Scenes:
    """The chosen bands of the scenes that have gaze. `gaze` has an object for each scene, and None for the others."""

    settings: dict[str, Any]

    def __init__(self, ds: xr.Dataset, size: Size, bands: Bands, gaze: xr.DataArray) -> None:
        schema.check_limits(dict(zip(schema.PLANE, size, strict=True)), "The size")
        if gaze.dims != ("scene",):
            raise InputError(
                f"Training needs one map for each scene, but the maps would have the dims {gaze.dims}."
            )
        cube = cube_of(ds)
        cube = cube if "band" in cube.dims else cube.expand_dims("band")
        self.size, self.view = (size[0], size[1]), View.of(cube, bands)
        self.bands = (
            list(schema.RGB) if self.view.colour else [str(cube["band"].values[i]) for i in self.view.bands]
        )
        self._gaze, self._cubes = gaze.values, blocks.slicer(cube.transpose(*schema.CUBE.dims))
        self._table = schema.scenes(ds)
        self._rows = [row for row, points in enumerate(self._gaze) if points is not None]
        self.scenes: Sequence[str] = [str(label) for label in self._table["label"][self._rows]]

    def __len__(self) -> int:
        return len(self._rows)

    def _scene(self, index: int) -> blocks.Scene:
        return blocks.Scene(*self._table[self._rows[index]].item())

    def _pixels(self, index: int) -> np.ndarray:
        scene = self._scene(index)
        return self.view(self._cubes(np.s_[self._rows[index], :, : scene.height, : scene.width]))


class GazeDataset(Scenes, torch.utils.data.Dataset[tuple[torch.Tensor, torch.Tensor]]):
    """Pairs of an image (band, y, x) and its heat map (y / stride, x / stride), which peaks at 1.

    Both are scaled to fit `size` and centred. Images are read, and maps drawn, when they are asked for. Observers
    and tasks are pooled. Scenes without a fixation that weighs anything are left out; `scenes` lists the rest.

    Parameters
    ----------
    ds
        A dataset with images and fixations.
    size
        (height, width) of the images in pixels; both are multiples of `stride`.
    bands
        "rgb", "all", "visible", or bands by name.
    weights, sigma_px
        As in `heatmap`, with one value each.
    stride
        How many times smaller each side of a heat map is.

    Examples
    --------
    >>> import msgaze as mg
    >>> from msgaze.nn import GazeDataset
    >>> image, target = GazeDataset(mg.simulate.study(scenes=2), size=(48, 64), weights="order_decay(p=40)")[0]
    >>> tuple(image.shape), tuple(target.shape), float(target.max())
    ((3, 48, 64), (6, 8), 1.0)
    """

    def __init__(
        self,
        ds: xr.Dataset,
        *,
        size: Size = SIZE,
        bands: Bands = "rgb",
        weights: Weights = None,
        sigma_px: float | None = None,
        stride: int = STRIDE,
    ) -> None:
        if stride < 1 or min(size) < stride or size[0] % stride or size[1] % stride:
            raise InputError(f"The size {size[0]}x{size[1]} must be a multiple of {stride} on both sides.")
        points, blur = fixation_points(ds, weights), Blur.of(ds, sigma_px)
        inputs = {"points": pt.as_input(points, ("observer", "task")), "gaussian": blur.gaussian}
        super().__init__(ds, size, bands, blocks.per_scene(_gathered, inputs, ds, {}, object))
        self.stride, self.settings = stride, blur.attrs | points.attrs

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        return self.image(index), self.target(index)

    def image(self, index: int) -> torch.Tensor:
        image = fitted(self._pixels(index), self.size)
        return torch.from_numpy(check_image(image, self._scene(index).label, self.view.colour))

    def target(self, index: int) -> torch.Tensor:
        pixels, weights, gaussian = self._gaze[self._rows[index]]
        plane = np.zeros(self._scene(index).shape, np.float32)
        pt.draw(plane, pixels.astype(np.int64), weights.astype(np.float64), gaussian)
        small = resized(
            fitted(plane[None], self.size)[0], (self.size[0] // self.stride, self.size[1] // self.stride)
        )
        return torch.from_numpy(small / small.max())

    def fingerprint(self) -> str:
        """A text that changes when any image or target does, and not when the store is moved. It reads them all."""
        digest = hashlib.sha256(repr(self.scenes).encode())
        for index in tracked(range(len(self)), "reading"):
            for part in self[index]:
                digest.update(part.numpy().tobytes())
        return digest.hexdigest()[:32]


def _gathered(scene: blocks.Scene, out: np.ndarray, points: np.ndarray, gaussian: np.ndarray) -> None:
    """A scene's fixated pixels, in 8 bytes each."""
    for index in np.ndindex(out.shape):
        pixels, weights = sum_by(*pt.to_pixels(blocks.at(points, index), scene.width))
        out[index] = None
        if len(weights):
            weights = (weights / pt.unit(weights)).astype(np.float32)
            out[index] = pixels.astype(np.uint32), weights, blocks.at(gaussian, index).copy()
