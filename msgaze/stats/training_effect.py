"""Differences between kinds of training, over scenes and seeds."""

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.stats.intervals import FEWEST
from msgaze.stats.summary import as_array, check_confidence


def training_effect(scores: xr.Dataset, *, confidence: float = 0.95) -> xr.Dataset:
    """Each kind of training less the plain one, or less the first set of bands, paired by scene and by seed.

    Parameters
    ----------
    scores
        The result of `compare_training`.
    confidence
        The interval's level.

    Returns
    -------
    plain, weighted, difference (metric, truth, training)
        The mean score after the first kind of training and after each other kind, and the other less the first.
    low, high (metric, truth, training)
        The difference's interval. It covers both the choice of test scenes and the luck of training, as crossed
        random effects, each with the t of its own number. With one seed it covers the scenes alone.
    n (metric, truth, training)
        The number of scenes.
    """
    check_confidence(confidence)
    if not {"training", "seed"} <= set(scores.dims):
        raise InputError(
            f"Expected the scores of compare_training, but these have the dims {tuple(scores.dims)}."
        )
    values = as_array(scores)
    captures = xr.DataArray(pd.factorize(schema.captures(values))[0], dims="scene")
    values = values.reset_coords(drop=True)
    first = "plain" if "plain" in values["training"] else values["training"].values[0]
    plain, weighted = values.sel(training=first, drop=True), values.drop_sel(training=first)
    names = ["plain", "weighted", "difference", "low", "high", "n"]
    parts = xr.apply_ufunc(
        _crossed,
        weighted,
        plain,
        captures,
        confidence,
        input_core_dims=[["scene", "seed"], ["scene", "seed"], ["scene"], []],
        output_core_dims=[[]] * len(names),
        vectorize=True,
    )
    return xr.Dataset(dict(zip(names, parts, strict=True)), attrs=scores.attrs | {"confidence": confidence})


def _crossed(
    weighted: np.ndarray, plain: np.ndarray, captures: np.ndarray, confidence: float
) -> tuple[float, ...]:
    defined = np.isfinite(weighted - plain).all(axis=1)
    weighted, plain = weighted[defined], plain[defined]
    if not defined.any():
        return (*[np.nan] * 5, 0)
    mean, half = (weighted - plain).mean(), np.nan
    # The tiles of a capture are one unit, which pulls on the mean by their number.
    d = pd.DataFrame(weighted - plain - mean).groupby(captures[defined]).sum().to_numpy()
    d, (n, k) = d * len(d) / len(plain), d.shape
    if n >= FEWEST:
        scenes, seeds = k * d.mean(axis=1).var(ddof=1), 0.0
        if k > 1:
            residuals = d - d.mean(axis=0) - d.mean(axis=1, keepdims=True) + d.mean()
            rest = (residuals**2).sum() / ((n - 1) * (k - 1))
            # Few seeds often agree by chance, so only a part of the noise is taken off their spread.
            scenes, seeds = max(scenes, rest), max(n * d.mean(axis=0).var(ddof=1) - rest * (1 - 1 / k), 0)
        ts = special.stdtrit([n - 1, max(k - 1, 1)], (1 + confidence) / 2)
        half = (ts**2 @ [scenes, seeds] / (n * k)) ** 0.5
    return plain.mean(), weighted.mean(), mean, mean - half, mean + half, len(plain)
