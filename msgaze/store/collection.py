"""Several stores as one dataset, so that a study can grow by scenes, observers or tasks."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze import schema
from msgaze.errors import InputError, some

_PADDED = ("sample", "fixation", *schema.PLANE)
_SETTINGS = ("sigma_px", "sigma_deg", "radius_px", "edge", "weight", "convention")


def join(stores: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Join by label. Nothing is dropped or chosen silently: what cannot be joined is an error."""
    parts = dict(stores)
    for name, ds in parts.items():
        if "scene" not in ds.indexes:
            raise InputError(f"{name} has no scene labels, so it cannot be joined with other stores.")
    if any("fixation_x" in ds for ds in parts.values()):  # Stored heat maps are drawn again.
        parts = {
            name: ds.drop_vars("heatmap") if {"heatmap", "fixation_x"} <= set(ds) else ds
            for name, ds in parts.items()
        }
    attrs, parts = _attrs(parts), _on_shared_dims(parts)
    scenes = _union(parts, "scene")
    variables = {}
    for key in dict.fromkeys(key for ds in parts.values() for key in ds.variables if key != "scene"):
        having = {name: ds for name, ds in parts.items() if key in ds.variables}
        first = next(iter(having.values())).variables[key]
        if "scene" not in first.dims:
            variables[key] = _same(key, {name: ds.variables[key] for name, ds in having.items()})
            continue
        join_one = _by_trial if set(schema.TRIAL) <= set(first.dims) else _by_scene
        variables[key] = join_one(key, having, scenes)
        variables[key].attrs = _merged_attrs([ds.variables[key].attrs for ds in having.values()])
    coords = {key for ds in parts.values() for key in ds.coords}
    return xr.Dataset(variables, {"scene": schema.labels(scenes)}, attrs).set_coords(list(coords))


def _attrs(parts: dict[str, xr.Dataset]) -> dict[Any, Any]:
    for key in _SETTINGS:
        values = {name: ds.attrs[key] for name, ds in parts.items() if key in ds.attrs}
        if len(set(map(str, values.values()))) > 1:
            raise InputError(
                f"The stores differ in {key}: {some(f'{n} has {v}' for n, v in values.items())}. Make them agree."
            )
    kinds = {key for ds in parts.values() for key in ("sigma_px", "sigma_deg") if key in ds.attrs}
    if len(kinds) > 1:
        raise InputError(f"Of {some(parts)}, some set sigma_px and some sigma_deg. Make them agree.")
    attrs = {key: value for ds in reversed(parts.values()) for key, value in ds.attrs.items()}
    methods = dict.fromkeys(ds.attrs["detection"] for ds in parts.values() if "detection" in ds.attrs)
    return attrs | ({"detection": " and ".join(methods)} if methods else {})


def _merged_attrs(each: list[dict[Any, Any]]) -> dict[Any, Any]:
    attrs = {key: value for key, value in each[0].items() if all(other.get(key) == value for other in each)}
    bounds = [key for key in ("longest_trial_ms", "most_fixations") if all(key in other for other in each)]
    return attrs | {key: max(other[key] for other in each) for key in bounds}


def _union(parts: dict[str, xr.Dataset], dim: str) -> pd.Index:
    return pd.Index(
        dict.fromkeys(label for ds in parts.values() if dim in ds.indexes for label in ds[dim].values),
        dtype=object,
    )


def _fill(key: Hashable, dtype: np.dtype) -> Any:
    known = schema.VARIABLES.get(str(key))
    return "" if dtype.kind == "O" else known.fill if known and key not in ("height", "width") else np.nan


