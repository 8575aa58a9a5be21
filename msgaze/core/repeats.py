"""Repeated trials. A second viewing under `0deg` is the task `0deg#2`: its condition is `0deg`, and its repeat 2."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr

from msgaze.core import schema

CONDITION = schema.Variable("condition", ("task",), "the task, without its repeat", dtype="object")
REPEAT = schema.Variable("repeat", ("task",), "which viewing under its condition, from 1", dtype="int64")
NAMES = (CONDITION.name, REPEAT.name)
_REPEATED = re.compile(r"(.+)#([2-9]|[1-9][0-9]{1,8})", re.DOTALL)


def parsed(tasks: Sequence[str] | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each task's condition and repeat. A label such as `set#2` is no repeat unless there is also a task `set`."""
    known = set(tasks := schema.labels(tasks))
    matches = [m if (m := _REPEATED.fullmatch(task)) and m[1] in known else None for task in tasks]
    conditions = [match[1] if match else task for match, task in zip(matches, tasks, strict=True)]
    return schema.labels(conditions), np.array([int(match[2]) if match else 1 for match in matches], np.int64)


def of(data: xr.Dataset | xr.DataArray) -> dict[str, xr.Variable]:
    """`condition` and `repeat` along the dim `task`: the coordinates, or else what the labels say."""
    if all(name in data.coords and data[name].dims == ("task",) for name in NAMES):
        return {name: data[name].variable for name in NAMES}
    conditions, numbers = parsed(data["task"].values)
    return {CONDITION.name: CONDITION.make(conditions), REPEAT.name: REPEAT.make(numbers)}


def exist(data: xr.Dataset | xr.DataArray) -> bool:
    """Whether some condition has several tasks."""
    if "task" not in data.dims:
        return False
    return len(set(of(data)[CONDITION.name].values)) < data.sizes["task"]


def with_repeats(ds: xr.Dataset) -> xr.Dataset:
    """The dataset with both coordinates, if it has repeats and does not use their names for something else."""
    taken = any(name in ds.variables or name in ds.dims for name in NAMES)
    return ds if taken or not exist(ds) else ds.assign_coords(of(ds))


def as_tasks(data: schema.Data) -> schema.Data:
    """A result that was pooled by `condition`, with that dim in the place and under the name of `task`."""
    if CONDITION.name not in data.dims:
        return data
    return data.rename({CONDITION.name: "task"}).transpose(*schema.TRIAL, ..., missing_dims="ignore")
