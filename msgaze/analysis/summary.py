"""Means over scenes, with their uncertainty."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from msgaze.errors import InputError

Scores = xr.Dataset | xr.DataArray
STATISTICS = ("mean", "low", "high", "n")
_DRAWS_AT_ONCE = 1 << 22


def summarize(
    scores: Scores,
    *,
    over: Sequence[str] = ("observer", "predictor"),
    confidence: float = 0.95,
    resamples: int = 2000,
    seed: int = 0,
) -> xr.Dataset:
    """Each metric's mean over scenes, with a percentile bootstrap interval over scenes.

    Scores are first averaged within a scene, across those dims of `over` that they have. Each scene then
    counts once; in a `consistency` curve, once for each observer that reached the window. The result has
    `mean`, `low`, `high` and `n`, the number of scenes with a score, over `metric` and the other dims.
    This computes `scores`.
    """
    if not 0 < confidence < 1:
        raise InputError(f"confidence must lie between 0 and 1, not {confidence}.")
    scores = scores.compute()
    values = as_array(scores, over).transpose(..., "scene")
    rows, weights = (
        a.values.reshape(-1, values.sizes["scene"]) for a in (values, scene_weights(scores, values))
    )
    low, high = bootstrap(rows, weights, confidence, resamples, seed)
    n = np.count_nonzero(weights, axis=1)
    mean = np.nansum(rows * weights, axis=1) / np.where(n > 0, weights.sum(axis=1), np.nan)
    frame = values.isel(scene=0, drop=True)
    parts = {
        name: frame.copy(data=v.reshape(frame.shape))
        for name, v in zip(STATISTICS, (mean, low, high, n), strict=True)
    }
    return xr.Dataset(parts, attrs=scores.attrs | {"confidence": confidence, "resamples": resamples})


def as_array(scores: Scores, over: Sequence[str] = ("observer", "predictor")) -> xr.DataArray:
    """Computed scores as one array over `metric`, averaged within scenes."""
    if isinstance(scores, xr.DataArray):
        scores = scores.to_dataset(name=scores.name or "score")
    if "query" in scores.dims and "scene" not in scores.dims:  # In retrieval, queries are what is sampled.
        scores = scores.rename(query="scene")
    return per_scene_means(scores.compute().to_dataarray("metric"), over).drop_attrs(deep=False)


def per_scene_means(scores: xr.DataArray, over: Sequence[str] = ("observer", "predictor")) -> xr.DataArray:
    """Average within each scene, skipping undefined scores."""
    dims = [dim for dim in over if dim in scores.dims]
    scores = scores if "scene" in scores.dims else scores.expand_dims("scene")
    return scores.sum(dims, min_count=1) / scores.count(dims).clip(min=1) if dims else scores


def scene_weights(scores: Scores, means: xr.DataArray) -> xr.DataArray:
    """How much each of `means`, the `as_array` of `scores`, counts."""
    if scores.attrs.get("mean_over") != "trials" or "observer" not in scores.dims or "observer" in means.dims:
        return np.isfinite(means) * 1.0  # type: ignore[return-value]
    return as_array(scores, ()).count("observer").transpose(*means.dims) * 1.0


def bootstrap(
    rows: np.ndarray, weights: np.ndarray, confidence: float, resamples: int, seed: int
) -> np.ndarray:
    """The interval (2, row) of each row's weighted mean, resampling its defined values; NaN with under two."""
    bounds = np.full((2, len(rows)), np.nan)
    patterns, group = np.unique(weights > 0, axis=0, return_inverse=True)
    for i, defined in enumerate(patterns):
        if (n := int(defined.sum())) < 2:
            continue
        # A resample is a count per scene, so all rows' means are two matrix products.
        values, heavy = (array[group == i][:, defined].T for array in (rows, weights))
        rng, means = np.random.default_rng(seed), []
        for start in range(0, resamples, step := max(1, _DRAWS_AT_ONCE // n)):
            draws = rng.integers(n, size=(min(step, resamples - start), n))
            draws += n * np.arange(len(draws))[:, None]
            counts = np.bincount(draws.ravel(), minlength=draws.size).reshape(-1, n).astype(float)
            means.append(counts @ (values * heavy) / (counts @ heavy))
        tails = [(1 - confidence) / 2, (1 + confidence) / 2]
        bounds[:, group == i] = np.quantile(np.concatenate(means), tails, axis=0)
    return bounds
