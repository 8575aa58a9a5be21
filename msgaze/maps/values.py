"""What the values of a map mean: no map, a log density, or a map as it is."""

from functools import partial

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError

ABSENT = {"absent": "nan"}
"""Marks maps in which a plane of NaN means "no map". Elsewhere any NaN is an error."""
_TOLERANCE = 0.02  # Of a log density's log sum. It allows for logs that were saved as float16.


def may_be_absent(maps: xr.DataArray) -> bool:
    return maps.attrs.get("absent") == ABSENT["absent"]


def is_absent(plane: np.ndarray) -> bool:
    return bool(np.isnan(plane[0, 0]) and np.isnan(plane).all())


def log_sum(logs: np.ndarray) -> float:
    """The logarithm of the sum of the exponentials."""
    top = float(logs.max())
    return top + float(np.log(np.exp(logs - top).sum(dtype=np.float64)))


def _nowhere_positive(plane: np.ndarray) -> bool:
    """A constant map does not count, as it means the same however it is read."""
    return bool(plane.flat[0] <= 0 and plane.min() < plane.max() <= 0)


def is_log_density(plane: np.ndarray) -> bool:
    return _nowhere_positive(plane) and abs(log_sum(plane)) < _TOLERANCE


def is_density(low: float, total: float) -> bool:
    """From a map's least value and its sum. One with zeros only looks like a density: it rules fixations out."""
    return low > 0 and abs(total - 1) < _TOLERANCE


def check_finite(plane: np.ndarray, what: str, total: float | None = None) -> float:
    """The plane's sum. Where the caller has some sum over it, that is used."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = float(np.einsum("yx->y", plane).sum(dtype=np.float64)) if total is None else total
    if not np.isfinite(total):
        fault = "NaN" if np.isnan(plane).any() else "infinity"
        raise InputError(f"{what} contains {fault}. Every pixel inside a scene needs a finite value.")
    return total


def linear(plane: np.ndarray, logs: bool | None, what: str) -> np.ndarray:
    """The map to score. `logs` says whether it holds logarithms; with None, its values decide."""
    if logs is None:
        logs = _nowhere_positive(plane)
        if logs and not abs(total := log_sum(plane)) < _TOLERANCE:
            fault = "is nowhere positive" if np.isfinite(plane.min()) else "contains infinity"
            raise InputError(
                f"{what} {fault}, but is no log density: its exponentials sum to exp({total:.3g}), not 1. "
                "If it holds logarithms, write log: before its name, or give np.exp(maps). To score it as it is, "
                "write linear: before its name, or give maps - maps.min()."
            )
    if not logs or not np.isfinite(top := plane.max()):
        return plane
    return np.exp(plane.astype(np.float64) - top)


def each_linear(planes: np.ndarray, logs: bool | None, what: str) -> np.ndarray:
    """`linear` for (..., y, x). Nothing is copied where nothing changes."""
    result = planes
    for index in np.ndindex(planes.shape[:-2]):
        if (changed := linear(plane := planes[index], logs, what)) is not plane:
            result = planes.astype(np.float64) if result is planes else result
            result[index] = changed
    return result


def as_linear(maps: xr.DataArray, logs: bool | None) -> xr.DataArray:
    """Maps that need no further declaration: logarithms are exponentiated, and negative maps start at 0."""
    canvas = schema.canvas_of(maps)
    result = blocks.per_scene(
        partial(_as_linear, logs), {"maps": blocks.planes(maps)}, maps, canvas, np.float64
    )
    return result.rename(maps.name).assign_attrs(maps.attrs)


def _as_linear(logs: bool | None, scene: blocks.Scene, out: np.ndarray, maps: np.ndarray) -> None:
    out[...] = each_linear(maps, logs, f"The map of scene {scene.label}")
    if logs is False:
        out -= np.minimum(out.min(axis=(-2, -1), keepdims=True), 0)
