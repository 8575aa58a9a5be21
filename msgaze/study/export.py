"""Results as files for other programs: maps as images or arrays, and scores as tables."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from msgaze import blocks, schema
from msgaze.errors import InputError, choose, some
from msgaze.metrics.scoring import is_absent
from msgaze.readers.folders import safe_name
from msgaze.store.staging import refuse_existing, staged

MAP_FORMATS = {"png8": ".png", "png16": ".png", "npy": ".npy"}
TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


def export_maps(maps: xr.DataArray, folder: str | os.PathLike[str], *, format: str = "png8") -> int:
    """Write each map to a new folder under its scene's name, and return how many there were.

    "png8" and "png16" scale each map's maximum to the top level; "npy" keeps the values. Every other dim
    with several labels becomes a level of folders. Trials that were not recorded get no file.
    """
    schema.check_planes(maps, "The maps")
    choose("format", format, MAP_FORMATS)
    maps = maps if "scene" in maps.dims else maps.expand_dims("scene")
    names = xr.DataArray(np.array("", object))
    for dim in maps.dims:
        if dim not in ("scene", *schema.PLANE) and maps.sizes[dim] > 1:
            prefix = "" if dim in schema.LABELLED else f"{dim}="
            names = names + _names(maps[dim], prefix, nested=False) + "/"
    names = names + _names(maps["scene"], "", nested=True) + MAP_FORMATS[format]
    with staged(folder) as root:
        root.mkdir()
        inputs = {"maps": blocks.planes(maps), "names": blocks.Input(names)}
        return int(
            blocks.per_scene(partial(_export, str(root), format), inputs, maps, {}, np.int64).sum().compute()
        )


def _names(labels: xr.DataArray, prefix: str, nested: bool) -> xr.DataArray:
    texts = [prefix + str(label) for label in labels.values]
    names = pd.Index(["/".join(map(safe_name, text.split("/") if nested else [text])) for text in texts])
    if not (folded := names.str.casefold()).is_unique:
        raise InputError(
            f"The {labels.name}s {some(names[folded.duplicated(keep=False)])} would share a file. Rename one."
        )
    return xr.DataArray(names.to_numpy(object), dims=labels.dims)


def _export(
    root: str, format: str, scene: blocks.Scene, out: np.ndarray, maps: np.ndarray, names: np.ndarray
) -> None:
    from msgaze.opencv import cv2

    for index in np.ndindex(out.shape):
        if is_absent(plane := maps[index]):
            continue
        path = Path(root, blocks.at(names, index))
        path.parent.mkdir(parents=True, exist_ok=True)
        if format == "npy":
            np.save(path, plane)
        else:
            low, high = min(float(plane.min()), 0.0), float(plane.max())
            if not np.isfinite(high - low):
                raise InputError(
                    f"The map of scene {scene.label} contains NaN or infinity, which a PNG cannot hold."
                )
            kind = np.uint8 if format == "png8" else np.uint16
            levels = np.rint((plane - low) / (high - low or 1) * np.iinfo(kind).max).astype(kind)
            path.write_bytes(cv2.imencode(".png", levels)[1].tobytes())
        out[index] = 1


def to_table(results: xr.Dataset) -> pd.DataFrame:
    """A column per dim and per variable, and `person` where observers are slots."""
    results = results.compute()
    results = results.reset_coords("person") if "person" in results.coords else results
    results = results.reset_coords(drop=True)
    order = list(max(results.values(), key=np.ndim).dims)
    order += [dim for dim in results.dims if dim not in order]
    return results.to_dataframe(order).reset_index() if results.dims else results.to_pandas().to_frame().T


def as_text(table: pd.DataFrame, separator: str = ",") -> str:
    """A table as CSV. A label that a spreadsheet would run as a formula gets a leading apostrophe."""

    def guarded(value: object) -> object:
        return (
            f"'{value}"
            if isinstance(value, str) and value.lstrip(" ").startswith(tuple("=+-@\t\r"))
            else value
        )

    texts = table.select_dtypes(exclude=["number", "bool"])
    table = table.assign(**{str(name): texts[name].astype("category").map(guarded) for name in texts})
    return table.rename(columns=guarded).to_csv(sep=separator, index=False, lineterminator="\r\n")


def check_scores(results: xr.Dataset) -> xr.Dataset:
    if {"y", "fixation", "sample"} & set(results.dims):
        raise InputError("This holds images or gaze, not scores. Give the store that a sweep wrote.")
    return results


def check_table_path(path: str | os.PathLike[str], overwrite: bool) -> str:
    """The table's type. Call it before long work, as it also refuses an existing file."""
    refuse_existing(path, overwrite)
    return choose(f"type of table for {path}:", Path(path).suffix.lower(), TABLE_SUFFIXES)


def write_table(results: xr.Dataset, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write results as CSV, TSV or Parquet, by the file's extension, with a row per cell."""
    suffix = check_table_path(path, overwrite)
    with staged(path, overwrite) as file:
        table = to_table(results)
        if suffix == ".parquet":
            table.attrs = dict(results.attrs)
            table.to_parquet(file, index=False)
        else:
            file.write_bytes(as_text(table, "," if suffix == ".csv" else "\t").encode())
