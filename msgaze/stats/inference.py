"""Tests and fits over scenes. Each takes per-scene scores, computes them, and returns labelled results.

Scores are first averaged within a scene over `observer` and `predictor`. Undefined ones are left out, and
`n` says how many scenes were used.
"""

import xarray as xr
from scipy import special

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.stats.intervals import Estimate, holm_of_pairs
from msgaze.stats.summary import Scores, apart_from, as_array, check_confidence, in_units, labelled


def _ratio(a: xr.DataArray, b: xr.DataArray) -> xr.DataArray:
    return a / b.where(b > 0)


def _mean(values: xr.DataArray, dim: str | list[str]) -> xr.DataArray:
    return _ratio(values.sum(dim), values.count(dim))


def _f_test(f: xr.DataArray, df: xr.DataArray | int, df_error: xr.DataArray) -> xr.DataArray:
    return xr.apply_ufunc(special.fdtrc, df, df_error, f)


def _along(scores: Scores, dim: str) -> tuple[xr.DataArray, str]:
    """The scores, averaged over observers unless those are compared, and the name that `dim` has in them."""
    values = apart_from(as_array(scores, over=[d for d in ("observer", "predictor") if d != dim]), "p", "n")
    return values, f"weights_{dim}" if dim in ("p", "n") else dim


def _with_levels(scores: Scores, dim: str) -> tuple[xr.DataArray, str]:
    values, dim = _along(scores, dim)
    if values.sizes.get(dim, 0) < 2:
        raise InputError(
            f"The scores need two or more labels along {dim!r}; their dims are {values.dims[1:]}."
        )
    return values, dim


def fit_lines(scores: Scores, measures: Scores) -> xr.Dataset:
    """The least-squares line of each metric against each measure: slope, intercept, r2, p and n.

    Parameters
    ----------
    scores
        Scores over `scene`, averaged within scenes as in `summarize`. This computes them.
    measures
        Other numbers for the same scenes, such as those of `complexity`.

    Returns
    -------
    slope, intercept, r2, p (..., metric, measure)
        The line, its r² and the two-sided p of its slope. They need three scenes.
    n (..., metric, measure)
        The number of scenes that have both values.

    Examples
    --------
    >>> import msgaze as mg
    >>> import xarray as xr
    >>> x = xr.DataArray([1.0, 2, 3], {"scene": ["a", "b", "c"]})
    >>> mg.fit_lines(2 * x + 1, x).slope.item()
    2.0
    """
    y, x = apart_from(as_array(scores), "p", "n"), as_array(measures).rename(metric="measure")
    x = schema.match(x, {"scene": y.indexes["scene"]} if "scene" in y.indexes else {}, "The measures")
    x, y = x.where(y.notnull()), y.where(x.notnull())
    dx, dy, n = x - _mean(x, "scene"), y - _mean(y, "scene"), y.count("scene")
    xx, xy, yy = ((a * b).sum("scene") for a, b in ((dx, dx), (dx, dy), (dy, dy)))
    slope, r2 = _ratio(xy, xx).where(n > 2), _ratio(xy**2, xx * yy).where(n > 2).clip(max=1)
    p = xr.apply_ufunc(special.betainc, (n - 2) / 2, 0.5, 1 - r2)
    fits = {
        "slope": slope,
        "intercept": _mean(y, "scene") - slope * _mean(x, "scene"),
        "r2": r2,
        "p": p,
        "n": n,
    }
    return xr.Dataset(fits).transpose(..., "metric", "measure")


def r2_table(fits: xr.Dataset) -> xr.Dataset:
    """The mean and standard deviation of r² over the measures: Table 2 of Martínez-Domingo et al. (2021).

    Parameters
    ----------
    fits
        The result of `fit_lines`.

    Returns
    -------
    mean, sd, n (..., metric)
        The mean and the sample standard deviation of r², and the number of measures that have one.
    """
    mean, n = _mean(fits["r2"], "measure"), fits["r2"].count("measure")
    return xr.Dataset(
        {"mean": mean, "sd": _ratio(((fits["r2"] - mean) ** 2).sum("measure"), n - 1) ** 0.5, "n": n}
    )


