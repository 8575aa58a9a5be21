"""Writing a dataset as a store: once, losslessly, and with its root metadata last."""

import hashlib
import json
import math
import os
import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import fsspec
import numpy as np
import xarray as xr

from msgaze import blocks, schema
from msgaze.errors import InputError, StoreError, some
from msgaze.maps.heatmap import is_derived, with_heatmap
from msgaze.store import chunks
from msgaze.store.chunks import FINGERPRINT, StoredArray
from msgaze.store.open import is_store
from msgaze.store.staging import staged

_TABLE_BYTES = 2 << 20  # A chunk of gaze or scores holds many scenes.
_SMALL_PLANE_BYTES = 256 << 10  # Hyperspectral cubes of tiny planes share chunks, up to this size.


class _Inexact(Exception):
    """Pixels no longer lie on the integer levels that they were read from."""


def write_dataset(
    ds: xr.Dataset | xr.DataArray,
    path: str | os.PathLike[str],
    *,
    heatmap: bool = False,
    overwrite: bool = False,
) -> None:
    """Compute a dataset, or an array of maps, into a new Zarr store.

    The `heatmap` that comes with a dataset is drawn faster than it is read, and is stored only with
    `heatmap=True`. `overwrite=True` builds the new store beside the old one and then swaps them; it
    never replaces anything but a msgaze store. A write that fails leaves nothing behind.
    """
    if isinstance(ds, xr.DataArray):
        ds = ds.to_dataset(name=ds.name or "maps")
    if "heatmap" in ds and is_derived(ds["heatmap"]):
        ds = ds.drop_vars("heatmap")
    if heatmap and "heatmap" not in ds:
        schema.FIXATION_X.of(ds)
        ds = with_heatmap(ds)
    ds = _canonical(ds)
    target = Path(path).expanduser()
    if overwrite and target.exists() and not is_store(target):
        raise StoreError(f"{path} is not a msgaze store, so it is not overwritten. Choose another name.")
    try:
        with staged(path, overwrite) as folder:
            _write(ds, folder.as_posix())
    except _Inexact:
        cube = ds["cube"].drop_attrs(deep=False).assign_attrs(_without_depth(ds["cube"].attrs))
        write_dataset(ds.assign(cube=cube), path, overwrite=overwrite)


def _without_depth(attrs: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attrs.items() if key != "bit_depth"}


def _canonical(ds: xr.Dataset) -> xr.Dataset:
    """The dims in the format's order, with text labels and sizes. Selected-away dims come back."""
    variables = {}
    for name, variable in ds.variables.items():
        if (
            not isinstance(name, str)
            or name in ("", "zarr.json")
            or name.startswith(".")
            or set(name) & set("/\\")
        ):
            raise InputError(f"{name!r} cannot name a variable in a store. Rename it.")
        known = schema.VARIABLES.get(name)
        lost = [d for d in (known.dims if known else (name,)) if d in schema.LABELLED and d not in ds.dims]
        restored = {dim: 1 for dim in lost if dim in ds.coords}
        variable = (
            variable.set_dims(restored | dict(variable.sizes)) if restored else variable.to_base_variable()
        )
        if name in schema.LABELLED:
            variable = xr.Variable(name, schema.labels(variable.values), variable.attrs)
            index = variable.to_index()
            if not index.is_unique:
                raise InputError(f"The {name} {some(index[index.duplicated()])} occurs more than once.")
        first = [dim for dim in schema.LABELLED if dim in variable.dims]
        variables[name] = variable.transpose(*first, ..., *(d for d in schema.PLANE if d in variable.dims))
    out = xr.Dataset(variables, attrs=ds.attrs).set_coords(list(ds.coords))
    if "scene" in out.dims and set(schema.PLANE) <= set(out.dims):
        table = schema.scenes(out)
        out = out.assign_coords(
            height=schema.HEIGHT.make(table["height"]), width=schema.WIDTH.make(table["width"])
        )
    return out


def _write(ds: xr.Dataset, root: str) -> None:
    fs = fsspec.filesystem("file")
    plans = {
        str(name): _plan(fs, f"{root}/{name}", variable) for name, variable in sorted(ds.variables.items())
    }
    attrs = _plain(ds.attrs) | {"msgaze_format": schema.FORMAT_VERSION}
    if coords := sorted(str(name) for name in ds.coords if name not in ds.dims):
        attrs["coordinates"] = " ".join(coords)
    variables = dict(ds.variables)
    if "cube" in plans and plans["cube"].dtype.kind != ds["cube"].dtype.kind:
        cube, sizes = ds["cube"], {dim: ds.sizes[dim] for dim in schema.PLANE}
        kernel = partial(_levels, plans["cube"].attrs["bit_depth"])
        levels = blocks.per_plane(kernel, blocks.planes(cube), sizes, plans["cube"].dtype)
        variables["cube"] = levels.variable.transpose(*cube.dims)
    (checksums,) = dask.compute({name: _tasks(plan, variables[name]) for name, plan in plans.items()})
    for name, plan in plans.items():
        found = sorted(item for part in np.ravel(checksums[name]) for item in part.items())
        digest = hashlib.sha256(repr((plan.shape, plan.dtype, found)).encode()).hexdigest()[:32]
        plans[name] = replace(plan, attrs=plan.attrs | {FINGERPRINT: digest})
    metadata = _metadata(plans, attrs)
    for key in sorted(metadata, key=lambda key: key == "zarr.json"):
        fs.makedirs(f"{root}/{key}".rpartition("/")[0], exist_ok=True)
        fs.pipe_file(f"{root}/{key}", metadata[key].to_bytes())


