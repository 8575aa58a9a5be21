"""Numeric options, which become a dim of the result where they list several values."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from msgaze.core.errors import InputError

Numbers = float | Sequence[float] | np.ndarray


def as_dimension(name: str, value: Numbers) -> xr.DataArray:
    """A number as a scalar, and a list of numbers as a dimension of that name."""
    try:
        values = np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.ndim > 1 or values.size == 0 or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{name} must be a number of 0 or more, or a list of them, not {value!r}.")
    if len(np.unique(values)) < values.size:
        raise InputError(f"{name} lists a value twice: {value!r}.")
    return xr.DataArray(values, coords={name: np.asarray(value)}) if values.ndim else xr.DataArray(values)


def rising(name: str, given: object, wanted: str, most: float = np.inf) -> np.ndarray:
    """The edges of one or more windows. `wanted` describes them in the error."""
    edges = np.asarray(given, float)
    if edges.ndim != 1 or not 2 <= len(edges) <= most or not (np.diff(edges) > 0).all():
        raise InputError(f"{name} must be {wanted}, not {given!r}.")
    return edges
