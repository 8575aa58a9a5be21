"""Whether groups of people, or conditions, differ."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, repeats, schema
from msgaze.core.errors import InputError, choose, some
from msgaze.core.grouping import Grouping, Labelled
from msgaze.maps.heatmap import heatmap
from msgaze.maps.points import WEIGHT
from msgaze.maps.weights import fixation_points
from msgaze.stats import people, permutation
from msgaze.stats.intervals import holm
from msgaze.stats.people import LEVEL, PAIR, Factor
from msgaze.stats.permutation import Settings
from msgaze.stats.summary import Dims, apart_from, check_confidence

_FOR_MEASURES, _FOR_MAPS = 9999, 1000
_ANGLES = ("direction_deg",)


def compare_groups(
    data: xr.Dataset | xr.DataArray,
    by: str,
    *,
    groups: Sequence[str | float] | None = None,
    over: Dims = (),
    mask: bool = True,
    permutations: int | None = None,
    confidence: float = 0.95,
    seed: int = 0,
) -> xr.Dataset:
    """A permutation test over people: between groups, within people across conditions, or against a number.

    The result generalises to other people who see these scenes. A condition's repeats are taken together. Measures
    are averaged over scenes, and this computes them. Maps are tested scene by scene, lazily on lazy input.

    Parameters
    ----------
    data
        Measures with a dim `observer`, as from `aoi` or `score` with ``pool=None``. Or each observer's heat maps,
        or a study, whose heat maps are drawn. Each person's map is scaled to sum to 1. The angle
        `direction_deg` has no plain mean, and is left out.
    by
        A coordinate of the observers, tasks or scenes, such as "culture", "age" or "condition"; or a dim, such as
        "area". Text gives a difference for each pair of its values, and so do two numbers. More numbers give a slope.
        People who have both sides are compared with themselves.
    groups
        The values of `by` to compare, in order: a difference is the earlier less the later. By default all, sorted,
        or in the order of the tasks.
    over
        Further dims to take together within each person: "task", "predictor", or for maps of aligned scenes "scene".
        Each condition and scene counts once.
    mask
        For maps: test only the pixels that a tenth of the people, and at least two, looked near, whatever their group.
    permutations
        How many relabellings to draw: by default 9,999 for measures and 1,000 for maps. Where no more exist, all
        are used, and p is exact.
    confidence
        The intervals' level.
    seed
        The same seed gives the same p.

    Returns
    -------
    difference, low, high, mean_a, mean_b
        The mean of `a` less that of `b`, or the slope, with Student's interval; and both means. Over the dims that are
        left: `task` has the conditions, `metric` a Dataset's variables, and `pair` is a dim where there are several.
    t, p
        Student's t, and the share of relabellings that reach it. For maps, p is that of the pixel's cluster,
        corrected for the whole map, and 1 outside clusters; t is NaN outside the mask.
    effect
        Cohen's d; within people, of their differences. For a slope between people, Pearson's r.
    effect_low, effect_high, p_holm
        For measures: the effect's interval, and p under Holm's correction for all tests in the result.
    cluster
        For maps: each pixel's cluster, numbered from 1 by falling mass, and 0 outside.
    n, n_a, n_b, paired
        The number of people, in all and on each side, and whether they were compared with themselves. With fewer than
        two on a side, the test is NaN.

    Notes
    -----
    A cluster is made of 4-connected pixels of one sign beyond the two-sided 5% threshold of t, and its mass is its
    sum of t (Maris and Oostenveld 2007). Its p says that the maps differ, but not that each of its pixels does.

    Examples
    --------
    >>> import msgaze as mg
    >>> import xarray as xr
    >>> dwell = xr.DataArray([5.0, 6, 7, 1, 2, 3], {"group": ("observer", list("aaabbb"))}, "observer")
    >>> result = mg.compare_groups(dwell, by="group")
    >>> result.pair.item(), round(result.difference.item(), 3), result.p.item()
    ('a - b', 4.0, 0.1)
    """
    if not isinstance(data, xr.Dataset | xr.DataArray):
        raise InputError(f"Give a Dataset or a DataArray with a dim `observer`, not {type(data).__name__}.")
    if not isinstance(by, str):
        raise InputError(
            '`by` is the name of a coordinate. Add yours with assign_coords(group=("observer", values)).'
        )
    check_confidence(confidence)
    if permutations is not None and permutations < 1:
        raise InputError(f"permutations must be 1 or more, not {permutations}.")
    people.check_people(data)
    dims = [str(dim) for dim in {*data.dims, *schema.TRIAL} - {"observer", *schema.PLANE}]
    over = [
        choose("dim to take together", dim, sorted(dims))
        for dim in ([over] if isinstance(over, str) else over)
    ]
    data, factor = people.compared(data, by, groups)
    of_maps = is_study(data) or set(schema.PLANE) <= set(data.dims)
    if of_maps and by == repeats.REPEAT.name and "task" not in over:
        options = {"mask": mask, "permutations": permutations, "confidence": confidence, "seed": seed}
        return _by_repeat(data, groups=groups, over=over, **options)
    n = permutations or (_FOR_MAPS if of_maps else _FOR_MEASURES)
    settings = Settings(factor.slope, n, confidence, seed, mask)
    source = data
    if of_maps:
        source, x = _maps(data, factor, over)
        result = _of_maps(source, x, settings)
    else:
        result = _of_measures(*people.measures(_as_array(data), factor, over), settings)
    told = {"by": by, "permutations": n, "confidence": confidence, "seed": seed} | (
        {"mask": mask} if of_maps else {}
    )
    kept = {k: v for k, v in source.attrs.items() if k not in ("long_name", "units", "absent")}
    result = result.assign_attrs(kept | schema.marks(data) | told)
    return result.squeeze(PAIR) if result.sizes[PAIR] == 1 else result


def per_person(data: Labelled, by: str, groups: Sequence[str] | None, over: Sequence[str]) -> xr.Dataset:
    """The values that `compare_groups` tests, with `by` as a coordinate of the people or as a dim."""
    data, factor = people.compared(data, by, groups)
    values, _ = people.measures(_as_array(data), factor, over)
    own = factor.grouping
    if factor.of_people:
        labels = np.append(own.labels.astype(object), "")[people.codes_of_each(data, own).values]
        values = values.squeeze(LEVEL).assign_coords({by: ("observer", labels)})
    else:
        values = values.rename({LEVEL: own.name}).assign_coords({own.name: own.labels})
    return values.transpose("observer", ...).to_dataset("metric")


def is_study(data: Labelled) -> bool:
    """A study, as against measures that were picked from one, such as `ds[["fixation_x", "fixation_duration"]]`."""
    return isinstance(data, xr.Dataset) and (
        "heatmap" in data or {"fixation_x", "fixation_y"} <= set(data.data_vars)
    )


def _by_repeat(data: Labelled, over: list[str], **options: Any) -> xr.Dataset:
    """Repeats are compared within each condition, as conditions may differ in how many they have."""
    conditions = Grouping.of_conditions(data)
    data = data.assign_coords(repeats.of(data))
    each = {
        label: compare_groups(data.isel(task=places), repeats.REPEAT.name, over=[*over, "task"], **options)
        for label, places in zip(conditions.labels, conditions.members(), strict=True)
        if len(places) > 1
    }
    tasks = xr.Variable("task", schema.labels(list(each)))
    return xr.concat(list(each.values()), tasks, data_vars="all", coords="minimal", compat="override")


def _as_array(data: Labelled) -> xr.DataArray:
    """Computed measures as one array, with a dim `metric` for those of a Dataset."""
    arrays = {str(data.name or "value"): data} if isinstance(data, xr.DataArray) else dict(data.items())
    usable = {
        name: array
        for name, array in arrays.items()
        if array.dtype.kind in "biuf" and "observer" in array.dims and name not in _ANGLES
    }
    if not usable:
        raise InputError(
            f"{some(arrays)} cannot be averaged for each person: that needs numbers over `observer`. For angles, "
            "compare their sine or cosine."
        )
    shapes = {frozenset(array.dims) - {"scene", *people.WITHIN_TRIAL}: name for name, array in usable.items()}
    if len(shapes) > 1:
        told = some(f"{name} has {usable[name].dims}" for name in shapes.values())
        raise InputError(f"The variables have different dims: {told}. Select those that go together.")
    if isinstance(data, xr.Dataset):
        data = data[list(usable)].to_dataarray("metric").assign_coords(metric=schema.labels(list(usable)))
    values = data.drop_vars([schema.TOOK_PLACE.name, schema.STUDY_SETTINGS.name], errors="ignore")
    values = values.compute().astype(np.float64)
    if np.isinf(values.values).any():
        raise InputError(f"{some(usable)} contains infinity. Replace it with NaN to leave those trials out.")
    return values


def _of_measures(values: xr.DataArray, x: xr.DataArray, settings: Settings) -> xr.Dataset:
    values = apart_from(values, "p", "n")
    values, x = (
        a.transpose("metric", ..., PAIR, "observer", LEVEL, missing_dims="ignore")
        for a in xr.broadcast(values, x)
    )
    frame = values.isel({"observer": 0, LEVEL: 0}, drop=True).assign_coords(
        x.isel({"observer": 0, LEVEL: 0}, drop=True).coords
    )
    cells = zip(*(a.values.reshape(-1, *a.shape[-2:]) for a in (values, x)), strict=True)
    tests = [permutation.of_measure(own, levels, settings) for own, levels in cells]
    names = (*permutation.OF_MEASURES, *permutation.COUNTS, "paired")
    result = xr.Dataset(
        {
            name: frame.copy(data=np.reshape([test.get(name, np.nan) for test in tests], frame.shape))
            for name in names
        }
    )
    return result.assign(p_holm=result["p"].copy(data=holm(result["p"].values)))[
        [*names[:5], "p_holm", *names[5:]]
    ]


def _maps(data: Labelled, factor: Factor, over: list[str]) -> tuple[xr.DataArray, xr.DataArray]:
    """Each person's maps, and `x`. From a study, fixations are pooled first, which spares a map for each trial."""
    if isinstance(data, xr.DataArray):
        return people.maps(data, factor, over)
    if "fixation_x" not in data:
        planes = [name for name, array in data.items() if {"observer", *schema.PLANE} <= set(array.dims)]
        if len(planes) != 1:
            raise InputError(f"Select the variable that holds the observers' maps, from {some(data)}.")
        return people.maps(data[planes[0]], factor, over)
    own, tasks = factor.grouping, people.by_task(data, factor, over)
    pool = ["task" if "task" in over else tasks.name] if tasks else []
    if "scene" in data.dims and (own.dim == "scene" or "scene" in over):
        people.check_across_scenes(data)
        pool.append("scene")
    points = fixation_points(data, None)
    weights = points.isel(field=WEIGHT).fillna(0)
    totals = people.evenly(weights.sum("fixation"), factor, over)
    even = None if totals is None else (weights / totals.variable).rename(points.attrs["weight"])
    if not factor.of_people:  # Numbered levels keep their order, whatever their labels.
        data = data.assign_coords({LEVEL: own.codes.where(own.codes >= 0)})
        pool.append(LEVEL)
    maps = heatmap(data, pool=pool, weights=even)
    maps = repeats.as_tasks(maps) if tasks else maps
    if factor.of_people:
        return maps.expand_dims(LEVEL), factor.table(own.codes)
    return maps.drop_vars(LEVEL), factor.values


