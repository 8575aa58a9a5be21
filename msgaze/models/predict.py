"""Saliency maps from images."""

import inspect
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from msgaze import blocks, schema
from msgaze.errors import InputError, choose, need
from msgaze.imaging.bands import cube_of, in_rgb_order
from msgaze.imaging.resample import resized
from msgaze.learning.settings import is_model
from msgaze.learning.trained import TrainedModel, load_model
from msgaze.maps.heatmap import ABSENT
from msgaze.models.bms import bms
from msgaze.models.rare import rare
from msgaze.models.signature import signature
from msgaze.names import PathLike
from msgaze.store.location import stamp

Model = PathLike | TrainedModel | Callable[[np.ndarray], np.ndarray]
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
        "rare" (RARE2012-style), "signature" or "bms". Or a model that `train` saved, or its folder. Or a function
        from a float32 array (band, y, x) to a map (y, x) of the same size.
    per_band
        Predict from each band alone, as an image with one band.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.predict(mg.simulate.study(scenes=2).cube, "rare", per_band=True).dims
    ('scene', 'band', 'y', 'x')
    """
    cube, model = cube_of(images), resolved(model)
    if isinstance(model, TrainedModel):
        return _trained(cube, model, per_band)
    together = "band" in cube.dims and not per_band
    cube, colour = in_rgb_order(cube) if together else (cube, False)
    name, function = model_name(model), predictor(model, colour)
    inputs = {"images": blocks.planes(cube, *["band"] * together)}
    canvas = {dim: cube.sizes[dim] for dim in schema.PLANE}
    maps = blocks.per_scene(partial(_predict, function), inputs, cube, canvas, np.float32)
    return maps.rename(name).assign_attrs({} if callable(model) else ABSENT, model=name)


def resolved(model: Model) -> Model:
    """The trained model, where this names a folder; else what was given."""
    if not isinstance(model, str | os.PathLike) or model in MODELS:
        return model
    return (
        load_model(model) if is_model(model) or Path(model).exists() or len(Path(model).parts) > 1 else model
    )


def _trained(cube: xr.DataArray, model: TrainedModel, per_band: bool) -> xr.DataArray:
    need("torch", "torch")
    if per_band:
        raise InputError(f"{model.folder} sees the bands that it was trained on, so per_band does not apply.")
    cube = model.in_order(cube)
    kernel, canvas = partial(_predict, model.predictor()), {dim: cube.sizes[dim] for dim in schema.PLANE}
    maps = blocks.per_scene(
        kernel, {"images": blocks.planes(cube, "band")}, cube, canvas, np.float32, most_scenes=4
    )
    return maps.rename(model.folder.name).assign_attrs(
        ABSENT if model.unseen_only else {}, model=model.folder.name
    )


def model_name(model: Model) -> str:
    if not callable(model):
        return choose("model or folder", model, MODELS)
    name = getattr(model, "__name__", "")
    return name if name.isidentifier() else "custom"


def predictor(model: Model, colour: bool) -> Callable[[blocks.Scene, np.ndarray, np.ndarray], None]:
    """A function of (scene, image, out) that fills `out` with the model's map."""
    if not callable(model):
        return partial(_built_in, model_name(model), colour)
    # Dask knows an importable function by its name alone. The stamp makes an edit to its file count as a
    # change, so that an interrupted job is not continued with another model.
    file = getattr(inspect.getmodule(getattr(model, "func", model)), "__file__", None)
    return partial(_own, model, stamp([Path(file)] if file and Path(file).exists() else []))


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
    model: Callable[[np.ndarray], np.ndarray],
    _stamp: str,
    scene: blocks.Scene,
    image: np.ndarray,
    out: np.ndarray,
) -> None:
    plane = np.asarray(model(np.array(image, np.float32)))
    if plane.shape not in (scene.shape, (1, *scene.shape)):
        raise InputError(
            f"The model gave the shape {plane.shape} for scene {scene.label}, whose image is {image.shape} "
            "(band, y, x). Return a map (y, x) of the image's size."
        )
    out[...] = plane.reshape(scene.shape)
