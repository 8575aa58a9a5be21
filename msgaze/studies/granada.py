"""The comparisons of Martínez-Domingo, Nieves and Valero (2021), for any study."""

from typing import Any

import xarray as xr

from msgaze.core import repeats, schema
from msgaze.core.errors import InputError
from msgaze.core.grouping import Grouping
from msgaze.metrics.agreement import agreement
from msgaze.metrics.preparing import Metrics
from msgaze.stats.summary import per_scene_means

METRICS = ("auc_borji", "auc_judd", "sauc", "nss", "ig")
BAND_METRICS = ("sauc", "ig", "nss")
POOLED, PER_OBSERVER = "tasks, pooled", "tasks, per observer"


def agreement_conditions(ds: xr.Dataset, *, metrics: Metrics = METRICS, **options: Any) -> xr.Dataset:
    """Agreement per scene in the paper's conditions, each averaged over its pairs in both directions.

    A task's repeats are taken together.

    Parameters
    ----------
    ds
        A dataset with two or more observers or tasks.
    metrics
        As in `score`; by default the paper's five.
    **options
        They go to `agreement`.

    Returns
    -------
    Dataset (scene, condition)
        A variable per metric. `condition` has each task, for the pairs of observers within it (the paper's FREE and
        CAT). With several tasks it also has "tasks, pooled" (C vs. Facc) and "tasks, per observer" (C vs. Fobs).

    Examples
    --------
    >>> import msgaze as mg
    >>> ds = mg.simulate.study(scenes=2, size=(60, 80))
    >>> mg.agreement_conditions(ds).condition.values.tolist()
    ['free', 'categorize', 'tasks, pooled', 'tasks, per observer']
    """
    parts, repeated = [], repeats.exist(ds)
    tasks = "condition" if repeated else "task"
    n_tasks = len(Grouping.of_conditions(ds).labels) if repeated else ds.sizes.get("task", 1)
    ds = ds if repeated else ds.drop_vars(repeats.NAMES, errors="ignore")
    if ds.sizes.get("observer", 1) > 1:
        pairs = agreement(ds, metrics=metrics, pool="condition" if repeated else None, **options)
        within = repeats.as_tasks(pairs).map(per_scene_means)
        within = within if "task" in within.dims else within.expand_dims("task")
        parts.append(within.rename(task="condition"))
    for name, pool in {POOLED: "observer", PER_OBSERVER: None}.items() if n_tasks > 1 else ():
        pairs = agreement(ds, between=tasks, pool=pool, metrics=metrics, **options)
        means = repeats.as_tasks(pairs).map(per_scene_means, over=("observer", "task", "predictor"))
        parts.append(means.expand_dims(condition=schema.labels([name])))
    if not parts:
        raise InputError("Agreement needs two observers or two tasks, and the dataset has one of each.")
    attrs = {name: value for name, value in pairs.attrs.items() if name != "between"}
    result = xr.concat(parts, "condition", coords="minimal", compat="override").transpose(
        "scene", "condition", ...
    )
    return result.drop_attrs(deep=False).assign_attrs(attrs)
