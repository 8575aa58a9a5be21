"""Opening a store as a lazy dataset."""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze import blocks, schema
from msgaze.errors import InputError, StoreError
from msgaze.maps.heatmap import with_heatmap
from msgaze.names import PathLike
from msgaze.store.chunks import FINGERPRINT, LazyReader, StoredArray
from msgaze.store.collection import join
from msgaze.store.location import Location, StorageOptions


def open_dataset(
    path: PathLike | Sequence[PathLike], *, storage_options: StorageOptions = None
) -> xr.Dataset:
    """Open a store lazily. Only its labels and sizes are read.

    `cube` opens as float32, with integers scaled to 0..1 and NaN outside each scene. Where the store has
    fixations, `heatmap` is drawn from them on demand, with the study's settings.

    A list of stores opens as one collection, joined by their scenes, observers and tasks. A path may be a URL
    such as s3://bucket/study.zarr; `storage_options` go to fsspec, and travel with the tasks.
    """
    paths = [path] if isinstance(path, str | os.PathLike) else list(path)
    stores = {os.fspath(p): open_store(p, storage_options=storage_options) for p in paths}
    if not paths or len(stores) < len(paths):
        raise InputError(f"Give one or more different stores, not {paths}.")
    ds = join(stores) if len(stores) > 1 else stores.popitem()[1]
    ds = ds if "heatmap" in ds else with_heatmap(ds)
    if len(paths) == 1:
        ds.encoding["source"] = os.fspath(paths[0])
    return ds


def is_store(path: PathLike | Location) -> bool:
    try:
        read_root(path)
    except StoreError:
        return False
    return True


def read_root(source: PathLike | Location) -> tuple[dict[str, Any], dict[str, StoredArray]]:
    """A store's attributes and arrays."""
    fs, root, path = Location.of(source)
    try:
        document = json.loads(fs.cat_file(f"{root}/zarr.json"))
        attrs = dict(document["attributes"])
        version, members = attrs["msgaze_format"], document["consolidated_metadata"]["metadata"]
    except (FileNotFoundError, NotADirectoryError):
        fault = "is not a store, or its writing never finished" if fs.exists(root) else "does not exist"
        raise StoreError(
            f"{path} {fault}. Run the command that builds it, such as `msgaze ingest`."
        ) from None
    except (ValueError, KeyError, TypeError):
        raise StoreError(f"{path} is not a msgaze store, or its zarr.json is damaged.") from None
    if version != schema.FORMAT_VERSION:
        raise StoreError(
            f"{path} has format version {version}, and this msgaze reads {schema.FORMAT_VERSION}. Upgrade msgaze."
        )
    return attrs, {name: StoredArray.from_metadata(fs, f"{root}/{name}", m) for name, m in members.items()}


def open_store(
    path: PathLike | Location, scenes: Sequence[str] | None = None, storage_options: StorageOptions = None
) -> xr.Dataset:
    """What a store holds, and nothing derived. `scenes` picks and orders scenes without moving pixels."""
    place = Location.of(path, storage_options)
    attrs, arrays = read_root(place)
    coord_names = {*attrs.pop("coordinates", "").split(), *(n for n, a in arrays.items() if a.dims == (n,))}
    small = {name for name, a in arrays.items() if len(a.dims) <= (name in coord_names)}
    frame = xr.Dataset(coords={n: _variable(arrays[n], arrays[n].load()) for n in sorted(small)})
    table = None
    if "scene" in frame.dims:
        table = schema.scenes(frame if "height" in frame else frame.assign_coords(height=0, width=0))
    rows = None
    if scenes is not None and "scene" in frame.indexes:
        positions = frame["scene"].copy(data=np.arange(frame.sizes["scene"]))
        rows = schema.match(positions, {"scene": pd.Index(scenes)}, place.name).values
        frame = frame.isel(scene=rows)
    variables = {}
    for name in sorted(set(arrays) - small):
        array = arrays[name]
        planes = array.dims[-2:] == schema.PLANE
        direct = planes and array.dims[0] == "scene"
        dtype = np.dtype(np.float32) if name == "cube" else array.dtype
        reader = LazyReader(array, dtype, table, rows if direct else None)
        variables[name] = _variable(array, reader.to_dask(blocks.CHUNK_BYTES if planes else 0))
        if rows is not None and not direct and "scene" in array.dims:
            variables[name] = variables[name].isel(scene=rows)
    ds = frame.assign(variables).assign_attrs(attrs)
    return ds.reset_coords(list(small - coord_names)).set_coords(list(coord_names))


def _variable(array: StoredArray, data: Any) -> xr.Variable:
    hidden = {FINGERPRINT, "scale_factor"} if "bit_depth" in array.attrs else {FINGERPRINT}
    return xr.Variable(
        array.dims, data, {key: value for key, value in array.attrs.items() if key not in hidden}
    )
