"""Predicted maps, from a folder or a store."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, reading, some
from msgaze.core.graphs import tokenize
from msgaze.core.names import PathLike
from msgaze.imaging.resample import resize_to, resized_map
from msgaze.readers.map_files import MapFile, find_maps
from msgaze.store.location import Location, StorageOptions, stamp
from msgaze.store.open import open_store

LEARNT_FILE = "msgaze-learnt.json"
"""Beside exported maps: the files of the scenes that their model learnt from."""


def read_maps(
    path: PathLike,
    *,
    like: xr.Dataset,
    resize: bool = False,
    variable: str | None = None,
    storage_options: StorageOptions = None,
) -> xr.DataArray:
    """Read a map for every scene of `like`, lazily, as (scene, y, x).

    Parameters
    ----------
    path
        A folder of PNG, JPEG, TIFF, NPY, NPZ or MAT files named as the scenes are, one NPZ or HDF5 file with an
        array for each, or a Zarr store.
    like
        The dataset that gives the scenes and their sizes.
    resize
        Scale a map of another size than its scene, which is otherwise an error.
    variable
        The array to read, where a store or a MAT or NPZ file holds several.
    storage_options
        As in `open_dataset`.

    Returns
    -------
    DataArray (scene, y, x)
        The maps, named after `path`. Integer images are scaled to 0..1. A store's maps keep their further dims.
    """
    place = Location.of(path, storage_options)
    if place.root.endswith(".zarr") or not place.is_local or _is_zarr(place):
        maps = _from_store(place, variable)
        return _fitted(maps, like, path, resize)

    maps = maps_of(find_maps(path, schema.scenes(like)["label"], variable), like, resize)
    return maps.rename(Path(place.root).stem if Path(place.root).is_file() else Path(place.root).name)


def maps_of(files: list[MapFile], like: xr.Dataset, resize: bool) -> xr.DataArray:
    """Lazy maps from a file for each scene of `like`."""
    for file, (label, *size) in zip(files, schema.scenes(like).tolist(), strict=True):
        if file.shape != tuple(size) and not resize:
            wrong = schema.size_mismatch(file.name, file.shape, label, size)
            raise InputError(f"{wrong} Pass --resize, or use read_maps(..., resize=True), to scale it.")
    source = xr.DataArray(np.fromiter(files, object), dims="scene")
    source = source if "scene" in like.dims else source[0]
    kernel = partial(_read_map, stamp(dict.fromkeys(file.file for file in files)))
    dtype = np.result_type(np.float32, *{file.dtype for file in files})
    maps = blocks.per_scene(
        kernel, {"file": blocks.Input(source)}, like, schema.canvas_of(like), dtype, lazy=True
    )
    if learnt := _learnt([file.file for file in files]):
        maps.coords[schema.LEARNT + tokenize(learnt)[:6]] = source.dims, np.reshape(learnt, source.shape)
    return maps


def _read_map(_stamp: str, scene: blocks.Scene, out: np.ndarray, file: np.ndarray) -> None:
    out[...] = resized_map(file.item().read(), scene.shape)


def _learnt(files: list[Path]) -> list[bool]:
    """Whether each file is listed as a map of a learnt scene; nothing where there is no list."""
    lists = {
        above / LEARNT_FILE
        for folder in {file.parent for file in files}
        for above in (folder, *folder.parents)
    }
    found, listed = [path for path in lists if path.is_file()], set[Path]()
    for path in found:
        with reading(path, "a list of maps"):
            listed |= {path.parent / name for name in json.loads(path.read_bytes())}
    return [file in listed for file in files] if found else []


def _is_zarr(place: Location) -> bool:
    return place.has("zarr.json") or place.has(".zgroup")


def _from_store(place: Location, variable: str | None) -> xr.DataArray:
    path, root, ds = place.name, place.root, open_store(place, any_zarr=True)
    names = [n for n, array in ds.items() if set(schema.PLANE) <= set(array.dims) and variable in (None, n)]
    if len(names) != 1 or (names == ["cube"] and variable is None):
        raise InputError(
            f"{path} holds {some(ds) or 'nothing'}. Set `variable` to the one that has the maps."
        )
    return ds[names[0]].rename(Path(root).stem)


def _fitted(maps: xr.DataArray, like: xr.Dataset, path: object, resize: bool) -> xr.DataArray:
    schema.check_same(maps, like, "scene", f"The map in {path}")
    if "scene" in maps.dims:
        maps = schema.match(
            maps, {"scene": xr.Variable("scene", schema.scenes(like)["label"]).to_index()}, str(path)
        )
    have, want = np.broadcast_arrays(schema.scenes(maps), schema.scenes(like))
    wrong = np.flatnonzero((have["height"] != want["height"]) | (have["width"] != want["width"]))
    if len(wrong) == 0:
        return maps
    if not resize:
        label, *size = want[wrong[0]].item()
        message = schema.size_mismatch(f"The map in {path}", have[wrong[0]].item()[1:], label, size)
        raise InputError(f"{message} Pass --resize, or use read_maps(..., resize=True), to scale it.")
    return resize_to(maps, like)