def _of_maps(maps: xr.DataArray, x: xr.DataArray, settings: Settings) -> xr.Dataset:
    maps = apart_from(maps.drop_vars(schema.STUDY_SETTINGS.name, errors="ignore"), "p", "n")
    own = {name: maps[name].variable for name in (*schema.PLANE, "height", "width") if name in maps.coords}
    if own and _is_cut(maps):  # The test needs no positions, so it takes such a plane as it is.
        return _of_maps(maps.drop_vars(list(own)), x, settings).assign_coords(own)
    core = ("observer", LEVEL)
    x = x if "observer" in x.dims else x.expand_dims(observer=maps.sizes["observer"])
    inputs = {"maps": blocks.planes(maps, *core), "x": blocks.Input(x, core)}
    tests = blocks.per_scene(partial(_test, settings), inputs, maps, {}, object, most_scenes=1)

    def picked(name: str, out: dict[str, int], dtype: type) -> xr.DataArray:
        return blocks.per_scene(partial(_pick, name), {"tests": blocks.Input(tests)}, maps, out, dtype)

    found = {name: picked(name, schema.canvas_of(maps), float) for name in permutation.OF_MAPS}
    found |= {name: picked(name, {}, int) for name in permutation.COUNTS} | {
        "paired": picked("paired", {}, bool)
    }
    return xr.Dataset({name: array.variable for name, array in found.items()}, found["p"].coords)


def _is_cut(maps: xr.DataArray) -> bool:
    """Whether the maps were cropped or coarsened, and so no longer have their scenes' pixels."""
    return any(
        (dim in maps.coords and not np.array_equal(maps[dim], np.arange(maps.sizes[dim])))
        or (size in maps.coords and maps[size].values.max() > maps.sizes[dim])
        for dim, size in zip(schema.PLANE, ("height", "width"), strict=True)
    )


def _test(settings: Settings, scene: blocks.Scene, out: np.ndarray, maps: np.ndarray, x: np.ndarray) -> None:
    for index in np.ndindex(out.shape):
        what = f"A map of scene {scene.label}"
        out[index] = permutation.of_maps(blocks.at(maps, index), blocks.at(x, index), settings, what)


def _pick(name: str, _: blocks.Scene, out: np.ndarray, tests: np.ndarray) -> None:
    for index in np.ndindex(tests.shape):
        out[index] = tests.item(index).get(name, np.nan)
