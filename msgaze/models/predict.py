"""Saliency maps from images."""

from collections.abc import Callable
from functools import partial

import numpy as np
import xarray as xr

from msgaze import blocks, schema
from msgaze.errors import InputError, choose
from msgaze.imaging.bands import cube_of, in_rgb_order
from msgaze.imaging.resample import resized
from msgaze.maps.heatmap import ABSENT
from msgaze.models.bms import bms
from msgaze.models.rare import rare
from msgaze.models.signature import signature

Model = str | Callable[[np.ndarray], np.ndarray]
MODELS = {"rare": rare, "signature": signature, "bms": bms}
"""Each takes an image (band, y, x) and whether it is RGB, and returns a map at the size that it works in."""
_SMALLEST = 8


def predict(
    images: xr.Dataset | xr.DataArray, model: Model = "rare", *, per_band: bool = False
) -> xr.DataArray:
    """A saliency map for each image, at its size.

    The built-in models give maps from 0 to 1. For an image that is flat, under 8x8 pixels or has NaN in it,
    they give NaN, which `score` and `compare` pass on.

    Parameters
    ----------
    images
        (scene, band, y, x): `rgb(ds)`, or a cube, whose bands then count together.
    model
        "rare" (RARE2012-style), "signature" or "bms". Or a function from a float32 array (band, y, x) to a
        map (y, x) of the same size.
    per_band
        Predict from each band alone, as an image with one band.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.predict(mg.simulate.study(scenes=2).cube, "rare", per_band=True).dims
    ('scene', 'band', 'y', 'x')
    """
    cube = cube_of(images)
    together = "band" in cube.dims and not per_band
    cube, colour = in_rgb_order(cube) if together else (cube, False)
    if callable(model):
        name, function = getattr(model, "__name__", "custom"), partial(_own, model)
    else:
        name, function = choose("model", model, MODELS), partial(_built_in, model, colour)
    inputs = {"images": blocks.planes(cube, *["band"] * together)}
    canvas = {dim: cube.sizes[dim] for dim in schema.PLANE}
    maps = blocks.per_scene(partial(_predict, function), inputs, cube, canvas, np.float32)
    return maps.rename(name if name.isidentifier() else "custom").assign_attrs(
        {} if callable(model) else ABSENT, model=name
    )


def _predict(function: Callable[..., None], scene: blocks.Scene, out: np.ndarray, images: np.ndarray) -> None:
    for index in np.ndindex(out.shape[:-2]):
        function(scene, images[index].reshape(-1, *scene.shape), out[index])


def _built_in(model: str, colour: bool, scene: blocks.Scene, image: np.ndarray, out: np.ndarray) -> None:
    ranges = np.ptp(image, axis=(1, 2))
    if min(scene.shape) < _SMALLEST or not np.isfinite(ranges).all() or not ranges.any():
        out[...] = np.nan
        return
    plane = resized(MODELS[model](image.astype(np.float32, copy=False), colour), scene.shape)
    low, high = plane.min(), plane.max()
    plane -= low
    np.divide(plane, (high - low) or 1, out=out)


def _own(
    model: Callable[[np.ndarray], np.ndarray], scene: blocks.Scene, image: np.ndarray, out: np.ndarray
) -> None:
    plane = np.asarray(model(np.array(image, np.float32)))
    if plane.shape not in (scene.shape, (1, *scene.shape)):
        raise InputError(
            f"The model gave the shape {plane.shape} for scene {scene.label}, whose image is {image.shape} "
            "(band, y, x). Return a map (y, x) of the image's size."
        )
    out[...] = plane.reshape(scene.shape)
