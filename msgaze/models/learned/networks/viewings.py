"""A study as the readout model learns from it: images in their own proportions, and fixations by window."""

import hashlib
from functools import partial

import numpy as np
import torch
import xarray as xr

from msgaze.core import blocks
from msgaze.core.errors import InputError
from msgaze.core.progress import tracked
from msgaze.imaging.bands import cube_of, shown_bands
from msgaze.imaging.letterbox import Size, in_patches, scaled
from msgaze.imaging.views import Bands, View
from msgaze.maps import points as pt
from msgaze.maps import weights as weighting
from msgaze.models.learned.networks.cache import name_of
from msgaze.models.learned.networks.examples import Scenes
from msgaze.models.learned.networks.readout import FINE
from msgaze.models.learned.saved import USUAL_EDGES, Windows, check_image

Shown = tuple[list[int], bool] | None


def inputs(image: np.ndarray, scene: str, size: Size, patch: int, shown: Shown) -> list[torch.Tensor]:
    """The colour image for the backbone and, unless that is all there is, every band for the branch."""
    frame = in_patches(image.shape[1:], size, patch)
    colour = image if shown is None else View(tuple(shown[0]), True, shown[1])(image)
    arrays = [check_image(scaled(colour, frame), scene, True)]
    if shown is not None:
        arrays.append(
            check_image(scaled(image, (frame[0] // patch * FINE, frame[1] // patch * FINE)), scene, False)
        )
    return list(map(torch.from_numpy, arrays))


class Viewings(Scenes):
    def __init__(
        self, ds: xr.Dataset, size: Size, patch: int, bands: Bands, weights: weighting.Weights
    ) -> None:
        given, name = weighting.resolve(ds, weights)
        if (given is None or "window" not in given.dims) and weighting.ordered(ds):
            usual = weighting.window(ds, edges_index=USUAL_EDGES)
            given = usual if given is None else usual * given.reset_coords(drop=True)
        self.points = points = pt.weighted_points(ds, given, name)
        if "window" in points.dims and "window_unit" not in points.coords:
            raise InputError(
                "The weights' dim `window` has lost its coordinates. Make it with weights.window."
            )
        windowed = ["window"] * ("window" in points.dims)
        kernel = partial(_gathered, points.sizes.get("window", 1))
        gaze = blocks.per_scene(
            kernel, {"points": pt.as_input(points, ("observer", "task"), *windowed)}, ds, {}, object
        )
        super().__init__(ds, size, bands, gaze)
        self.patch, self.settings, self.names = patch, points.attrs, dict[int, str]()
        self.shown = None if self.view.colour else shown_bands(self._chosen(ds))

    def _chosen(self, ds: xr.Dataset) -> xr.DataArray:
        cube = cube_of(ds)
        return (cube if "band" in cube.dims else cube.expand_dims("band")).isel(band=list(self.view.bands))

    def inputs(self, index: int) -> list[torch.Tensor]:
        return inputs(self._pixels(index), self._scene(index).label, self.size, self.patch, self.shown)

    def fixations(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """Places (point, 2) as x and y from -1 to 1, and their weights (window, point)."""
        return self._gaze[self._rows[index]]

    def windows(self, scenes: list[int]) -> Windows | None:
        if "window" not in self.points.dims:
            return None
        masses = sum(self.fixations(i)[1].sum(axis=1) for i in scenes)
        starts, stops, units = (
            self.points[f"window_{part}"].values.tolist() for part in ("start", "stop", "unit")
        )
        return Windows(unit=units[0], starts=starts, stops=stops, shares=(masses / np.sum(masses)).tolist())

    def fingerprint(self) -> str:
        """As that of `GazeDataset`. It notes each image's name in the cache on the way."""
        digest = hashlib.sha256(repr(self.scenes).encode())
        for index in tracked(range(len(self)), "reading"):
            self.names[index], *others = map(name_of, self.inputs(index))
            digest.update("".join([self.names[index], *others]).encode())
            digest.update(b"".join(part.tobytes() for part in self.fixations(index)))
        return digest.hexdigest()[:32]


def _gathered(windows: int, scene: blocks.Scene, out: np.ndarray, points: np.ndarray) -> None:
    for index in np.ndindex(out.shape):
        own = points[index].reshape(windows, -1, 3)
        weights = np.nan_to_num(own[..., pt.WEIGHT])
        used = weights.any(axis=0)
        places = (np.floor(own[0, used, :2]) + 0.5) / (scene.width, scene.height) * 2 - 1
        out[index] = (places.astype(np.float32), weights[:, used]) if used.any() else None
