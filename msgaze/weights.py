"""Weights: arrays over `fixation`, combined by multiplying.

Heat maps and every metric take them as `weights=`. Any further dim that they carry becomes a dim of the
result. Where text is needed, as on the command line or as a study's `weight` setting, they are written
as they are called, without the dataset: ``"duration"``. ``"none"`` weighs every fixation 1.
"""

import ast
from collections.abc import Callable
from functools import reduce
from operator import mul

import xarray as xr

from msgaze import schema
from msgaze.errors import InputError, choose

Weights = xr.DataArray | str | float | None
_KINDS: dict[str, Callable[..., xr.DataArray]] = {}


def _kind(function: Callable[..., xr.DataArray]) -> Callable[..., xr.DataArray]:
    _KINDS[function.__name__] = function
    return function


def _named(weights: xr.DataArray, name: str) -> xr.DataArray:
    return weights.drop_attrs(deep=False).rename(name)


@_kind
def duration(ds: xr.Dataset) -> xr.DataArray:
    """Each fixation weighs its duration in ms, as in Martínez-Domingo et al. (2021)."""
    return _named(schema.FIXATION_DURATION.of(ds), "duration")


@_kind
def per_observer(ds: xr.Dataset, weights: Weights = "none") -> xr.DataArray:
    """Rescale `weights` so that each trial's fixations on the image weigh 1 together."""
    given, _ = resolve(ds, weights)
    kept = xr.where(on_image(ds), 1.0 if given is None else given, 0.0)
    total = abs(kept).sum("fixation", skipna=False)
    return _named(kept / total.where(total != 0, 1), "per_observer")


def on_image(ds: xr.Dataset) -> xr.DataArray:
    """True for the fixations that maps and scores use."""
    x, y, table = schema.FIXATION_X.of(ds), schema.FIXATION_Y.of(ds), schema.scenes(ds)
    height, width = (xr.DataArray(table[name], dims="scene").squeeze() for name in ("height", "width"))
    return (x >= 0) & (x < width) & (y >= 0) & (y < height)


def resolve(ds: xr.Dataset, weights: Weights) -> tuple[xr.DataArray | None, str]:
    """The array for a `weights=` argument, or None where all weigh 1, and its name for a result's attrs."""
    if weights is None:
        weights = ds.attrs.get("weight", "none")
    if isinstance(weights, str):
        return (None if weights == "none" else _parse(ds, weights)), weights
    if isinstance(weights, int | float):
        return xr.DataArray(float(weights)), str(weights)
    if not isinstance(weights, xr.DataArray):
        raise InputError(
            f"weights must be a DataArray over `fixation` or a name, not {type(weights).__name__}."
        )
    return weights, str(weights.name or "custom")


def _parse(ds: xr.Dataset, text: str) -> xr.DataArray:
    def factors(node: ast.expr) -> list[xr.DataArray]:
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult):
            return factors(node.left) + factors(node.right)
        call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
        kind = _KINDS[choose("weight", ast.unparse(call.func), ["none", *_KINDS])]
        return [kind(ds, *map(value, call.args), **{str(k.arg): value(k.value) for k in call.keywords})]

    def value(node: ast.expr) -> object:
        nested = isinstance(node, ast.Name | ast.Call | ast.BinOp)
        return ast.unparse(node) if nested else ast.literal_eval(node)

    try:
        return reduce(mul, factors(ast.parse(text.strip(), mode="eval").body))
    except InputError:
        raise
    except (SyntaxError, TypeError, ValueError, KeyError, RecursionError) as error:
        raise InputError(
            f"Cannot read the weights {text!r} ({error}). Write them like 'per_observer(duration)'."
        ) from None
