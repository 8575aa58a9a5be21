"""The table of an evaluation, and the scenes on which each model fails."""

import numpy as np
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, some
from msgaze.maps.gold_standard import GOLD_STANDARD
from msgaze.models.model import CENTER_BIAS
from msgaze.stats import intervals
from msgaze.stats.inference import paired
from msgaze.stats.summary import as_array, in_units, labelled, on_same_scenes, summarize

BASELINE, CALIBRATED, DENSITY, GOLD = "baseline", "calibrated", "density", "gold"
_USUAL = {CENTER_BIAS: BASELINE, GOLD_STANDARD: GOLD}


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
        Each metric's mean over scenes and its interval, with the models in falling order of ig over all tasks. The
        coordinate `rank` has their order within each task, which written tables follow.
    explained, explained_low, explained_high (task, model)
        (model - centre bias) / (gold standard - centre bias), as a ratio of mean ig, with a bootstrap interval over
        scenes. NaN where the gold standard does not clearly beat the centre bias.
    p_next (task, model)
        Of the paired t test of ig against the next in rank, with Holm's correction for all pairs of rows in the task.
    scenes (task, model)
        How many scenes count.
    """
    own = {name: f"weights_{name}" for name in ("p", "n") if name in scores.coords}
    scores = (
        _checked(scores)
        .rename(own)
        .drop_vars(["window_start", "window_stop", "window_unit"], errors="ignore")
    )
    bits = on_same_scenes(as_array(scores[["ig"]])).isel(metric=0, drop=True)
    order = np.argsort(
        -bits.fillna(0).sum([dim for dim in bits.dims if dim != "model"]).values, kind="stable"
    )
    scores, bits = scores.isel(model=order), bits.isel(model=order)
    summary = summarize(scores, confidence=confidence, resamples=resamples, seed=seed)
    parts = {name: summary.sel(metric=name, drop=True) for name in ["ig", *scores.drop_vars("ig")]}
    if (floor := _row(bits, BASELINE)) is not None and (gold := _row(bits, GOLD)) is not None:
        explained = _explained(bits - floor, gold - floor, confidence, resamples, seed)
        parts = {"ig": parts["ig"], "explained": explained} | parts
    columns = {
        f"{name}{ending}": part[kind].drop_attrs(deep=False)
        for name, part in parts.items()
        for kind, ending in (("mean", ""), ("low", "_low"), ("high", "_high"))
    }
    means = parts["ig"]["mean"].transpose(..., "model")
    falling = np.argsort(-means.values, axis=-1, kind="stable")
    places = falling.argsort(axis=-1)
    following = np.take_along_axis(falling, np.minimum(places + 1, len(order) - 1), -1)
    tests = paired(bits)["p_holm"].isel(metric=0).transpose(*means.dims, "versus").values
    p_next = means.dims, np.take_along_axis(tests, following[..., None], -1)[..., 0]
    table = xr.Dataset(columns).assign(p_next=p_next, scenes=parts["ig"]["n"])
    table = table.assign_coords(rank=(means.dims, places + 1))
    table = table.rename({new: old for old, new in own.items()})
    return table.transpose(..., "model").assign_attrs(summary.attrs)


def _checked(scores: xr.Dataset) -> xr.Dataset:
    """Computed, and without the copies of rows that joining two results leaves."""
    if not isinstance(scores, xr.Dataset) or "ig" not in scores or not {"scene", "model"} <= set(scores.dims):
        raise InputError(
            "Expected the scores of `evaluate`, with ig over `scene` and `model`. Select with lists: sel(model=[...])."
        )
    scores = scores.compute()
    first, last = (scores.drop_duplicates("model", keep=keep) for keep in ("first", "last"))
    if not np.allclose(first["ig"], last["ig"].sel(model=first["model"]), atol=1e-6, equal_nan=True):
        twice = scores.indexes["model"][scores.indexes["model"].duplicated()]
        raise InputError(
            f"The scores have {some(twice)} twice, with other values. Evaluate the models together."
        )
    return first


def _kinds(bits: xr.DataArray) -> np.ndarray:
    """Each row's `scored_as`, which outlasts renaming it for a paper. Where that was lost, its label tells."""
    if "scored_as" in bits.coords:
        return bits["scored_as"].values
    return np.array([_USUAL.get(label, "") for label in bits["model"].values])


def _row(bits: xr.DataArray, kind: str) -> xr.DataArray | None:
    found = np.flatnonzero(_kinds(bits) == kind)
    return bits.isel(model=found[0], drop=True) if len(found) else None


def _explained(
    gains: xr.DataArray, most: xr.DataArray, confidence: float, resamples: int, seed: int
) -> xr.Dataset:
    most = gains * 0 + most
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
    bits = _checked(scores)["ig"]
    known = [(kind, row) for kind in (GOLD, BASELINE) if (row := _row(bits, kind)) is not None]
    if not known or n < 1:
        raise InputError(f"This needs the row {GOLD_STANDARD} or {CENTER_BIAS}, and an n of 1 or more.")
    yardsticks = np.isin(_kinds(bits), [GOLD, BASELINE])
    missed = (known[0][1] - bits.isel(model=~yardsticks)).transpose(..., "model", "scene")
    order = np.argsort(-missed.values, axis=-1, kind="stable")[..., :n]
    values, dims = np.take_along_axis(missed.values, order, -1), (*missed.dims[:-1], "rank")
    labels = np.where(np.isnan(values), "", schema.labels(missed["scene"].values)[order])
    coords = {dim: missed[dim].values for dim in dims[:-1]} | {"rank": 1 + np.arange(order.shape[-1])}
    return xr.Dataset(
        {"scene": (dims, labels), "missed": (dims, values)},
        coords,
        {"below": "gold standard" if known[0][0] == GOLD else "centre bias"},
    )
