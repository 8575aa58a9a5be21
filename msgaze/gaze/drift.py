"""Correcting each trial's offset by the fixation on the cross before its image."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError
from msgaze.core.parameters import rising
from msgaze.gaze.detect import sample_inputs, trial_at
from msgaze.maps.heatmap import with_heatmap
from msgaze.maps.weights import onsets

Place = float | xr.DataArray
_LEAST_SAMPLES = 3


def correct_drift(
    ds: xr.Dataset,
    target: Sequence[Place] | None = None,
    *,
    window_ms: tuple[float, float] = (-200, 100),
    max_offset_deg: float = 2,
    max_offset_px: float | None = None,
    estimate_onsets: bool = False,
) -> xr.Dataset:
    """Shift each trial's gaze so that the fixation before its image lies on the cross that was shown there.

    That fixation still lasts when the image appears, as a saccade takes over 100 ms to start. Its place is the median
    of the samples in the window, or in a trial without samples the fixation that covers most of the window. A trial
    stays as it is if gaze was lost then, lay further from the cross than the limit, or moved by over half of that.

    Parameters
    ----------
    ds
        A study whose observers looked at a cross until each image appeared.
    target
        The cross's (x, y) in image pixels; by default the image's centre. Each may be a DataArray over scene,
        observer or task, with NaN for trials without a cross.
    window_ms
        When gaze was on the cross, from the image's onset.
    max_offset_deg, max_offset_px
        The limit, beyond which the observer is taken to have looked elsewhere. Pixels, if given, come before degrees.
    estimate_onsets
        As in `weights.time_decay`. It takes each trial's first fixation to be the one on the cross.

    Returns
    -------
    Dataset
        `ds` with its samples and fixations shifted, and a heat map that follows them. `drift_x` and `drift_y`
        (scene, observer, task) hold the pixels that were subtracted, in this and any earlier correction. They are NaN
        for the trials that stay as they were.

    Examples
    --------
    >>> import msgaze as mg, pandas as pd
    >>> table = pd.DataFrame({"t": range(0, 400, 20), "x": [43] * 10 + [73] * 10, "y": 30})
    >>> ds = mg.correct_drift(mg.from_gaze(table, (60, 80), px_per_degree=5))
    >>> ds.drift_x.item(), ds.gaze_x.max().item()
    (3.0, 70.0)
    """
    rising("window_ms", window_ms, "two rising times", 2)
    limit, rule = _limit(ds, max_offset_deg, max_offset_px)
    inputs = _gaze(ds, estimate_onsets) | {"limit": blocks.Input(limit)} | _cross(target)
    found = blocks.per_scene(partial(_offsets, tuple(window_ms)), inputs, ds, {"axis": 2}, np.float64)
    changed = {}
    for i, (axis, variable) in enumerate({"x": schema.DRIFT_X, "y": schema.DRIFT_Y}.items()):
        drift = found.variable.isel(axis=i)
        for name in [name for name in (f"gaze_{axis}", f"fixation_{axis}") if name in ds]:
            old = ds.variables[name]
            moved = (old - drift.fillna(0)).transpose(*old.dims, ...)
            changed[name] = xr.Variable(moved.dims, moved.data, old.attrs)
        if (earlier := ds.variables.get(variable.name)) is not None:
            drift = (drift + earlier.fillna(0)).fillna(earlier)
        changed[variable.name] = xr.Variable(drift.dims, drift.data, variable.attrs)
    numbers = target is not None and not any(isinstance(place, xr.DataArray) for place in target)
    told = "centre" if target is None else "({:g}, {:g})".format(*target) if numbers else "by trial"
    record = {"target": told, "window_ms": "{:g} to {:g}".format(*window_ms)} | rule
    ds = ds.drop_vars("heatmap", errors="ignore").assign(changed)
    return with_heatmap(ds.assign_attrs(drift_correction=record))


def _limit(ds: xr.Dataset, degrees: float, pixels: float | None) -> tuple[xr.DataArray, dict[str, Any]]:
    name, value = ("max_offset_deg", degrees) if pixels is None else ("max_offset_px", pixels)
    if not 0 < value < np.inf:
        raise InputError(f"{name} must be a positive number, not {value}.")
    if pixels is not None:
        return xr.DataArray(float(pixels)), {name: float(value)}
    if schema.PX_PER_DEGREE.name not in ds.variables or not (schema.PX_PER_DEGREE.of(ds) > 0).all():
        raise InputError(f"px_per_degree is unknown. Pass max_offset_px. Or: {schema.PX_PER_DEGREE.remedy}")
    return degrees * schema.PX_PER_DEGREE.of(ds), {name: float(value)}


def _gaze(ds: xr.Dataset, estimate_onsets: bool) -> dict[str, blocks.Input]:
    inputs = sample_inputs(ds) if "gaze_x" in ds else {}
    if inputs and not ("fixation_x" in ds and ("fixation_onset" in ds or estimate_onsets)):
        return inputs
    fields = {"fixed_x": schema.FIXATION_X.of(ds), "fixed_y": schema.FIXATION_Y.of(ds)}
    if "fixation_onset" not in ds and not estimate_onsets:
        raise InputError(
            "These fixations have no onsets, so the one before the image cannot be found. If each trial's first "
            "fixation is the one on the cross, pass estimate_onsets=True. Many collections, such as OSIE, leave it out."
        )
    fields["onset"] = onsets(ds, estimate_onsets)
    fields |= {"duration": schema.FIXATION_DURATION.of(ds)} if "fixation_duration" in ds else {}
    return inputs | {name: blocks.Input(array, ("fixation",)) for name, array in fields.items()}


def _cross(target: Sequence[Place] | None) -> dict[str, blocks.Input]:
    if target is None:
        return {}
    places = [xr.DataArray(place) for place in target] if isinstance(target, Sequence | np.ndarray) else []
    if len(places) != 2 or any(p.dtype.kind not in "iuf" or set(p.dims) - set(schema.TRIAL) for p in places):
        raise InputError(
            f"target must be (x, y): numbers, or DataArrays over scene, observer or task; not {target!r}."
        )
    return {"cross_x": blocks.Input(places[0]), "cross_y": blocks.Input(places[1])}


def _offsets(
    window: tuple[float, ...], scene: blocks.Scene, out: np.ndarray, limit: np.ndarray, **given: np.ndarray
) -> None:
    out[...] = np.nan
    for index in np.ndindex(out.shape[:-1]):
        own = {name: blocks.at(values, index) for name, values in given.items()}
        most, place = blocks.at(limit, index), None
        if "t" in own and not np.isnan(own["t"]).all():
            place = _of_samples(*trial_at(scene, (), own["x"], own["y"], own["t"])[:3], window, most / 2)
        elif "onset" in own:
            place = _of_fixations(own, window)
        if place is not None:
            offset = place - (own.get("cross_x", scene.width / 2), own.get("cross_y", scene.height / 2))
            if np.hypot(*offset) <= most:
                out[index] = offset


def _of_samples(
    x: np.ndarray, y: np.ndarray, t: np.ndarray, window: tuple[float, ...], most: float
) -> np.ndarray | None:
    a, b = t.searchsorted(window)
    points = np.stack([x[a:b], y[a:b]], axis=1)[~np.isnan(x[a:b])]
    if len(points) < max(_LEAST_SAMPLES, (b - a) / 2):
        return None
    third = len(points) // 3
    moved = np.median(points[-third:], axis=0) - np.median(points[:third], axis=0)
    return np.median(points, axis=0) if np.hypot(*moved) <= most else None


def _of_fixations(own: dict[str, np.ndarray], window: tuple[float, ...]) -> np.ndarray | None:
    onset = own["onset"].astype(float)
    end = onset + own.get("duration", np.nan)
    following = np.fmin(np.append(onset[1:], np.inf), np.inf)  # The last fixation is followed by padding.
    end = np.where(np.isnan(end), following, end)
    covered = np.nan_to_num(np.minimum(end, window[1]) - np.maximum(onset, window[0]))
    best = covered.argmax()
    return np.array([own["fixed_x"][best], own["fixed_y"][best]]) if covered[best] > 0 else None
