"""Writing a dataset as a store: once, losslessly, and with its root metadata last."""

import json
import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import fsspec
import numpy as np
import xarray as xr
from dask.base import tokenize

from msgaze import _graphs, blocks, schema
from msgaze.errors import InputError, StoreError, some
from msgaze.maps.heatmap import is_derived, with_heatmap
from msgaze.names import PathLike
from msgaze.store import chunks
from msgaze.store.chunks import FINGERPRINT, Damaged, StoredArray
from msgaze.store.location import Location, StorageOptions, put
from msgaze.store.open import is_store
from msgaze.store.staging import staged_store

_TABLE_BYTES = 1 << 20  # A chunk of gaze or scores holds many scenes.
_SMALL_PLANE_BYTES = 256 << 10  # Hyperspectral cubes of tiny planes share chunks, up to this size.


class _Inexact(Exception):
    """Pixels no longer lie on the integer levels that they were read from."""


def write_dataset(
    ds: xr.Dataset | xr.DataArray,
    path: PathLike,
    *,
    heatmap: bool = False,
    overwrite: bool = False,
    resume: bool = False,
    scenes_per_chunk: int | None = None,
    storage_options: StorageOptions = None,
) -> None:
    """Compute a dataset, or an array of maps, into a new Zarr store. Until it is whole, nothing opens it.

    Parameters
    ----------
    heatmap
        Also store the `heatmap` that comes with a dataset, though it is drawn faster than it is read.
    overwrite
        Build the new store beside the old one, then swap them. Only a local msgaze store is ever replaced.
    resume
        Keep the finished chunks of an interrupted write, and use them when the same computation is written
        again. msgaze's own readers notice changed files; a Dask graph of your own must name its inputs too.
    scenes_per_chunk
        For variables other than images and maps; by default as many as fill 1 MiB.
    """
    if isinstance(ds, xr.DataArray):
        ds = ds.to_dataset(name=ds.name or "maps")
    schema.check_limits(ds.sizes, "The dataset")
    if "heatmap" in ds and is_derived(ds["heatmap"]):
        ds = ds.drop_vars("heatmap")
    if heatmap and "heatmap" not in ds:
        schema.FIXATION_X.of(ds)
        ds = with_heatmap(ds)
    ds, place = _canonical(ds), Location.of(path, storage_options)
    if overwrite and place.is_local and Path(place.root).exists() and not is_store(place):
        raise StoreError(f"{path} is not a msgaze store, so it is not overwritten. Choose another name.")

    def attempt(ds: xr.Dataset) -> None:
        contents = sorted((str(name), v.dims, v.data) for name, v in ds.variables.items())
        job = tokenize(version("msgaze"), scenes_per_chunk, contents) if resume else None
        with staged_store(place, overwrite, job) as root:
            _write(ds, place.fs, root, scenes_per_chunk)

    try:
        attempt(ds)
    except _Inexact:
        attempt(
            ds.assign(cube=ds["cube"].drop_attrs(deep=False).assign_attrs(_without_depth(ds["cube"].attrs)))
        )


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


def _write(ds: xr.Dataset, fs: fsspec.AbstractFileSystem, root: str, scenes_per_chunk: int | None) -> None:
    plans = {
        str(name): _plan(fs, f"{root}/{name}", variable, scenes_per_chunk)
        for name, variable in sorted(ds.variables.items())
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
    # A chunk that passes its checksum is finished work, so resuming needs no journal.
    fs.invalidate_cache()
    present = set(fs.find(root))
    jobs = {name: _Job.of(plan, variables[name], present) for name, plan in plans.items()}
    lazy = {name: job for name, job in jobs.items() if job.tasks is not None}
    tasks = _graphs.with_folds_done([job.tasks for job in lazy.values()])
    for job, parts in zip(lazy.values(), dask.compute(*tasks), strict=True):
        job.checksums.update(item for part in parts.flat for item in part.items())
    for name, plan in plans.items():
        plans[name] = replace(plan, attrs=plan.attrs | {FINGERPRINT: plan.fingerprint(jobs[name].checksums)})
    metadata = _metadata(plans, attrs)
    for key in sorted(metadata, key=lambda key: key == "zarr.json"):
        put(fs, f"{root}/{key}", metadata[key].to_bytes())


def _plain(attrs: dict[Any, Any]) -> dict[str, Any]:
    """Attributes as JSON holds them."""

    def convert(value: Any) -> Any:
        if isinstance(value, np.generic | np.ndarray):
            return value.tolist()
        raise InputError(
            f"The attribute value {value!r} cannot be stored. Use numbers, text, lists or dicts."
        )

    return json.loads(json.dumps(attrs, default=convert))


def _plan(
    fs: fsspec.AbstractFileSystem, path: str, variable: xr.Variable, scenes_per_chunk: int | None
) -> StoredArray:
    dtype = np.dtype(object) if variable.dtype.kind in "OUT" else np.dtype(variable.dtype).newbyteorder("=")
    attrs = _plain(variable.attrs)
    if path.endswith("/cube"):
        if dtype.kind in "iu":
            attrs["bit_depth"] = schema.bit_depth(variable)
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
        if scenes_per_chunk and variable.dims[0] == "scene" and variable.ndim > 1:
            chunk[0] = min(shape[0], scenes_per_chunk)
    else:
        chunk = []
    return StoredArray(fs, path, variable.shape, tuple(chunk), dtype, tuple(map(str, variable.dims)), attrs)


@dataclass
class _Job:
    """The checksums of a variable's finished chunks, and the tasks for the rest. One task owns each chunk."""

    checksums: dict[tuple[int, ...], bytes]
    tasks: Any = None

    @classmethod
    def of(cls, plan: StoredArray, variable: xr.Variable, present: set[str]) -> "_Job":
        if variable.chunks is None or variable.ndim == 0 or variable.size == 0:
            return cls(_store(variable.values, plan, tuple(slice(0, n) for n in variable.shape)).item())
        aligned = [
            have if all(size % step == 0 for size in have[:-1]) else blocks.split(sum(have), step)
            for have, step in zip(variable.chunks, plan.chunks, strict=True)
        ]
        data = variable.data.rechunk(tuple(aligned))
        regions, meta = da.core.ArraySliceDep(data.chunks), np.empty((0,) * data.ndim, object)
        tasks = da.map_blocks(_store, data, plan, regions, chunks=(1,) * data.ndim, meta=meta, token="write")
        job = cls({})
        for index in plan.indices() if present else ():
            if plan.key(index) in present:
                with suppress(Damaged):
                    job.checksums[index] = plan.fetch(index)[1]
        if not job.checksums:
            return cls({}, tasks)
        left = [
            b
            for b in np.ndindex(data.numblocks)
            if any(i not in job.checksums for i, *_ in plan.pieces(regions[b]))
        ]
        return cls(job.checksums, _graphs.some_blocks(tasks, left) if left else None)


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
