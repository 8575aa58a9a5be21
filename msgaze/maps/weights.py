"""The weightings of `msgaze.weights`, and what a `weights=` argument means."""

import ast
import math
import re
from collections.abc import Callable, Sequence
from functools import partial, reduce
from operator import mul
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema, settings
from msgaze.core.errors import InputError, choose
from msgaze.core.parameters import Numbers, as_dimension, rising
from msgaze.maps.consensus import posterior
from msgaze.maps.points import weighted_points, weights_input

Weights = xr.DataArray | str | float | None
Kind = TypeVar("Kind", bound=Callable[..., xr.DataArray])
_KINDS: dict[str, Callable[..., xr.DataArray]] = {}
_SACCADE_MS = 40.0
_ALONG = ("fixation",)


def _kind(function: Kind) -> Kind:
    """Make a weighting known by its name."""
    _KINDS[function.__name__] = function
    return function


def _named(weights: xr.DataArray, name: str, **parameters: object) -> xr.DataArray:
    told = ", ".join(f"{key}={np.asarray(value).tolist()}" for key, value in parameters.items())
    first = [dim for dim in schema.FIXATION_X.dims if dim in weights.dims]
    return weights.transpose(*first, ...).drop_attrs(deep=False).rename(f"{name}({told})" if told else name)


@_kind
def none(ds: xr.Dataset) -> xr.DataArray:
    """Every fixation weighs 1.

    Parameters
    ----------
    ds
        A dataset with fixations.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        1, and NaN for the padding.
    """
    return _named(schema.FIXATION_X.of(ds) * 0 + 1, "none")


@_kind
def duration(ds: xr.Dataset) -> xr.DataArray:
    """Each fixation weighs its duration in ms, as in Martínez-Domingo et al. (2021).

    Parameters
    ----------
    ds
        A dataset with `fixation_duration`.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        The durations in ms.
    """
    return _named(schema.FIXATION_DURATION.of(ds), "duration")


@_kind
def order_decay(ds: xr.Dataset, p: Numbers = 40) -> xr.DataArray:
    """Fixation k, from 0, weighs exp(-p k / 99). Coll Pol (2018) takes p = 40 for SALICON and 25 for iSUN.

    Parameters
    ----------
    ds
        A dataset with fixations in a known order.
    p
        The rate of decay; 0 weighs all alike. A list adds the dim `p`.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        Weights that fall from 1 towards 0.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.weights.order_decay(mg.simulate.study(scenes=1), p=[25, 40]).dims
    ('scene', 'observer', 'task', 'fixation', 'p')
    """
    return _named(math.e ** (-as_dimension("p", p) * order(ds) / 99), "order_decay", p=p)


@_kind
def time_decay(
    ds: xr.Dataset, half_life_ms: Numbers = 1000, *, estimate_onsets: bool = False
) -> xr.DataArray:
    """A fixation's weight halves with every `half_life_ms` from the image's onset to its own.

    Parameters
    ----------
    ds
        A dataset with `fixation_onset`.
    half_life_ms
        The time in which a weight halves. A list adds a dim of that name.
    estimate_onsets
        Where an onset is missing, take the sum of the durations before it, plus 40 ms for each saccade.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        Weights that fall from 1, at the image's onset, towards 0.
    """
    half_life = as_dimension("half_life_ms", half_life_ms)
    if not half_life.all():
        raise InputError("half_life_ms must be above 0.")
    return _named(0.5 ** (onsets(ds, estimate_onsets) / half_life), "time_decay", half_life_ms=half_life_ms)


@_kind
def drop_first(ds: xr.Dataset, n: Numbers = 1) -> xr.DataArray:
    """The first `n` fixations of each trial weigh 0, and the others 1.

    Parameters
    ----------
    ds
        A dataset with fixations in a known order.
    n
        How many to drop; fixations off the image count. A list adds the dim `n`.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        0 or 1.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.weights.drop_first(mg.simulate.study(scenes=1), 2)[0, 0, 0, :4].values
    array([0., 0., 1., 1.])
    """
    return _named(none(ds) * (order(ds) >= as_dimension("n", n)), "drop_first", n=n)


