"""Putting an operator's inputs in one order of labels, and refusing those that do not belong together."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
import xarray as xr

from msgaze.core import graphs, schema
from msgaze.core.errors import InputError


class Input(NamedTuple):
    """An array, and the dims that a kernel must see whole. The others may be split between tasks."""

    array: xr.DataArray
    core: tuple[str, ...] = ()

    @property
    def planes(self) -> bool:
        return self.core[-2:] == schema.PLANE


def aligned(
    inputs: Mapping[str, Input], like: xr.Dataset | xr.DataArray, scenes: np.ndarray
) -> dict[str, Input]:
    """Order every input by the labels of `like`, or of the first input that has the dim."""
    indexes = {dim: like.indexes[dim] for dim in schema.TRIAL if dim in like.indexes}
    ordered, sizes = {}, dict[Hashable, int]()
    for name, (array, core) in inputs.items():
        what = "The gaze, under its weights," if name == "points" else f"`{name}`"
        if array.chunks is None and not graphs.is_loaded(
            array.variable
        ):  # Opened by xarray, without `chunks`.
            array = array.chunk(
                dict.fromkeys(array.dims, -1) | ({"scene": "auto"} if "scene" in array.dims else {})
            )
        schema.check_same(array, like, "scene", what)
        if "scene" in array.dims and "scene" not in like.dims:
            if "scene" not in like.coords:
                raise InputError(f"{what} has several scenes, but the other input has none.")
            array = schema.match(array, {"scene": like["scene"].expand_dims("scene").to_index()}, what)
        for dim in schema.TRIAL[1:]:
            if dim in array.indexes and dim not in like.dims and dim in like.coords:
                one = {dim: like[dim].expand_dims(dim).to_index()}
                array = schema.match(array, one, what).isel({dim: 0})
        array = schema.match(array, indexes, what)
        for free, n in array.sizes.items():
            if free not in core and sizes.setdefault(free, n) != n and 1 not in (n, sizes[free]):
                raise InputError(f"{what} has {n} {free}s, but another input has {sizes[free]}. Label them.")
        indexes = {d: i for d, i in array.indexes.items() if d in array.dims and d not in core} | indexes
        if core[-2:] == schema.PLANE and array is not like:
            _check_sizes(array, like, scenes, name)
        ordered[name] = Input(array, core)
    return ordered


def _check_sizes(array: xr.DataArray, like: xr.Dataset | xr.DataArray, scenes: np.ndarray, name: str) -> None:
    canvas = (array.sizes["y"], array.sizes["x"])
    own = np.broadcast_to(schema.scenes(array), scenes.shape)
    if "height" not in array.coords:  # A bare array may be padded to the dataset's canvas.
        tight = (scenes["height"].max(), scenes["width"].max())
        if "scene" in array.dims and canvas in (tight, (like.sizes.get("y"), like.sizes.get("x"))):
            return
    if (differs := (own["height"] != scenes["height"]) | (own["width"] != scenes["width"])).any():
        i = differs.argmax()
        wrong = schema.size_mismatch(
            f"A map in `{name}`", own[i].item()[1:], scenes[i][0], scenes[i].item()[1:]
        )
        raise InputError(f"{wrong} Nothing is resized unless asked: read_maps takes resize=True.")
