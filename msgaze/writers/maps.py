"""Maps as images or arrays for other programs."""

import io
import json
import os
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, choose, some
from msgaze.core.names import PathLike, safe_name
from msgaze.maps.values import is_absent, is_log_density, linear
from msgaze.readers.predictions import LEARNT_FILE
from msgaze.store.lease import Claim
from msgaze.store.location import Location
from msgaze.store.staging import staged

MAP_FORMATS = {"png8": ".png", "png16": ".png", "npy": ".npy"}
ALL_SCENES = "all scenes"
"""Names a map for which the scenes were pooled."""


def export_maps(
    maps: xr.DataArray, folder: PathLike, *, format: Literal["png8", "png16", "npy"] = "png8"
) -> int:
    """Write each map to a new folder under its scene's name, and return how many there were.

    A map that is all NaN, as for a trial that was not recorded, gets no file. The scenes that a model learnt from
    are listed beside its maps, for `read_maps`.

    Parameters
    ----------
    maps
        (scene, ..., y, x): heat maps or predictions. Every other dim with several labels becomes a level of folders.
    folder
        The folder to make. It must not exist.
    format
        "png8" and "png16" scale each map's maximum to the top level, and show a log density as the density. "npy"
        keeps the values.

    Returns
    -------
    int
        The number of maps written.
    """
    suffix = MAP_FORMATS[choose("format", format, MAP_FORMATS)]
    return write_each(maps, folder, suffix, partial(_encoded, format))


def write_each(
    maps: xr.DataArray,
    folder: PathLike,
    suffix: str,
    encode: Callable[..., bytes],
    **more: blocks.Input | None,
) -> int:
    """Write `encode(scene, plane, **more)` for each map, and count them."""
    schema.check_planes(maps, "The maps")
    if "scene" not in maps.dims:
        maps = maps.expand_dims("scene" if "scene" in maps.coords else {"scene": [ALL_SCENES]})
    names = file_names(maps, suffix)
    with staged(folder) as root:
        root.mkdir()
        claim = Claim(Location.of(root).fs, str(root), os.fspath(folder))
        inputs = {"maps": blocks.planes(maps), "names": blocks.Input(names), **more}
        written = blocks.per_scene(partial(_export, claim, encode), inputs, maps, {}, np.int64).compute()
        if (n := int(written.sum())) != sum(len(files) for *_, files in os.walk(root)):
            raise claim.unseen()
        if (learnt := schema.learnt(written)) is not None:
            files, flags = (array.variable.set_dims(written.sizes).values for array in (names, learnt))
            (root / LEARNT_FILE).write_text(json.dumps(files[flags].tolist()))
    return n


def file_names(maps: xr.DataArray, suffix: str) -> xr.DataArray:
    """Each map's path: a folder for each dim with several labels, and then its scene."""
    names = xr.DataArray(np.array("", object))
    for dim in maps.dims:
        if dim == "observer" and "person" in maps.coords:  # A slot holds another person on each scene.
            people, place = np.unique(maps["person"].values, return_inverse=True)
            folders = _names(xr.DataArray(people, dims="person", name="person"), "", nested=False).values
            names = names + xr.DataArray(folders[place], dims=maps["person"].dims) + "/"
        elif dim not in ("scene", *schema.PLANE) and maps.sizes[dim] > 1:
            prefix = "" if dim in (*schema.LABELLED, "pair") else f"{dim}="
            names = names + _names(maps[dim], prefix, nested=False) + "/"
    return names + _names(maps["scene"], "", nested=True) + suffix


def _names(labels: xr.DataArray, prefix: str, nested: bool) -> xr.DataArray:
    texts = [prefix + str(label) for label in labels.values]
    names = pd.Index(["/".join(map(safe_name, text.split("/") if nested else [text])) for text in texts])
    if not (folded := names.str.casefold()).is_unique:
        raise InputError(
            f"The {labels.name}s {some(names[folded.duplicated(keep=False)])} would share a file. Rename one."
        )
    return xr.DataArray(names.to_numpy(object), dims=labels.dims)


def _export(
    claim: Claim,
    encode: Callable[..., bytes],
    scene: blocks.Scene,
    out: np.ndarray,
    maps: np.ndarray,
    names: np.ndarray,
    **more: np.ndarray,
) -> None:
    claim.check()
    for index in np.ndindex(out.shape):
        if not is_absent(plane := maps[index]):
            content = encode(
                scene, plane, **{name: blocks.at(values, index) for name, values in more.items()}
            )
            claim.put(f"{claim.root}/{blocks.at(names, index)}", content)
            out[index] = 1


def _encoded(format: str, scene: blocks.Scene, plane: np.ndarray) -> bytes:
    if format == "npy":
        np.save(content := io.BytesIO(), plane)
        return content.getvalue()
    plane = linear(plane, is_log_density(plane), "")
    low, high = min(float(plane.min()), 0.0), float(plane.max())
    if not np.isfinite(high - low):
        raise InputError(f"The map of scene {scene.label} contains NaN or infinity, which a PNG cannot hold.")
    kind = np.uint8 if format == "png8" else np.uint16
    return as_png(np.rint((plane - low) / (high - low or 1) * np.iinfo(kind).max).astype(kind))


def as_png(levels: np.ndarray) -> bytes:
    """Grey levels, or colours in the order blue, green, red."""
    from msgaze.core.opencv import cv2

    return cv2.imencode(".png", levels)[1].tobytes()