@_kind
def window(
    ds: xr.Dataset,
    edges_ms: Sequence[float] | None = None,
    *,
    edges_index: Sequence[float] | None = None,
    estimate_onsets: bool = False,
) -> xr.DataArray:
    """Each fixation's share in each window between the edges, along the dim `window`.

    A window includes its start. In time, a fixation that straddles an edge is shared by overlap, so that
    windows which cover a trial sum to 1; one without a duration counts where it begins.

    Parameters
    ----------
    ds
        A dataset with fixations in a known order.
    edges_ms
        Rising times from the image's onset.
    edges_index
        Rising places in the trial, from 0, in place of `edges_ms`.
    estimate_onsets
        As in `time_decay`.

    Returns
    -------
    DataArray (scene, observer, task, fixation, window)
        Shares from 0 to 1, with the coordinates `window_start`, `window_stop` and `window_unit`.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.weights.window(mg.simulate.study(scenes=1), [0, 500, 2000]).window.values.tolist()
    ['0 to 500', '500 to 2000']
    """
    if (edges_ms is None) == (edges_index is None):
        raise InputError("Give either edges_ms or edges_index.")
    unit, given = ("ms", edges_ms) if edges_index is None else ("index", edges_index)
    edges = rising(f"edges_{unit}", given, "two or more rising numbers")
    begin = order(ds) if unit == "index" else onsets(ds, estimate_onsets)
    timed = unit == "ms" and "fixation_duration" in ds
    lengths = blocks.Input(ds["fixation_duration"], _ALONG) if timed else None
    inputs = {"begin": blocks.Input(begin, _ALONG), "length": lengths}
    out = {"fixation": begin.sizes["fixation"], "window": len(edges) - 1}
    share = blocks.per_scene(partial(_shares, edges), inputs, ds, out, np.float64, cheap=True, in_order=True)
    return _named(
        share.assign_coords(window_coords(edges[:-1], edges[1:], unit)), "window", **{f"edges_{unit}": given}
    )


def window_coords(
    starts: Sequence[float] | np.ndarray, stops: Sequence[float] | np.ndarray, unit: str
) -> dict[str, Any]:
    return {
        "window": schema.labels([f"{a:g} to {b:g}" for a, b in zip(starts, stops, strict=True)]),
        "window_start": ("window", np.asarray(starts, float), {"units": unit}),
        "window_stop": ("window", np.asarray(stops, float), {"units": unit}),
        "window_unit": ("window", schema.labels([unit] * len(starts))),
    }


def _shares(
    edges: np.ndarray, _: blocks.Scene, out: np.ndarray, begin: np.ndarray, length: Any = np.nan
) -> None:
    begin, length = begin[..., None], np.where(length > 0, length, np.nan)[..., None]
    out[...] = begin * 0 + ((begin >= edges[:-1]) & (begin < edges[1:]))
    if not np.isnan(length).all():
        overlap = np.diff(((edges - begin) / length).clip(0, 1))
        np.copyto(out, overlap, where=~np.isnan(overlap))


@_kind
def per_observer(ds: xr.Dataset, weights: Weights = "none") -> xr.DataArray:
    """Rescale `weights` so that each trial's fixations on the image weigh 1 together.

    Parameters
    ----------
    ds
        A dataset with fixations.
    weights
        As in `heatmap`.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        Each fixation's share of its trial's weight; 0 off the image.
    """
    given, name = resolve(ds, weights)
    inputs = {"inside": blocks.Input(on_image(ds), _ALONG), "weights": weights_input(given)}
    shares = blocks.per_scene(
        _rescaled, inputs, ds, {"fixation": ds.sizes["fixation"]}, np.float64, cheap=True
    )
    return _named(shares, f"per_observer({name})")


def _rescaled(_: blocks.Scene, out: np.ndarray, inside: np.ndarray, weights: Any = 1.0) -> None:
    out[...] = np.where(inside, weights, 0)
    total = np.abs(out).sum(axis=-1, keepdims=True)
    out /= np.where(total != 0, total, 1)


@_kind
def consensus(ds: xr.Dataset, *, sigma_px: Numbers | None = None) -> xr.DataArray:
    """Each fixation's probability of following the other observers rather than the centre bias.

    The share of such fixations is fitted by EM to each scene and task, and is the mean of these weights over
    its fixations on the image. The method is msgaze's; docs/time.md has it.

    Parameters
    ----------
    ds
        A dataset with the fixations of two or more observers.
    sigma_px
        The blur of the others' map and of the centre bias, as in `heatmap`.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        Probabilities; 0 off the image, and 1 where there is nobody to compare with.
    """
    return _named(posterior(ds, sigma_px), "consensus")


def ordered(ds: xr.Dataset) -> bool:
    return settings.of(ds)["fixation_order"] != "unknown"


