"""What several stores say about their people, scenes and tasks. Each fact comes from whichever store has it."""

from collections import defaultdict
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import repeats, schema
from msgaze.core.errors import InputError, some

Facts = dict[Hashable, list[tuple[str, pd.Series]]]
"""For each variable, from each store: the dim that it describes, and its values by label."""


def taken_out(stores: Mapping[str, xr.Dataset]) -> tuple[dict[str, xr.Dataset], Facts]:
    """The stores without such variables, and those."""
    facts: Facts = defaultdict(list)
    rest = {}
    repeated = any(set(repeats.NAMES) <= set(ds.coords) and "task" in ds.dims for ds in stores.values())
    for name, ds in stores.items():
        if repeated and "task" in ds.dims and not set(repeats.NAMES) & set(ds.variables):
            ds = ds.assign_coords(repeats.of(ds))
        found = {key: fact for key in ds.variables if (fact := _fact(ds, key))}
        for key, fact in found.items():
            facts[key].append(fact)
        rest[name] = ds.drop_vars(list(found))
    return rest, facts


def _fact(ds: xr.Dataset, key: Hashable) -> tuple[str, pd.Series] | None:
    variable = ds.variables[key]
    if key in ds.dims or key in schema.VARIABLES or str(key).startswith(schema.LEARNT):
        return None
    if variable.dims == ("scene", "observer") and key in ds.coords and "person" in ds.coords:
        values = pd.Series(variable.values.ravel(), ds["person"].values.ravel()).drop("", errors="ignore")
        if (values.groupby(level=0).nunique(dropna=False) > 1).any():
            return None  # It describes viewings, not people.
        dim, values = "observer", values[~values.index.duplicated()]
    elif variable.dims == ("observer",) and "person" in ds.coords:
        dim, values = "slot", ds[key].to_series()
    elif variable.dims in (("observer",), ("task",)) or (variable.dims == ("scene",) and key in ds.coords):
        dim, values = str(variable.dims[0]), ds[key].to_series()
    else:
        return None
    values.attrs = {"attrs": variable.attrs, "coordinate": key in ds.coords}
    return dim, values


def put_back(ds: xr.Dataset, facts: Facts) -> xr.Dataset:
    """The joined dataset with the facts. What no store knows is empty, and what they disagree on is an error."""
    for key, told in facts.items():
        dims, each = zip(*told, strict=True)
        if len(set(dims)) > 1 or key in ds.variables:
            raise InputError(f"`{key}` describes different things in these stores. Rename it in one.")
        who = {"observer": "person" if "person" in ds.coords else "observer", "slot": "observer"}
        labels = ds.variables[who.get(dims[0], dims[0])]
        values = _agreed(key, list(each), labels.values.ravel()).reshape(labels.shape)
        variable = xr.Variable(labels.dims, values, each[0].attrs["attrs"])
        ds = ds.assign_coords({key: variable}) if each[0].attrs["coordinate"] else ds.assign({key: variable})
    return ds


def _agreed(key: Hashable, each: list[pd.Series], labels: np.ndarray) -> np.ndarray:
    text = any(values.dtype.kind in "OUT" for values in each)
    known = [values[values.notna() & (values != "")] for values in each]
    known = [values.map(_as_text).astype(object) for values in known] if text else known
    grouped = pd.concat(known).groupby(level=0)
    if len(unclear := grouped.nunique().loc[lambda n: n > 1]):
        raise InputError(
            f"The stores differ in {key} of {some(unclear.index)}, so they are not parts of one study."
        )
    values = grouped.first().reindex(labels)
    if text:
        return values.fillna("").to_numpy(object)
    return values.to_numpy(float if values.dtype == object else None)  # Flags with gaps become numbers.


def _as_text(value: object) -> str:
    """A column of 1, 2 and 2b is text, but was read as numbers from a table that lacks the 2b."""
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)
