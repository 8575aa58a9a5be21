"""The table of an evaluation, and the scenes on which each model fails."""

import numpy as np
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.maps.gold_standard import GOLD_STANDARD
from msgaze.models.model import CENTER_BIAS
from msgaze.stats import intervals
from msgaze.stats.inference import paired
from msgaze.stats.summary import as_array, in_units, labelled, on_same_scenes, summarize


def rank_models(
    scores: xr.Dataset, *, confidence: float = 0.95, resamples: int = 2000, seed: int = 0
) -> xr.Dataset:
    """A paper's table from the scores of `evaluate`. `write_table` saves it as CSV, Markdown or LaTeX.

    Parameters
    ----------
    scores
        The result of `evaluate`, or a selection of it.
    confidence, resamples, seed
        As in `summarize`.

    Returns
    -------
    ig, ig_low, ig_high, ... (task, model)
        Each metric's mean over scenes and its interval, with the models in falling order of mean ig.
    explained, explained_low, explained_high (task, model)
        (model - centre bias) / (gold standard - centre bias), as a ratio of mean ig, with a bootstrap interval over
        scenes. NaN where the gold standard does not beat the centre bias, and without an interval where it may not.
    p_next (task, model)
        Of the paired t test of ig against the next row, with Holm's correction for all pairs of rows in the task.
    scenes (task, model)
        How many scenes count.
    """
    _check(scores)
    own = {name: f"weights_{name}" for name in ("p", "n") if name in scores.coords}
    scores = scores.compute().rename(own)
    bits = on_same_scenes(as_array(scores[["ig"]])).isel(metric=0, drop=True)
    means = bits.fillna(0).sum([dim for dim in bits.dims if dim != "model"])
    order = np.argsort(-means.values, kind="stable")
    scores, bits = scores.isel(model=order), bits.isel(model=order)
    summary = summarize(scores, confidence=confidence, resamples=resamples, seed=seed)
    parts = {name: summary.sel(metric=name, drop=True) for name in ["ig", *scores.drop_vars("ig")]}
    if {CENTER_BIAS, GOLD_STANDARD} <= set(bits["model"].values):
        parts = {"ig": parts["ig"], "explained": _explained(bits, confidence, resamples, seed)} | parts
    columns = {
        f"{name}{ending}": part[kind].drop_attrs(deep=False)
        for name, part in parts.items()
        for kind, ending in (("mean", ""), ("low", "_low"), ("high", "_high"))
    }
    tests = paired(bits)["p_holm"].isel(metric=0, drop=True).drop_vars("versus")
    following = xr.DataArray(np.minimum(np.arange(len(order)) + 1, len(order) - 1), dims="model")
    table = xr.Dataset(columns).assign(p_next=tests.isel(versus=following), scenes=parts["ig"]["n"])
    table = table.rename({new: old for old, new in own.items()})
    return table.transpose(..., "model").assign_attrs(summary.attrs)


def _check(scores: xr.Dataset) -> None:
    if not isinstance(scores, xr.Dataset) or "ig" not in scores or not {"scene", "model"} <= set(scores.dims):
        raise InputError("Expected the result of `evaluate`: a Dataset with ig over `scene` and `model`.")


def _explained(bits: xr.DataArray, confidence: float, resamples: int, seed: int) -> xr.Dataset:
    gains = bits - bits.sel(model=CENTER_BIAS, drop=True)
    most = gains.sel(model=GOLD_STANDARD, drop=True).broadcast_like(gains)
    (tops, weights), (bottoms, _) = (in_units(part, gains.notnull() * 1.0) for part in (gains, most))
    mean, low, high = intervals.ratio(
        tops * weights, bottoms * weights, weights > 0, confidence, resamples, seed
    )
    return labelled(gains.transpose(..., "scene"), mean=mean, low=low, high=high)


def worst_scenes(scores: xr.Dataset, n: int = 5) -> xr.Dataset:
    """The scenes on which each model is furthest below the gold standard. `missed_gain` shows where in them.

    Parameters
    ----------
    scores
        The result of `evaluate`. Without the gold standard, scenes are compared with the centre bias.
    n
        How many to list.

    Returns
    -------
    scene, missed (task, model, rank)
        The scenes' labels, the worst first, and the bits per fixation that the model lacks on each.
    """
    _check(scores)
    bits = scores["ig"].compute().reset_coords(drop=True)
    known = [name for name in (GOLD_STANDARD, CENTER_BIAS) if name in bits["model"]]
    if not known or n < 1:
        raise InputError(f"This needs the row {GOLD_STANDARD} or {CENTER_BIAS}, and an n of 1 or more.")
    missed = (bits.sel(model=known[0], drop=True) - bits.drop_sel(model=known)).transpose(
        ..., "model", "scene"
    )
    order = np.argsort(-missed.values, axis=-1, kind="stable")[..., :n]
    values, dims = np.take_along_axis(missed.values, order, -1), (*missed.dims[:-1], "rank")
    labels = np.where(np.isnan(values), "", schema.labels(missed["scene"].values)[order])
    coords = {dim: missed[dim] for dim in dims[:-1]} | {"rank": 1 + np.arange(order.shape[-1])}
    return xr.Dataset({"scene": (dims, labels), "missed": (dims, values)}, coords, {"below": known[0]})