def order(ds: xr.Dataset) -> xr.DataArray:
    """Each fixation's place in its trial, from 0. Fixations off the image count."""
    if not ordered(ds):
        raise InputError(
            "The order of these fixations is unknown, as their files do not keep it, so they cannot be weighted "
            "by order or time. Ingest the gaze samples or an ordered table, or use consensus."
        )
    return none(ds) * xr.DataArray(np.arange(ds.sizes["fixation"]), dims="fixation")


def onsets(ds: xr.Dataset, estimate: bool = False) -> xr.DataArray:
    """The fixations' onsets. With `estimate`, missing ones are the durations before, plus 40 ms a saccade."""
    place = order(ds)
    if not estimate:
        return schema.FIXATION_ONSET.of(ds)
    known = blocks.Input(ds["fixation_onset"], _ALONG) if "fixation_onset" in ds else None
    lengths = blocks.Input(schema.FIXATION_DURATION.of(ds), _ALONG)
    inputs = {"place": blocks.Input(place, _ALONG), "lengths": lengths, "known": known}
    out = {"fixation": place.sizes["fixation"]}
    return blocks.per_scene(_estimated, inputs, ds, out, np.float64, cheap=True, in_order=True)


def _estimated(
    _: blocks.Scene, out: np.ndarray, place: np.ndarray, lengths: np.ndarray, known: Any = np.nan
) -> None:
    out[...] = np.where(
        np.isnan(known), np.nancumsum(lengths, axis=-1) - lengths + _SACCADE_MS * place, known
    )


def on_image(ds: xr.Dataset) -> xr.DataArray:
    """True for the fixations that maps and scores use.

    Parameters
    ----------
    ds
        A dataset with fixations.

    Returns
    -------
    DataArray (scene, observer, task, fixation)
        False for the padding and for fixations off the image.
    """
    x, y, table = schema.FIXATION_X.of(ds), schema.FIXATION_Y.of(ds), schema.scenes(ds)
    height, width = (xr.DataArray(table[name], dims="scene").squeeze() for name in ("height", "width"))
    return ((x >= 0) & (x < width) & (y >= 0) & (y < height)).drop_attrs(deep=False)


def resolve(ds: xr.Dataset, weights: Weights) -> tuple[xr.DataArray | None, str]:
    """The array for a `weights=` argument, or None where all weigh 1, and its name for a result's attrs."""
    if weights is None:
        weights = settings.of(ds)["weight"]
    if isinstance(weights, str):
        return (None if weights == "none" else _parse(ds, weights)), weights
    if isinstance(weights, int | float):
        return xr.DataArray(float(weights)), str(weights)
    if not isinstance(weights, xr.DataArray):
        raise InputError(
            f"weights must be a DataArray over `fixation` or a name, not {type(weights).__name__}."
        )
    for dim in schema.TRIAL:
        schema.check_same(weights, ds, dim, "`weights`")
    return weights, str(weights.name or "custom")


def fixation_points(ds: xr.Dataset, weights: Weights) -> xr.DataArray:
    """The points that maps and scores are made of, under a `weights=` argument."""
    return weighted_points(ds, *resolve(ds, weights))


def without_duration(ds: xr.Dataset) -> str:
    """The study's weights, less any weighting by duration."""
    return re.sub(r"\bduration\b", "none", settings.of(ds)["weight"])


def _parse(ds: xr.Dataset, text: str) -> xr.DataArray:
    def factors(node: ast.expr) -> list[xr.DataArray]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return factors(node.left) + factors(node.right)
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        kind = _KINDS[choose("weight", ast.unparse(call.func), _KINDS)]
        return [kind(ds, *map(value, call.args), **{str(k.arg): value(k.value) for k in call.keywords})]

    def value(node: ast.expr) -> object:
        if isinstance(node, ast.List | ast.Tuple):
            return [math.inf if ast.unparse(item) == "inf" else ast.literal_eval(item) for item in node.elts]
        nested = isinstance(node, ast.Name | ast.Call | ast.BinOp)
        return ast.unparse(node) if nested else ast.literal_eval(node)

    try:
        return reduce(mul, factors(ast.parse(text.strip(), mode="eval").body))
    except InputError:
        raise
    except (SyntaxError, TypeError, ValueError, KeyError, RecursionError) as error:
        raise InputError(
            f"Cannot read the weights {text!r} ({error}). Write them like 'duration * order_decay(p=25)'."
        ) from None