def _on_shared_dims(parts: dict[str, xr.Dataset]) -> dict[str, xr.Dataset]:
    """Every store with all observers and tasks, the longest padding, and the first one's order of other labels."""
    unions = {dim: _union(parts, dim) for dim in schema.TRIAL[1:]}
    sizes = {dim: max(ds.sizes.get(dim, 0) for ds in parts.values()) for dim in _PADDED}
    orders: dict[Hashable, tuple[str, pd.Index]] = {}
    shared = {}
    for name, ds in parts.items():
        for dim in set(ds.indexes) - {*schema.TRIAL, *_PADDED}:
            other, order = orders.setdefault(dim, (name, ds.indexes[dim]))
            if set(order) != set(ds.indexes[dim]):
                raise InputError(
                    f"{name} has the {dim}s {some(ds.indexes[dim])}, but {other} has {some(order)}."
                )
            ds = ds if order.equals(ds.indexes[dim]) else ds.sel({dim: order})
        if "recorded" not in ds and set(schema.TRIAL) <= set(ds.dims):
            ds = ds.assign(
                recorded=schema.RECORDED.make(np.ones([ds.sizes[dim] for dim in schema.TRIAL], bool))
            )
        fills = {key: _fill(key, v.dtype) for key, v in ds.variables.items()}
        ds = ds.reindex(
            {dim: labels for dim, labels in unions.items() if dim in ds.indexes}, fill_value=fills, copy=False
        )
        variables = {}
        for key, v in ds.variables.items():
            short = {
                dim: (0, sizes[dim] - n) for dim, n in v.sizes.items() if dim in _PADDED and n < sizes[dim]
            }
            padded = v.pad(short, constant_values=fills[key]) if short and key not in _PADDED else v
            if padded.chunks and not set(schema.PLANE) & set(v.dims):  # Padding leaves slivers of chunks.
                padded = padded.chunk({dim: -1 for dim in v.dims if dim != "scene"})
            variables[key] = xr.Variable(key, np.arange(sizes[str(key)])) if key in _PADDED else padded
        shared[name] = xr.Dataset(variables).set_coords(list(ds.coords))
    return shared


def _same(key: Hashable, variables: dict[str, xr.Variable], where: str = "") -> xr.Variable:
    (first_name, first), *rest = variables.items()
    for name, variable in rest:
        close = first.dtype.kind == "f" and first.shape == variable.shape and key == "px_per_degree"
        if not (np.allclose(first, variable, rtol=0.02) if close else first.equals(variable)):
            raise InputError(
                f"{first_name} and {name} differ in {key}{where}, so they are not parts of one study."
            )
    return first


def _ordered(
    pieces: list[xr.Variable], labels: list[pd.Index], key: Hashable, scenes: pd.Index
) -> xr.Variable:
    joined = xr.DataArray(xr.Variable.concat(pieces, "scene"), {"scene": labels[0].append(labels[1:])})
    return joined.reindex(scene=scenes, fill_value=_fill(key, joined.dtype), copy=False).variable


def _by_scene(key: Hashable, having: dict[str, xr.Dataset], scenes: pd.Index) -> xr.Variable:
    """Each scene from the first store that has it. Of images that two share, the first and last are compared."""
    pieces, labels = [], dict[str, pd.Index]()
    for name, ds in having.items():
        own = ds.indexes["scene"]
        for other, theirs in labels.items():
            if len(both := own.intersection(theirs, sort=False)):
                both = both[[0, -1]] if "y" in ds[key].dims else both
                _same(
                    key,
                    {n: having[n][key].sel(scene=both).variable for n in (other, name)},
                    f" of {some(both)}",
                )
                own = own.difference(theirs, sort=False)
        labels[name] = own
        pieces.append((ds[key] if len(own) == ds.sizes["scene"] else ds[key].sel(scene=own)).variable)
    kept = [i for i, own in enumerate(labels.values()) if len(own)]
    if key == "cube" and len(lacking := scenes.difference(pd.Index([]).append(list(labels.values())))):
        raise InputError(f"No store has an image for {some(lacking)}, though others have images.")
    return _ordered([pieces[i] for i in kept], [list(labels.values())[i] for i in kept], key, scenes)


def _by_trial(key: Hashable, having: dict[str, xr.Dataset], scenes: pd.Index) -> xr.Variable:
    """Each trial from the one store that holds it."""
    labels = [ds.indexes["scene"] for ds in having.values()]
    if labels[0].append(labels[1:]).is_unique:
        return _ordered([ds.variables[key] for ds in having.values()], labels, key, scenes)
    joined, taken = None, None
    for (name, ds), own in zip(having.items(), labels, strict=True):
        holds = ds.variables["recorded"] | ds.variables.get("excluded", False)
        holds, values = (
            _ordered([v], [own], k, scenes) for k, v in (("recorded", holds), (key, ds.variables[key]))
        )
        if key == "recorded" and taken is not None and (twice := np.argwhere((taken & holds).values)).size:
            scene, observer, task = (
                scenes[twice[0, 0]],
                ds["observer"].values[twice[0, 1]],
                ds["task"].values[twice[0, 2]],
            )
            raise InputError(
                f"{name} repeats a trial of an earlier store: scene {scene}, observer {observer}, task {task}. "
                "Give its observers or its task other names."
            )
        joined, taken = (values, holds) if taken is None else (values.where(holds, joined), taken | holds)
    assert joined is not None
    return joined
