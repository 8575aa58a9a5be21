"""How to combine bands: a mixture of their maps and the centre bias, judged on held-out scenes."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, choose
from msgaze.imaging.views import NIR_NM
from msgaze.maps import points as pt
from msgaze.maps.center_bias import center_bias
from msgaze.maps.mixture import fit_shares
from msgaze.maps.values import ABSENT, as_linear
from msgaze.maps.weights import Weights, fixation_points
from msgaze.metrics.likelihood import likelihood
from msgaze.stats.inference import paired

BIAS = "center-bias"


def combine_bands(
    maps: xr.DataArray,
    ds: xr.Dataset,
    *,
    subsets: Mapping[str, Sequence[str]] | None = None,
    weights: Weights = None,
    folds: int = 5,
    seed: int = 0,
) -> xr.Dataset:
    """Fit a mixture of per-band maps and the centre bias, and score it on scenes that it was not fitted to.

    The mixture is the sum of share x D(map), with shares that are at least 0 and sum to 1, of greatest
    likelihood. Scenes are dealt into `folds`, the tiles of one capture together, and each is scored with the
    shares from the other folds. Tasks are pooled. This computes `maps`.

    Parameters
    ----------
    maps
        (scene, band, y, x), such as ``predict(ds.cube, per_band=True)``.
    ds
        A dataset with fixations on four or more scenes.
    subsets
        Named lists of bands, each fitted apart. By default "all", and "visible" (under 700 nm) where there
        are bands on both sides.
    weights
        As in `heatmap`, with no further dim.
    folds, seed
        The number of folds, and the seed by which scenes are dealt into them.

    Returns
    -------
    share (subset, component)
        Fitted to all scenes.
    held_out_share (subset, scene, component)
        Fitted without the scene's fold. `mix` turns these into maps, for any other metric.
    ig (subset, scene)
        Held-out bits per fixation over the centre bias.
    gain, gain_low, gain_high (subset)
        The mean by which the first subset's `ig` exceeds each one's, with its paired 95% interval. For
        "visible" this is what the near infrared adds.
    """
    return fit_combination(evidence(maps, ds, weights).compute(), subsets=subsets, folds=folds, seed=seed)


def evidence(maps: xr.DataArray, ds: xr.Dataset, weights: Weights = None) -> xr.Dataset:
    """The lazy half of `combine_bands`: all that the fit needs to know of the maps."""
    if set(schema.check_planes(maps, "The maps").dims) != {"scene", "band", *schema.PLANE}:
        raise InputError(
            f"The maps must have the dims (scene, band, y, x), not {maps.dims}. Predict with per_band=True."
        )
    weight = fixation_points(ds, weights).isel(field=pt.WEIGHT)
    if extra := set(weight.dims) - set(schema.FIXATION_X.dims):
        raise InputError(
            f"Bands are combined under one weighting, but the weights vary over {extra.pop()}. Select one."
        )
    return xr.Dataset(
        {
            "bands": likelihood(maps, ds),
            "bias": likelihood(center_bias(ds, weights=weights), ds),
            "weight": weight,
        }
    )


def fit_combination(
    evidence: xr.Dataset, *, subsets: Mapping[str, Sequence[str]] | None = None, folds: int = 5, seed: int = 0
) -> xr.Dataset:
    bands, n_scenes = list(map(str, evidence["band"].values)), evidence.sizes["scene"]
    subsets = subsets or _default_subsets(evidence, bands)
    weight, bias = (
        evidence[name].transpose(*evidence["weight"].dims).values.reshape(n_scenes, -1)
        for name in ("weight", "bias")
    )
    table = (
        evidence["bands"].transpose("band", *evidence["weight"].dims).values.reshape(len(bands), n_scenes, -1)
    )
    scene, point = np.nonzero((weight > 0) & np.isfinite(table).any(axis=0))
    # A band that is flat in one scene has no map there, and stands for a uniform one.
    table = np.vstack([np.nan_to_num(table[:, scene, point], nan=1.0), bias[scene, point]])
    weight = weight[scene, point]
    usable = np.unique(scene)
    capture, captures = pd.factorize(schema.captures(evidence)[usable])
    if folds < 2 or len(captures) < 4:
        raise InputError(
            f"Combining bands needs 2 folds and 4 scenes with gaze and maps, not {folds} and {len(captures)}. The "
            "tiles of one capture count as one."
        )
    fold = np.full(n_scenes, -1)
    fold[usable] = np.random.default_rng(seed).permutation(len(captures))[capture] % folds

    share = np.zeros((len(subsets), len(table)))
    held_out = np.full((len(subsets), n_scenes, len(table)), np.nan)
    for i, chosen in enumerate(subsets.values()):
        rows = [
            *sorted({bands.index(choose("band", str(band), bands)) for band in np.atleast_1d(chosen)}),
            len(bands),
        ]
        share[i, rows] = fit_shares(table[rows], weight)
        for k in np.unique(fold[usable]):
            fitted, training = np.zeros(len(table)), fold[scene] != k
            fitted[rows] = fit_shares(table[rows][:, training], weight[training])
            held_out[i, fold == k] = fitted
    bits = np.log2(2.0**-52 + np.einsum("spc,cp->sp", held_out[:, scene], table)) - np.log2(table[-1])
    total = np.where(fold >= 0, np.bincount(scene, weight, n_scenes), np.nan)
    result = xr.Dataset(
        {
            "share": (("subset", "component"), share),
            "held_out_share": (("subset", "scene", "component"), held_out),
            "ig": (("subset", "scene"), [np.bincount(scene, row * weight, n_scenes) / total for row in bits]),
        },
        {
            "subset": schema.labels(list(subsets)),
            "component": schema.labels([*bands, BIAS]),
            "scene": evidence["scene"].variable,
            "fold": ("scene", fold),
        }
        | ({"capture": evidence["capture"].variable} if "capture" in evidence.coords else {}),
        {"folds": folds, "seed": seed},
    )
    gain = paired(result["ig"], "subset").isel(metric=0, subset=0, drop=True).rename(versus="subset")
    return result.assign(gain=gain["mean"], gain_low=gain["low"], gain_high=gain["high"])


def _default_subsets(evidence: xr.Dataset, bands: list[str]) -> dict[str, list[str]]:
    waves = evidence["wavelength_nm"].values if "wavelength_nm" in evidence.coords else [0] * len(bands)
    visible = [band for band, nm in zip(bands, waves, strict=True) if nm < NIR_NM]
    return {"all": bands} | ({"visible": visible} if 0 < len(visible) < len(bands) else {})


def mix(maps: xr.DataArray, ds: xr.Dataset, shares: xr.DataArray, *, weights: Weights = None) -> xr.DataArray:
    """The maps of a fitted mixture, lazily, from the `share` or `held_out_share` of `combine_bands`.

    Parameters
    ----------
    maps, ds, weights
        As they were given to `combine_bands`.
    shares
        Its `share`, or for scores on the same scenes its `held_out_share`.

    Returns
    -------
    mixture (scene, y, x, subset)
        The probability of each pixel. Each map sums to 1. It has `subset` only where `shares` has.
    """
    bands = shares.drop_sel(component=BIAS).rename(component="band")
    maps = schema.match(maps, {"scene": ds.indexes["scene"], "band": bands.indexes["band"]}, "The maps")
    bias = center_bias(ds, weights=weights)
    maps = as_linear(maps, None)
    lifted = maps - maps.min(schema.PLANE).clip(max=0)
    mass = lifted.sum(schema.PLANE)
    densities = (lifted / mass.where(mass > 0)).fillna(1 / bias.count(schema.PLANE))
    mixed = (densities * bands).sum("band", skipna=False) + bias * shares.sel(component=BIAS, drop=True)
    return mixed.astype(np.float32).rename("mixture").drop_attrs(deep=False).assign_attrs(ABSENT)
