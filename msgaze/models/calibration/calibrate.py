"""Any model's maps as densities of gaze."""

import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, fitting, schema
from msgaze.core.errors import InputError
from msgaze.maps import points as pt
from msgaze.maps.values import (
    ABSENT,
    check_finite,
    is_absent,
    is_density,
    is_log_density,
    linear,
    may_be_absent,
)
from msgaze.maps.weights import Weights, fixation_points
from msgaze.models.calibration import mapping
from msgaze.models.resolve import Resolver, Source

_MOST_FITTED = 512
_MOST_KEPT = 1024  # So many small maps (64 MB) stay in memory, which spares predicting them again.
_GAZE = (*schema.FIXATION_X.dims, "field")


def calibrate(maps: Source, ds: xr.Dataset, *, folds: int = 5, weights: Weights = None) -> xr.DataArray:
    """The likeliest densities of gaze that a model's maps allow (Kümmerer, Wallis and Bethge 2015).

    A raw map's `ig` and `kl` mostly measure its contrast. Here it is blurred, passed through a rising curve, and
    multiplied by a centre bias, all fitted by likelihood; docs/evaluation.md has the method.

    Parameters
    ----------
    maps
        (scene, ..., y, x) or any model, as in `score`. Each band, or label of another dim, gets its own fit.
    ds
        A dataset with fixations on four or more scenes. Observers and tasks are pooled, unless the maps have that dim.
    folds
        Scenes are dealt into this many groups, the tiles of one capture together. Each is calibrated by a fit to the
        others, so scoring the result on `ds` is fair. 1 fits to all scenes, which flatters the model a little.
    weights
        How much each fixation counts, as in `heatmap`. Each label of a further dim gets its own fit.

    Returns
    -------
    DataArray (scene, ..., y, x)
        The probability of each pixel. Each map sums to 1. It is NaN where the model has no map, and for a band or
        weighting with too few scenes to fit.

    Examples
    --------
    >>> import msgaze as mg
    >>> ds = mg.simulate.study(scenes=4, size=(60, 80))
    >>> mg.score(mg.calibrate(ds.cube.isel(band=[0, 7]), ds), ds, metrics="ig").ig.dims
    ('scene', 'task', 'band')
    """
    if not isinstance(folds, int | np.integer) or folds < 1:
        raise InputError(f"folds must be a whole number of 1 or more, not {folds!r}.")
    points, maps = fixation_points(ds, weights), Resolver(ds).maps(maps)
    schema.check_apart(maps, points, "The maps")
    captures = schema.captures(ds)
    if error := mapping.too_few(len(set(captures)), folds):
        raise error
    learnt, absent = schema.learnt(maps), may_be_absent(maps)
    sizes = {dim: n for dim, n in points.sizes.items() if dim not in _GAZE} | dict(maps.sizes)
    sizes["scene"] = len(captures)
    keep = math.prod(n for dim, n in sizes.items() if dim not in schema.PLANE) <= _MOST_KEPT
    labels = {"scene": ds.indexes["scene"]} if "scene" in ds.indexes else {}
    capture = blocks.Input(
        xr.DataArray(captures, labels, "scene") if "scene" in ds.dims else xr.DataArray("")
    )
    inputs = {
        "maps": blocks.planes(blocks.unshared(maps)),
        "capture": capture,
        "points": pt.as_input(points, [dim for dim in schema.TRIAL[1:] if dim not in maps.dims]),
        "learnt": None if learnt is None else blocks.Input(learnt),
    }
    entries = blocks.per_scene(
        partial(_entries, absent, keep), inputs, _candidates(ds), {}, object, most_scenes=128
    )
    fits = fitting.fitted(entries, ds, partial(_fit, folds, keep))
    inputs = {"maps": None if keep else inputs["maps"], "capture": capture, "fits": blocks.Input(fits)}
    densities = blocks.per_scene(partial(_densities, absent), inputs, ds, schema.canvas_of(ds), np.float32)
    coords = {name: blocks.chunked_like(c.variable, densities) for name, c in entries.coords.items() if keep}
    return densities.assign_coords(coords).rename(maps.name).assign_attrs(ABSENT | points.attrs, folds=folds)


def _candidates(ds: xr.Dataset) -> xr.Dataset:
    """Of a large collection, the viewed scenes that a sample would take first. No other is read for the fit."""
    if ds.sizes.get("scene", 1) <= _MOST_KEPT or "scene" not in ds.indexes:
        return ds
    seen = np.ones(ds.sizes["scene"], bool)
    if (recorded := schema.recorded(ds)) is not None and (flags := blocks.at_hand(recorded)).chunks is None:
        seen = flags.any([dim for dim in flags.dims if dim != "scene"]).values
    keys = map(fitting.key, schema.captures(ds), ds.indexes["scene"])
    order = sorted(zip(~seen, keys, range(len(seen)), strict=True))
    return ds.isel(scene=sorted(place for *_, place in order[:_MOST_KEPT]))


def _small(plane: np.ndarray, absent: bool, scene: blocks.Scene) -> mapping.Small | None:
    if absent and is_absent(plane):
        return None
    what, logs = f"The map of scene {scene.label}", is_log_density(plane)
    plane = linear(plane, None, what)
    plane = plane.astype(np.promote_types(plane.dtype, np.float32), copy=False)
    low, total = float(plane.min()), check_finite(plane, what)
    # Densities of scenes of other sizes are on one scale only as multiples of the uniform one.
    small = mapping.Small.of(plane, low, plane.size / total if logs or is_density(low, total) else 1.0)
    if not np.isfinite(small.plane).all():
        raise InputError(f"{what} has values past 1e38. Scale the maps down.")
    return small


def _entries(
    absent: bool,
    keep: bool,
    scene: blocks.Scene,
    out: np.ndarray,
    maps: np.ndarray,
    capture: np.ndarray,
    points: np.ndarray,
    learnt: np.ndarray | None = None,
) -> None:
    for index in np.ndindex(out.shape):
        small, example = _small(blocks.at(maps, index), absent, scene), None
        if small and not (learnt is not None and blocks.at(learnt, index)):
            example = mapping.example(scene, capture.item(), small, blocks.at(points, index))
        cost = 0 if keep else 1 / _MOST_FITTED
        entry = fitting.Entry.of((scene.label, small, example), cost, capture.item(), scene.label)
        out[index] = entry if keep or example else []


def _fit(
    folds: int, keep: bool, entries: list[Any]
) -> tuple[mapping.Calibration, dict[str, mapping.Small | None]]:
    examples = [example for *_, example in entries if example][:_MOST_FITTED]
    return mapping.fit(folds, examples), {label: small for label, small, _ in entries if keep}


def _densities(
    absent: bool,
    scene: blocks.Scene,
    out: np.ndarray,
    capture: np.ndarray,
    fits: np.ndarray,
    maps: np.ndarray | None = None,
) -> None:
    for index in np.ndindex(out.shape[:-2]):
        calibration, kept = blocks.at(fits, index) or (None, dict[str, Any]())
        small = kept.get(scene.label) if maps is None else _small(blocks.at(maps, index), absent, scene)
        if small is None or calibration is None:
            out[index] = np.nan
        else:
            calibration.draw(capture.item(), small, out[index])
