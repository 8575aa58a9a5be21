"""Lazy fits to a whole collection, in memory that does not grow with it.

Each scene gives what a fit needs of it. Past a budget, a sample of scenes is kept. They are chosen by a hash of their
labels, so a fit does not depend on the order of the scenes, or on how they are split between tasks.
"""

import hashlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from msgaze.core import blocks, graphs
from msgaze.core.errors import InputError


class Entry(NamedTuple):
    """What a scene gives to a fit, and the share of the budget that this takes."""

    key: bytes
    cost: float
    value: Any

    @classmethod
    def of(cls, value: Any, cost: float, *labels: str) -> "list[Entry]":
        return [cls(key(*labels), cost, value)]


def key(*labels: object) -> bytes:
    """Samples take the lowest first, and so keep scenes with the same first label together."""
    return b"".join(hashlib.sha256(str(label).encode()).digest() for label in labels)


def fitted(entries: xr.DataArray, like: xr.Dataset, fit: Callable[[list[Any]], Any]) -> xr.DataArray:
    """`fit` of the entries' values for each cell of their further dims, repeated along `scene`.

    A scene with nothing to give has an empty list. Where `fit` refuses its values, the result is None; if it
    refuses them in every cell, that error is raised.
    """
    columns = {dim: n for dim, n in entries.sizes.items() if dim != "scene"}
    data, finish = (entries.data if "scene" in entries.dims else entries.data[None]), partial(_finish, fit)
    if entries.chunks is None:
        fits: Any = _boxed(finish(_sample(data)))
    else:
        fits = graphs.fold_columns(data, _sample, finish, _boxed)
    cell = xr.DataArray(np.arange(data.size // len(data)).reshape([*columns.values()]), dims=[*columns])
    cell = cell.assign_coords(
        {n: c.variable for n, c in entries.coords.items() if c.dims and "scene" not in c.dims}
    )
    inputs = {"fits": blocks.Input(xr.DataArray(fits)), "cell": blocks.Input(cell)}
    return blocks.per_scene(_spread, inputs, like, {}, object, cheap=True)


def _sample(block: np.ndarray, axis: Any = None, keepdims: bool = True) -> np.ndarray:
    merged = np.empty((1, *block.shape[1:]), object)
    for index in np.ndindex(block.shape[1:]):
        entries = sorted((entry for part in block[:, *index] for entry in part), key=lambda entry: entry.key)
        before = np.cumsum([0, *(entry.cost for entry in entries)])[:-1]
        merged[0, *index] = entries[: int((before < 1).sum())]
    return merged


def _finish(fit: Callable[[list[Any]], Any], block: np.ndarray) -> np.ndarray:
    results = np.empty(block.shape, object)
    for index in np.ndindex(block.shape):
        try:
            results[index] = fit([entry.value for entry in block[index]])
        except InputError as error:
            results[index] = error
    return results


def _boxed(results: np.ndarray) -> np.ndarray:
    fits = [None if isinstance(result, InputError) else result for result in results.flat]
    if all(fit is None for fit in fits):
        raise results.flat[0]
    box = np.empty((), object)
    box.fill(fits)
    return box


def _spread(_: blocks.Scene, out: np.ndarray, fits: np.ndarray, cell: np.ndarray) -> None:
    for index in np.ndindex(out.shape):
        out[index] = fits.item()[cell[index]]