def anova(scores: Scores, dim: str = "band") -> xr.Dataset:
    """Whether the levels of `dim` differ, on the scenes that have a score at every level.

    Parameters
    ----------
    scores
        As in `fit_lines`.
    dim
        The dim whose labels are the levels.

    Returns
    -------
    f, p (metric, ...)
        The one-way ANOVA of Martínez-Domingo et al. (2021), which takes the levels to be independent samples.
    f_repeated, p_repeated, epsilon (metric, ...)
        The test to rely on, as the same scenes recur at each level: repeated measures, with the degrees of
        freedom times Greenhouse and Geisser's `epsilon`.
    n (metric, ...)
        The number of scenes used.
    """
    values, dim = _with_levels(scores, dim)
    values = values.where(values.notnull().all(dim))
    k, n = values.sizes[dim], values.isel({dim: 0}, drop=True).count("scene")
    levels = _mean(values, "scene")
    between = n * ((levels - _mean(levels, dim)) ** 2).sum(dim) / (k - 1)
    within = values - levels
    residual = (within - _mean(within, dim)).fillna(0)
    f = _ratio(between, _ratio((within**2).sum(["scene", dim]), k * (n - 1)))
    squares = (residual**2).sum(["scene", dim])
    f_repeated = _ratio(between, _ratio(squares, (k - 1) * (n - 1)))
    products = xr.dot(residual, residual.reset_coords(drop=True).rename({dim: "other"}), dim="scene")
    epsilon = _ratio(squares**2, (k - 1) * (products**2).sum([dim, "other"]))
    return xr.Dataset(
        {
            "f": f,
            "p": _f_test(f, k - 1, k * (n - 1)),
            "f_repeated": f_repeated,
            "p_repeated": _f_test(f_repeated, epsilon * (k - 1), epsilon * (k - 1) * (n - 1)),
            "epsilon": epsilon,
            "n": n,
        },
        attrs={"levels": k},
    )


def paired(scores: Scores, dim: str = "model", *, confidence: float = 0.95) -> xr.Dataset:
    """Each level of `dim` less each level `versus`, scene by scene.

    The test generalises over scenes, for these observers. It cannot say whether groups of people, or their
    conditions, differ: use `compare_groups`, which tests over people.

    Parameters
    ----------
    scores
        As in `fit_lines`.
    dim
        The dim whose labels are compared.
    confidence
        The interval's level.

    Returns
    -------
    mean, n (metric, ..., versus)
        The mean difference, in the metric's unit, and the number of scenes that have both scores.
    low, high, p (metric, ..., versus)
        The paired t test's interval and p, which is not corrected for the number of comparisons. They need three
        scenes; the tiles of one capture count as one.
    p_holm (metric, ..., versus)
        p under Holm's correction for all pairs of labels, within each metric and each cell of the other dims.

    Examples
    --------
    >>> import msgaze as mg
    >>> import xarray as xr
    >>> nss = xr.DataArray([[2.0, 3, 4], [1, 1, 1]], {"model": ["new", "old"], "scene": ["a", "b", "c"]})
    >>> mg.paired(nss)["mean"].sel(model="new", versus="old").item()
    2.0
    """
    check_confidence(confidence)
    values, dim = _along(scores, dim)
    values = values.reset_coords([n for n in values.coords if n not in (*values.dims, "capture")], drop=True)
    if dim not in values.dims:
        raise InputError(f"The scores have no dim {dim!r}; their dims are {values.dims[1:]}.")
    differences = values - values.rename({dim: "versus"})
    differences = differences.transpose("metric", ..., "versus")
    estimate = Estimate.of(*in_units(differences, differences.notnull() * 1.0))
    low, high = estimate.t_interval(confidence)
    result = labelled(differences, mean=estimate.mean, low=low, high=high, p=estimate.p())
    pair = [[dim, "versus"]]
    corrected = xr.apply_ufunc(
        holm_of_pairs, result["p"], input_core_dims=pair, output_core_dims=pair, vectorize=True
    )
    result = result.assign(n=differences.count("scene"), p_holm=corrected.transpose(*result["p"].dims))
    return result[["mean", "low", "high", "n", "p", "p_holm"]].assign_attrs(confidence=confidence)
