"""A condition's repeats taken together, as reports and exports want them."""

from collections.abc import Sequence
from typing import Any

import xarray as xr

from msgaze.core import blocks, repeats, schema
from msgaze.core.errors import InputError
from msgaze.maps import points as pt
from msgaze.maps.heatmap import heatmap
from msgaze.maps.pooling import Pooling
from msgaze.maps.values import ABSENT
from msgaze.maps.weights import Weights, fixation_points


def pool_of(ds: xr.Dataset, *pool: str) -> list[str]:
    """`pool` with "condition", where there are repeats and it does not say what becomes of the tasks."""
    pooling = Pooling.of(ds, pool)
    settled = "task" in pooling.whole or pooling.along("task") or not repeats.exist(ds)
    return list(pool) if settled else [*pool, repeats.CONDITION.name]


def heat_maps(ds: xr.Dataset, pool: Sequence[str], together: bool = True, **options: Any) -> xr.DataArray:
    """`heatmap`, with a label of `task` for each condition. A study without fixations gives its finished maps."""
    pool = pool_of(ds, *pool) if together else pool
    if "fixation_x" in ds or "heatmap" not in ds:
        maps = heatmap(ds, pool=pool, **options)
    elif any(value is not None for value in options.values()):
        raise InputError(
            "The dataset has only finished heat maps, so they cannot be weighted or blurred anew."
        )
    else:
        maps = Pooling.of(ds, pool).maps(ds["heatmap"]).assign_attrs(ABSENT)
    return maps if "task" in maps.dims else repeats.as_tasks(maps)


def as_one_trial(ds: xr.Dataset) -> tuple[xr.Dataset, Weights]:
    """For what takes no `pool`: the study with each condition's repeats as one trial, and the weights to give.

    The weights are the study's, from before the trials were joined, as order and time start anew in each.
    """
    if not repeats.exist(ds):
        return ds, None
    pooling, rest = Pooling.of(ds, repeats.CONDITION.name), ds.drop_dims("task")
    if "fixation_x" not in ds:
        return rest.assign(heatmap=repeats.as_tasks(pooling.maps(ds["heatmap"])).assign_attrs(ABSENT)), None
    points = repeats.as_tasks(pooling.points(fixation_points(ds, None), ds))
    x, y, weight = (points.isel(field=i).drop_attrs(deep=False) for i in (pt.X, pt.Y, pt.WEIGHT))
    joined = rest.assign(fixation_x=x.where(weight > 0), fixation_y=y.where(weight > 0))
    if (recorded := schema.recorded(ds)) is not None:
        joined["recorded"] = repeats.as_tasks(xr.DataArray(pooling.flags(blocks.at_hand(recorded)))).variable
    name = points.attrs["weight"]
    return joined.assign_attrs(weight="none"), None if name == "none" else weight.fillna(0).rename(name)
