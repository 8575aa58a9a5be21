"""Means over scenes, with their uncertainty."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, choose
from msgaze.stats import intervals

Scores = xr.Dataset | xr.DataArray
Dims = str | Sequence[str]
_WITHIN = ("observer", "predictor")


def summarize(
    scores: Scores,
    *,
    over: Dims = _WITHIN,
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> xr.Dataset:
    """Each metric's mean over scenes, with its interval.

    Each scene counts once; in scores by `window`, once for each trial that reached the window. Along `model`, only
    the scenes that every model has a score for count.

    Parameters
    ----------
    scores
        Scores over `scene`, or over `query` in retrieval. This computes them.
    over
        The dims to average within each scene first, where the scores have them.
    confidence
        The interval's level.
    resamples, seed
        The bootstrap's size and seed. With 0 resamples the interval is Student's alone.

    Returns
    -------
    mean, n (metric, ...)
        The mean, in the metric's unit, and the number of scenes with a score.
    low, high (metric, ...)
        Student's interval, widened where a bootstrap-t finds the scores skewed. It needs three scenes; the tiles
        of one capture count as one.

    Examples
    --------
    >>> import msgaze as mg
    >>> import xarray as xr
    >>> mg.summarize(xr.DataArray([1.0, 2, 6], dims="scene"))["mean"].item()
    3.0
    """
    check_confidence(confidence)
    scores = scores.compute()
    values = on_same_scenes(as_array(scores, over))
    weights = scene_weights(scores, values, over)
    values, weights = apart_from(values, "n"), apart_from(weights, "n")
    units = in_units(values, weights)
    low, high = intervals.interval(*units, confidence, resamples, seed)
    parts = labelled(values, mean=intervals.Estimate.of(*units).mean, low=low, high=high)
    return parts.assign(n=(weights > 0).sum("scene")).assign_attrs(
        scores.attrs, confidence=confidence, resamples=resamples
    )


def apart_from(values: xr.DataArray, *variables: str) -> xr.DataArray:
    """The weights' parameters `p` and `n` would take the place of a result's variables of those names."""
    return values.rename({name: f"weights_{name}" for name in variables if name in values.coords})


def check_confidence(confidence: float) -> None:
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence}.")


def as_array(scores: Scores, over: Dims = _WITHIN) -> xr.DataArray:
    """Computed scores as one array over `metric`, averaged within scenes."""
    if isinstance(scores, xr.DataArray):
        scores = scores.to_dataset(name=scores.name or "score")
    if "query" in scores.dims and "scene" not in scores.dims:  # In retrieval, queries are what is sampled.
        scores = scores.rename(
            {"query": "scene"} | ({"object": "capture"} if "object" in scores.coords else {})
        )
    texts = [name for name, array in scores.items() if array.dtype.kind not in "biuf"]
    scores = scores.set_coords(texts).drop_vars(
        [schema.TOOK_PLACE.name, schema.STUDY_SETTINGS.name], errors="ignore"
    )
    return per_scene_means(scores.compute().to_dataarray("metric"), over).drop_attrs(deep=False)


def per_scene_means(scores: xr.DataArray, over: Dims = _WITHIN) -> xr.DataArray:
    """Average within each scene, skipping undefined scores."""
    dims = _present(scores, over)
    scores = scores if "scene" in scores.dims else scores.expand_dims("scene")
    return scores.sum(dims, min_count=1) / scores.count(dims).clip(min=1) if dims else scores


def _present(scores: Scores, over: Dims) -> list[str]:
    known = {*_WITHIN, *schema.LABELLED, *map(str, scores.dims), *map(str, scores.coords)} - {
        "scene",
        "metric",
    }
    names = [over] if isinstance(over, str) else over
    return [dim for dim in names if choose("dim to average over", dim, sorted(known)) in scores.dims]


def on_same_scenes(values: xr.DataArray) -> xr.DataArray:
    """A model with no score at all in a cell, such as for a metric that it lacks, takes no scenes from the others."""
    if "model" not in values.dims:
        return values
    return values.where(~(values.isnull() & values.notnull().any("scene")).any("model"))


def scene_weights(scores: Scores, means: xr.DataArray, over: Dims = _WITHIN) -> xr.DataArray:
    """How much each of `means`, the `as_array` of `scores`, counts.

    Not everybody makes a tenth fixation, so a curve over windows is the mean over trials.
    """
    defined = means.copy(data=np.isfinite(means.values) * 1.0)
    if "window" not in scores.coords or not (dims := _present(scores, over)):
        return defined
    return defined * as_array(scores, ()).count(dims)


def in_units(values: xr.DataArray, weights: xr.DataArray) -> tuple[np.ndarray, np.ndarray]:
    """The means and weights (row, unit) of what was sampled: scenes, or the captures that they were cut from."""
    values = values.transpose(..., "scene")
    means, heavy = (
        a.transpose(*values.dims).values.reshape(-1, values.sizes["scene"]) for a in (values, weights)
    )
    means = np.where(heavy > 0, means, 0.0)
    unit, distinct = pd.factorize(schema.captures(values))
    if len(distinct) == len(unit):
        return means, heavy
    sums, totals = (pd.DataFrame(part.T).groupby(unit).sum().to_numpy().T for part in (means * heavy, heavy))
    return sums / np.where(totals > 0, totals, 1), totals


def labelled(values: xr.DataArray, **rows: np.ndarray) -> xr.Dataset:
    """Results for the rows of `in_units`, under their labels."""
    if "person" in values.coords and "scene" in values["person"].dims and values.sizes["scene"] > 1:
        raise InputError(
            "In this study `observer` is a slot that holds another person on each scene, so it has no mean over "
            'scenes. Average over it, or take each person\'s mean with scores.groupby("person").mean().'
        )
    frame = values.drop_vars([name for name, c in values.coords.items() if "scene" in c.dims]).isel(scene=0)
    return xr.Dataset({name: frame.copy(data=row.reshape(frame.shape)) for name, row in rows.items()})
