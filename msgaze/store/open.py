"""Opening a store as a lazy dataset."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import blocks, repeats, schema, settings
from msgaze.core.errors import InputError, StoreError, some
from msgaze.core.names import PathLike
from msgaze.maps.heatmap import remembering, with_heatmap
from msgaze.store import foreign
from msgaze.store.chunks import FINGERPRINT, StoredArray
from msgaze.store.collection import join
from msgaze.store.contents import Contents, read_contents
from msgaze.store.location import Location, StorageOptions
from msgaze.store.reader import Reader


def open_dataset(
    path: PathLike | Sequence[PathLike], *, storage_options: StorageOptions = None
) -> xr.Dataset:
    """Open a store lazily. Only its labels and sizes are read.

    Parameters
    ----------
    path
        A folder, or a URL such as s3://bucket/study.zarr. A list of stores opens as one collection, joined by
        their scenes, observers and tasks.
    storage_options
        They go to fsspec, and travel with the tasks.

    Returns
    -------
    Dataset
        The store's variables. `cube` (scene, band, y, x) is float32, with integers scaled to 0..1 and NaN outside
        each scene. Where the store has fixations and no maps of its own, `heatmap` (scene, observer, task, y, x)
        is drawn from them on demand, with the study's settings.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    stores = {os.fspath(p): open_store(p, storage_options=storage_options) for p in paths}
    if not paths or len(stores) < len(paths):
        raise InputError(f"Give one or more different stores, not {paths}.")
    ds = join(stores) if len(stores) > 1 else stores.popitem()[1]
    ds = repeats.with_repeats(ds)
    ds = remembering(ds) if "heatmap" in ds else with_heatmap(ds)
    if len(paths) == 1:
        ds.encoding["source"] = os.fspath(paths[0])
    return ds


def open_store(
    path: PathLike | Location, storage_options: StorageOptions = None, any_zarr: bool = False
) -> xr.Dataset:
    """What a store holds, and nothing derived."""
    place = Location.of(path, storage_options)
    if any_zarr and place.has(".zgroup"):  # Zarr's format 2.
        found, variables = Contents(), foreign.open_variables(place, None)
        found.coords = {name for name, variable in variables.items() if variable.ndim < 2}
    else:
        found = read_contents(place, any_zarr)
        if found.damaged:
            name, fault = next(iter(found.damaged.items()))
            raise StoreError(
                f"{place.name}/{name}/zarr.json {fault}. Restore it from a copy, or build the store again. If you "
                "changed that array with zarr, run zarr.consolidate_metadata on the store."
            )
        variables = foreign.open_variables(place, found.foreign, found.own) if found.foreign else {}
    rewritten = set(variables)
    for name, array in found.own.items():
        if len(array.dims) <= (name in found.coords) or name == schema.TOOK_PLACE.name:
            variables[name] = _variable(array, array.load())
    frame = _frame(place, variables, found)
    table = None
    if "scene" in frame.dims:
        table = schema.scenes(frame if "height" in frame else frame.assign_coords(_whole_canvas(found)))
    lazy = {}
    for name in sorted(found.own.keys() - variables.keys()):
        array = found.own[name]
        reader = Reader(array, np.dtype(np.float32) if name == "cube" else array.dtype, table)
        lazy[name] = _variable(array, reader.to_dask(blocks.CHUNK_BYTES if "y" in array.dims else 0))
    if "cube" in rewritten:
        lazy["cube"] = foreign.as_cube(frame["cube"]).variable
    ds = frame.assign(lazy).assign_attrs(found.attrs).set_coords(list(found.coords))
    return _migrated(ds) if found.from_0_1 else ds


def _frame(place: Location, variables: dict[str, xr.Variable], found: Contents) -> xr.Dataset:
    """The variables that are read so far, once it is clear that all arrays belong together."""
    shapes = {name: dict(zip(array.dims, array.shape, strict=True)) for name, array in found.own.items()}
    sizes: dict[Any, tuple[str, int]] = {}
    for name, shape in (shapes | {name: variable.sizes for name, variable in variables.items()}).items():
        for dim, n in shape.items():
            other, expected = sizes.setdefault(dim, (name, n))
            if n != expected:
                raise StoreError(
                    f"{place.name} has {n:,} of {dim} in {name}, but {expected:,} in {other}. Another program "
                    "changed only some of its arrays: restore it from a copy, or build it again."
                )
    for dim in (dim for dim in schema.LABELLED if dim in variables and variables[dim].ndim == 1):
        index = pd.Index(schema.labels(variables[dim].values), dtype=object)
        if not index.is_unique:
            raise StoreError(
                f"{place.name} has the {dim} {some(map(repr, index[index.duplicated()]))} twice."
            )
        variables[dim] = xr.Variable(dim, index.to_numpy(), variables[dim].attrs)
    return xr.Dataset(dict(sorted(variables.items()))).set_coords(found.coords & variables.keys())


def _whole_canvas(found: Contents) -> dict[str, int]:
    """The size of scenes that state none."""
    sizes = {dim: n for array in found.own.values() for dim, n in zip(array.dims, array.shape, strict=True)}
    return {"height": sizes.get("y", 1), "width": sizes.get("x", 1)}


def _migrated(ds: xr.Dataset) -> xr.Dataset:
    """0.1.0 kept the study's settings, and the unit of windows, only in attrs."""
    if "window_start" in ds.coords and "window_unit" not in ds.coords:
        start = ds["window_start"]
        ds = ds.assign_coords(
            window_unit=(start.dims, np.full(start.shape, start.attrs.get("units"), object))
        )
    if "fixation_x" in ds or "gaze_x" in ds:
        ds.attrs.pop("sigma_deg" if "sigma_px" in ds.attrs else None, None)  # Of the two, it used sigma_px.
        return settings.pinned(ds) if settings.given(ds) else ds
    return ds


def _variable(array: StoredArray, data: Any) -> xr.Variable:
    hidden = {FINGERPRINT, "scale_factor"} if "bit_depth" in array.attrs else {FINGERPRINT}
    attrs = {key: value for key, value in array.attrs.items() if key not in hidden}
    return xr.Variable(array.dims, data, attrs)
