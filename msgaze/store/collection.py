"""Several stores as one dataset, so that a study can grow by scenes, observers or tasks."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema, settings
from msgaze.core.errors import InputError, some
from msgaze.maps.heatmap import with_heatmap
from msgaze.store import joined_traits, slots
from msgaze.store.reader import fingerprint_of

_PADDED = schema.PADDED


def join(stores: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Join by label. Nothing is dropped or chosen silently: what cannot be joined is an error."""
    parts = dict(stores)
    if unlabelled := [name for name, ds in parts.items() if "scene" not in ds.indexes]:
        raise InputError(f"{unlabelled[0]} has no scene labels, so it cannot be joined with other stores.")
    parts, facts = joined_traits.taken_out(parts)
    parts = slots.aligned(parts, _fill)
    if any("heatmap" in ds for ds in parts.values()):  # Stored maps may be the user's own, so they are kept.
        parts = {name: ds if "heatmap" in ds else with_heatmap(ds) for name, ds in parts.items()}
    parts = {name: ds.drop_vars(schema.STUDY_SETTINGS.name, errors="ignore") for name, ds in parts.items()}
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
    ds = xr.Dataset(variables, {"scene": schema.labels(scenes)}, attrs).set_coords(list(coords))
    ds = joined_traits.put_back(ds, facts)
    if (chosen := _settings(stores)) is None:
        return ds
    pinned = any(schema.STUDY_SETTINGS.name in part.coords for part in stores.values())
    return (settings.pinned if pinned else settings.replaced)(ds, chosen)


def _settings(parts: Mapping[str, xr.Dataset]) -> dict[str, Any] | None:
    """The settings of the stores with gaze. One that sets nothing has the defaults, and those must agree too."""
    given = {name: settings.given(ds) for name, ds in parts.items() if "fixation_x" in ds or "gaze_x" in ds}
    if not given:
        return None
    used = {name: settings.DEFAULTS | own for name, own in given.items()}
    for name, own in used.items():
        if own["sigma_px"] is None and own["sigma_deg"] is None and "px_per_degree" in parts[name].coords:
            own["sigma_deg"] = 1.0
    for key in (key for key in settings.DEFAULTS if key != "fixation_order"):
        _check_same(key, {name: own[key] for name, own in used.items()})
    unknown = any(own["fixation_order"] == "unknown" for own in used.values())
    return {k: v for own in given.values() for k, v in own.items()} | (
        {"fixation_order": "unknown"} if unknown else {}
    )


def _check_same(key: str, values: dict[str, Any]) -> None:
    if any(value != next(iter(values.values())) for value in values.values()):
        told = some(
            f"{name} has {'the default' if value is None else value}" for name, value in values.items()
        )
        raise InputError(f"The stores differ in {key}: {told}. Make them agree.")


def _attrs(parts: dict[str, xr.Dataset]) -> dict[Any, Any]:
    if not any("fixation_x" in ds or "gaze_x" in ds for ds in parts.values()):  # Results must be of one kind.
        for key in (*settings.DEFAULTS, "convention", "baseline"):
            _check_same(key, {name: ds.attrs[key] for name, ds in parts.items() if key in ds.attrs})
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
    """Each scene from the first store that has it. What two stores share must be the same in both."""
    pieces, labels = [], dict[str, pd.Index]()
    for name, ds in having.items():
        own = ds.indexes["scene"]
        for other, theirs in labels.items():
            if len(both := own.intersection(theirs, sort=False)):
                _same_scenes(key, both, {n: having[n][key] for n in (other, name)})
                own = own.difference(theirs, sort=False)
        labels[name] = own
        pieces.append((ds[key] if len(own) == ds.sizes["scene"] else ds[key].sel(scene=own)).variable)
    kept = [i for i, own in enumerate(labels.values()) if len(own)]
    if key == "cube" and len(lacking := scenes.difference(pd.Index([]).append(list(labels.values())))):
        raise InputError(f"No store has an image for {some(lacking)}, though others have images.")
    return _ordered([pieces[i] for i in kept], [list(labels.values())[i] for i in kept], key, scenes)


def _same_scenes(key: Hashable, scenes: pd.Index, arrays: dict[str, xr.DataArray]) -> None:
    a, b = (array.sel(scene=scenes).variable for array in arrays.values())
    if a.chunks is None or dict(a.sizes) != dict(b.sizes):
        _same(key, dict(zip(arrays, (a, b), strict=True)), f" of {some(scenes)}")
        return
    prints = {(fingerprint_of(array), tuple(array.indexes["scene"])) for array in arrays.values()}
    if len(prints) == 1 and prints.pop()[0]:
        return
    same = ((a == b) | (a.isnull() & b.isnull())).all([dim for dim in a.dims if dim != "scene"]).values
    if not same.all():
        raise InputError(
            f"{' and '.join(arrays)} differ in {key} of {some(scenes[~same])}, so they are not parts of one study."
        )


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
            scene = scenes[twice[0, 0]]
            observer = (ds["person"].sel(scene=scene) if "person" in ds.coords else ds["observer"]).values[
                twice[0, 1]
            ]
            task = ds["task"].values[twice[0, 2]]
            raise InputError(
                f"{name} repeats a trial of an earlier store: scene {scene}, observer {observer}, task {task}. "
                "Give its observers or its task other names."
            )
        joined, taken = (values, holds) if taken is None else (values.where(holds, joined), taken | holds)
    assert joined is not None
    return joined