def _plain(attrs: dict[Any, Any]) -> dict[str, Any]:
    """Attributes as JSON holds them."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise InputError(
            f"The attribute value {value!r} cannot be stored. Use numbers, text, lists or dicts."
        )

    return json.loads(json.dumps(attrs, default=convert))


def _plan(fs: fsspec.AbstractFileSystem, path: str, variable: xr.Variable) -> StoredArray:
    dtype = np.dtype(object) if variable.dtype.kind in "OUT" else np.dtype(variable.dtype).newbyteorder("=")
    attrs = _plain(variable.attrs)
    if path.endswith("/cube"):
        if dtype.kind in "iu":
            attrs.setdefault("bit_depth", 8 * dtype.itemsize - (dtype.kind == "i"))
        elif dtype == np.float32 and 0 < attrs.get("bit_depth", 0) <= 16:
            dtype = np.min_scalar_type(chunks.full_scale(attrs["bit_depth"]))
        else:
            attrs = _without_depth(attrs)
        if "bit_depth" in attrs:
            attrs["scale_factor"] = 1 / chunks.full_scale(attrs["bit_depth"])  # For plain xarray.
    shape = [max(n, 1) for n in variable.shape]
    if variable.dims[-2:] == schema.PLANE:
        chunk = [1] * (len(shape) - 2) + shape[-2:]
        if variable.sizes.get("band", 0) > 16:
            fit = _SMALL_PLANE_BYTES // (math.prod(chunk) * dtype.itemsize)
            chunk[variable.get_axis_num("band")] = min(max(fit, 1), variable.sizes["band"])
    elif shape:
        chunk = [min(shape[0], max(1, _TABLE_BYTES // (math.prod(shape[1:]) * dtype.itemsize))), *shape[1:]]
    else:
        chunk = []
    return StoredArray(fs, path, variable.shape, tuple(chunk), dtype, tuple(map(str, variable.dims)), attrs)


def _tasks(plan: StoredArray, variable: xr.Variable) -> Any:
    """The checksums of the written chunks, lazily where the data is lazy. One task owns each chunk."""
    if variable.chunks is None or variable.ndim == 0 or variable.size == 0:
        return _store(variable.values, plan, tuple(slice(0, n) for n in variable.shape))
    aligned = [
        have if all(size % step == 0 for size in have[:-1]) else blocks.split(sum(have), step)
        for have, step in zip(variable.chunks, plan.chunks, strict=True)
    ]
    data = variable.data.rechunk(tuple(aligned))
    regions = da.core.ArraySliceDep(data.chunks)
    meta = np.empty((0,) * data.ndim, object)
    return da.map_blocks(_store, data, plan, regions, chunks=(1,) * data.ndim, meta=meta, token="write")


def _store(block: np.ndarray, plan: StoredArray, region: tuple[slice, ...]) -> np.ndarray:
    if plan.dtype == object:
        block = block.astype(object)
    return np.full((1,) * block.ndim, plan.write(block, region), object)


def _levels(bit_depth: int, plane: np.ndarray) -> np.ndarray:
    """The integers that a float plane was read from, if it still holds exactly those."""
    top = np.float32(chunks.full_scale(bit_depth))
    levels = np.fmin(np.fmax(np.rint(plane * top), 0), top)
    if not np.array_equal(chunks.to_unit(levels, bit_depth), plane):
        raise _Inexact
    return levels


def _metadata(plans: dict[str, StoredArray], attrs: dict[str, Any]) -> dict[str, Any]:
    """The zarr.json documents of a store, by key."""
    import zarr  # Slow to import, and only writing needs it.
    from zarr.codecs import BloscCodec, Crc32cCodec

    documents: dict[str, Any] = {}
    group = zarr.create_group(documents, attributes=attrs, zarr_format=3)
    for name, plan in plans.items():
        blosc = BloscCodec(cname="lz4", clevel=5, shuffle=chunks.shuffle(plan.dtype))  # type: ignore[arg-type]
        group.create_array(
            name,
            shape=plan.shape,
            chunks=plan.chunks,
            dtype=str if plan.dtype == object else plan.dtype,
            compressors=[blosc, Crc32cCodec()],
            dimension_names=plan.dims,
            attributes=plan.attrs,
            fill_value=np.nan if plan.dtype.kind == "f" else None,
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata")  # xarray warns where it is absent.
        zarr.consolidate_metadata(documents)
    return documents
