"""Fixations as the weighted points that maps and scores are made of."""

import math
from collections.abc import Sequence

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, some
from msgaze.maps import _draw

Pool = str | Sequence[str] | None
X, Y, WEIGHT = range(3)


def weighted_points(ds: xr.Dataset, given: xr.DataArray | None = None, name: str = "none") -> xr.DataArray:
    """(x, y, weight) along `field`. Padding and points off the image weigh 0; unrecorded trials NaN."""
    x, y = schema.FIXATION_X.of(ds), schema.FIXATION_Y.of(ds)
    for dim, index in ((dim, x.indexes[dim]) for dim in schema.TRIAL if dim in x.indexes):
        if not index.is_unique:
            raise InputError(
                f"The dataset has the {dim} {some(index[index.duplicated()])} twice, so its gaze would count twice. "
                "Drop the copies, or give them labels of their own."
            )
    n = x.sizes["fixation"]
    inputs: dict[str, blocks.Input | None] = {
        "x": blocks.Input(x, ("fixation",)),
        "y": blocks.Input(y, ("fixation",)),
    }
    if given is not None:
        if given.sizes.get("fixation", n) != n:
            raise InputError(f"The weights are for {given.sizes['fixation']} fixations a trial, not {n}.")
        inputs["weights"] = weights_input(given)
    if (recorded := schema.recorded(ds)) is not None:
        inputs["recorded"] = blocks.Input(recorded)
    points = blocks.per_scene(
        _points, inputs, ds, {"fixation": n, "field": 3}, np.float64, cheap=True, in_order=True
    )
    return points.assign_attrs(weight=name)


def weights_input(weights: xr.DataArray | None) -> blocks.Input | None:
    if weights is None:
        return None
    return blocks.Input(
        weights if "fixation" in weights.dims else weights.expand_dims("fixation"), ("fixation",)
    )


def _points(
    scene: blocks.Scene,
    out: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray | float = 1.0,
    recorded: np.ndarray | None = None,
) -> None:
    out[..., X], out[..., Y], out[..., WEIGHT] = x, y, weights
    if (bad := _draw.drop_outside(out.reshape(-1, 3), scene.width, scene.height)) != 0:
        raise InputError(
            f"A fixation in scene {scene.label} has the weight {bad}. Weights must be finite and not "
            "negative; duration weights need a duration for every fixation."
        )
    if recorded is not None and not recorded.all():
        np.copyto(out[..., WEIGHT], np.nan, where=~recorded[..., None])


def pooled(points: xr.DataArray, pool: Pool) -> tuple[str, ...]:
    """The dims that `pool` names and `points` has. `pooling.Pooling` checks what a user gave."""
    names = [] if pool is None else [pool] if isinstance(pool, str) else list(pool)
    return tuple(dim for dim in names if dim in points.dims)


def as_input(points: xr.DataArray, pool: Pool = None, *whole: str) -> blocks.Input:
    return blocks.Input(points, (*whole, *pooled(points, pool), "fixation", "field"))


def to_pixels(points: np.ndarray, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The flat pixel index and the weight of each point that weighs anything."""
    return _draw.to_pixels(np.ascontiguousarray(points).reshape(-1, 3), width)


def unit(weights: np.ndarray) -> float:
    """A power of two to divide by, exactly, so that far-decayed weights do not vanish in float32."""
    return math.ldexp(1, math.frexp(weights.max())[1])


def draw(out: np.ndarray, pixels: np.ndarray, weights: np.ndarray, gaussian: np.ndarray) -> np.ndarray:
    """Add the blurred points to a plane, and return it."""
    sigma, radius, reflect = gaussian.tolist()
    plane, order = np.ascontiguousarray(out), pixels.argsort(kind="stable")
    taps = _draw.gaussian_taps(sigma, int(radius), plane.dtype)
    _draw.draw_sorted(plane, pixels[order], weights[order], taps, bool(reflect))
    if plane is not out:
        out[...] = plane
    return out
