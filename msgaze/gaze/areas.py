"""Areas of interest."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, Literal, get_args

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, choose, some
from msgaze.maps import points as pt
from msgaze.maps import weights as weighting
from msgaze.maps.values import is_absent
from msgaze.maps.weights import fixation_points

Area = Any  # A box, a polygon, a list of those, such by scene, or a mask.
Measure = Literal[
    "count", "dwell_ms", "first_index", "first_ms", "first_duration_ms", "dwell_share", "visits", "transitions"
]  # fmt: skip
MEASURES = get_args(Measure)


def aoi(
    ds: xr.Dataset,
    areas: Mapping[str, Area],
    *,
    weights: weighting.Weights = None,
    measures: Measure | Sequence[str] | None = None,
    estimate_onsets: bool = False,
) -> xr.Dataset:
    """For each trial and area: how often, how long and how soon it was looked at, and where gaze went from it.

    All are NaN for a trial that was not recorded, and in a scene that lacks the area.

    Parameters
    ----------
    ds
        A dataset with fixations.
    areas
        By name: a box (left, top, right, bottom), which includes its left and top edge; a polygon
        [(x, y), ...]; a list of such parts; a dict of those by scene; or a mask, as a DataArray over
        ([scene,] y, x) that is above 0 inside. All are in pixels. A dict or a mask may lack scenes, and a mask that is
        all NaN in a scene lacks that one. `read_areas` reads them from files.
    weights
        By default the study's, less any weighting by duration, which `dwell_ms` has already.
    measures
        Which of the variables below to give; by default all that the data allow, but for `transitions`.
    estimate_onsets
        As in `weights.time_decay`.

    Returns
    -------
    count (scene, observer, task, area)
        The summed weights of the fixations in the area.
    dwell_ms (scene, observer, task, area)
        The sum of their durations times their weights.
    first_index, first_ms (scene, observer, task, area)
        The place in the trial, from 0, and the onset of the first one that weighs anything; NaN without one.
    first_duration_ms (scene, observer, task, area)
        That fixation's duration.
    dwell_share (scene, observer, task, area)
        `dwell_ms` as a share of that of the whole image.
    visits (scene, observer, task, area)
        The number of unbroken runs of fixations in the area. Each weighs as its heaviest fixation.
    transitions (scene, observer, task, area, to_area)
        The number of saccades from `area` straight to `to_area`; the diagonal has those within an area. One that stays
        inside both of two overlapping areas is no transition between them. Each weighs as its lighter fixation.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.aoi(mg.simulate.study(scenes=2), {"road": (0, 180, 307, 257)}).dwell_ms.dims
    ('scene', 'observer', 'task', 'area')
    """
    if not areas:
        raise InputError("Give at least one area.")
    measures = [measures] if isinstance(measures, str) else measures or _possible(ds, estimate_onsets)
    points = fixation_points(ds, weighting.without_duration(ds) if weights is None else weights)
    places = fixation_points(ds, "none")
    each = [_inside(str(name), area, ds, places) for name, area in areas.items()]
    inside = xr.concat(each, xr.Variable("area", schema.labels(list(areas)))) * places.isel(field=pt.WEIGHT)
    own = points.isel(field=pt.WEIGHT)
    weight = own * inside
    count = weight.sum("fixation", skipna=False)

    def dwell(weight: xr.DataArray) -> xr.DataArray:
        return (weight * schema.FIXATION_DURATION.of(ds)).where(weight != 0, 0).sum("fixation", skipna=False)

    def first(values: xr.DataArray) -> xr.DataArray:
        least = values.where(weight > 0, np.inf).min("fixation", skipna=False)
        return least.where(least < np.inf)

    def first_duration() -> xr.DataArray:
        place = weighting.order(ds)
        return schema.FIXATION_DURATION.of(ds).where(place == first(place)).sum("fixation", min_count=1)

    def in_sequence(kernel: Callable[..., None], *dims: str) -> xr.DataArray:
        weighting.order(ds)  # It refuses fixations of unknown order.
        inputs = {
            "inside": blocks.Input(inside, ("area", "fixation")),
            "weight": blocks.Input(own, ("fixation",)),
        }
        result = blocks.per_scene(kernel, inputs, ds, dict.fromkeys(dims, len(areas)), np.float64)
        return result.assign_coords(dict.fromkeys(dims, inside["area"].values))

    formulas = {
        "count": lambda: count,
        "dwell_ms": lambda: dwell(weight),
        "first_index": lambda: first(weighting.order(ds)),
        "first_ms": lambda: first(weighting.onsets(ds, estimate_onsets)),
        "first_duration_ms": first_duration,
        "dwell_share": lambda: dwell(weight) / dwell(own).where(lambda total: total > 0),
        "visits": lambda: in_sequence(_visits, "area"),
        "transitions": lambda: in_sequence(_transitions, "area", "to_area"),
    }
    variables = {
        name: formulas[choose("measure", name, MEASURES)]().drop_attrs(deep=False) for name in measures
    }
    return xr.Dataset(variables, attrs=points.attrs).transpose(*count.dims, ...)


def present(areas: Mapping[str, Area], ds: xr.Dataset) -> Mapping[str, Area]:
    """Of the areas that `read_areas` gave, those in any scene of `ds`; all where none is, for `aoi` to refuse."""
    scenes = set(schema.scenes(ds)["label"])
    where = {
        name: area if isinstance(area, Mapping) else area.indexes.get("scene", scenes)
        for name, area in areas.items()
    }
    return {name: area for name, area in areas.items() if scenes & set(where[name])} or areas


def _possible(ds: xr.Dataset, estimate_onsets: bool) -> list[str]:
    ordered, timed = weighting.ordered(ds), "fixation_duration" in ds
    allowed = {
        "count": True,
        "dwell_ms": timed,
        "first_index": ordered,
        "first_ms": ordered and ("fixation_onset" in ds or estimate_onsets),
        "first_duration_ms": ordered and timed,
        "dwell_share": timed,
        "visits": ordered,
    }
    return [name for name, can in allowed.items() if can]


def _visits(_: blocks.Scene, out: np.ndarray, inside: np.ndarray, weight: np.ndarray) -> None:
    inside = inside[
        ..., : weight.shape[-1]
    ]  # The weights may come without the padding that all trials share.
    weights = inside * weight[..., None, :]
    # All rows are one sequence, cut where each row and each visit begins. A piece holds at most one visit.
    cuts = np.broadcast_to(np.diff(inside, prepend=0) > 0, weights.shape).copy()
    cuts[..., 0] = True
    starts = np.flatnonzero(cuts)
    with np.errstate(invalid="ignore"):
        heaviest = np.maximum.reduceat(weights.ravel(), starts)
    out[...] = np.bincount(starts // weights.shape[-1], heaviest).reshape(weights.shape[:-1])


def _transitions(_: blocks.Scene, out: np.ndarray, inside: np.ndarray, weight: np.ndarray) -> None:
    inside = inside[..., : weight.shape[-1]]
    leaves, lands = inside[..., :-1], inside[..., 1:]
    weight, stays = np.minimum(weight[..., :-1], weight[..., 1:])[..., None, :], leaves * lands
    every, within_both = (
        np.einsum("...ak,...bk->...ab", a * weight, b) for a, b in ((leaves, lands), (stays, stays))
    )
    known = 0 * inside[..., :1]  # NaN for an area or trial that is not there, also where there is no saccade.
    out[...] = every - within_both * (1 - np.eye(out.shape[-1])) + known + known.swapaxes(-1, -2)


def _inside(name: str, area: Area, ds: xr.Dataset, places: xr.DataArray) -> xr.DataArray:
    """1 for the fixations in an area and 0 for the others; NaN in scenes without it."""
    inputs, out = {"points": pt.as_input(places)}, {"fixation": places.sizes["fixation"]}
    if isinstance(area, xr.DataArray):
        return _masked(name, schema.check_planes(area, f"The mask of {name}"), ds, places)
    labels = schema.scenes(ds)["label"]
    by_scene = area if isinstance(area, Mapping) else dict.fromkeys(labels, area)
    _check_some(name, list(by_scene), labels)
    shapes = np.empty(len(labels), object)
    for i, label in enumerate(labels):
        shapes[i] = _polygons(name, by_scene[label]) if label in by_scene else None
    boxed = xr.DataArray(shapes, dims="scene")
    inputs["polygons"] = blocks.Input(boxed if "scene" in ds.dims else boxed[0])
    return blocks.per_scene(_in_polygons, inputs, ds, out, np.float64)


def _check_some(name: str, given: Collection[str], labels: np.ndarray) -> None:
    if not set(given) & set(labels):
        raise InputError(f"The area {name} is given for {some(given)}, which are no scenes of the dataset.")


def _masked(name: str, mask: xr.DataArray, ds: xr.Dataset, places: xr.DataArray) -> xr.DataArray:
    if (
        "scene" in mask.indexes
        and "scene" in ds.indexes
        and not (has := ds["scene"].isin(mask["scene"])).all()
    ):
        _check_some(name, mask["scene"].values, ds["scene"].values)
        found = _masked(name, mask, ds.isel(scene=has.values), places.isel(scene=has.values))
        spread = found.variable.isel(scene=np.maximum(np.cumsum(has.values) - 1, 0)).where(has.variable)
        own = {key: coord.variable for key, coord in found.coords.items() if "scene" not in coord.dims}
        return xr.DataArray(spread, own).assign_coords(places.coords)
    inputs = {"points": pt.as_input(places), "mask": blocks.planes(mask)}
    return blocks.per_scene(_in_mask, inputs, ds, {"fixation": places.sizes["fixation"]}, np.float64)


def _polygons(name: str, shape: Any) -> list[np.ndarray]:
    try:
        corners = np.asarray(shape, float)
    except (TypeError, ValueError):
        corners = np.empty((0, 0, 0))  # Parts of different lengths, or no shape at all.
    if corners.shape == (4,) and (corners[2:] > corners[:2]).all() and np.isfinite(corners).all():
        return [corners[[[0, 1], [2, 1], [2, 3], [0, 3]]]]
    if corners.ndim == 2 and corners.shape[1] == 2 and len(corners) > 2 and np.isfinite(corners).all():
        return [corners]
    if isinstance(shape, list | tuple | np.ndarray) and (corners.ndim == 3 or corners.shape[1:] == (4,)):
        return [polygon for part in shape for polygon in _polygons(name, part)]
    raise InputError(
        f"The area {name} has the part {shape!r}. Give (left, top, right, bottom), or three or more (x, y)."
    )


def _in_mask(scene: blocks.Scene, out: np.ndarray, points: np.ndarray, mask: np.ndarray) -> None:
    for index in np.ndindex(out.shape[:-1]):
        x, y, _ = blocks.at(points, index).T
        plane = blocks.at(mask, index)
        out[index] = np.nan if is_absent(plane) else plane[y.astype(int), x.astype(int)] > 0


def _in_polygons(scene: blocks.Scene, out: np.ndarray, points: np.ndarray, polygons: np.ndarray) -> None:
    if polygons.item() is None:
        out[...] = np.nan
        return
    x, y = points[..., pt.X], points[..., pt.Y]
    for corners in polygons.item():
        inside = np.zeros(x.shape, bool)  # A ray to the right crosses the outline an odd number of times.
        for (x0, y0), (x1, y1) in zip(corners, np.roll(corners, -1, axis=0), strict=True):
            if y0 != y1:
                inside ^= ((y0 > y) != (y1 > y)) & (x < x0 + (y - y0) * (x1 - x0) / (y1 - y0))
        out[inside] = 1
