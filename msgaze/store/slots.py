"""Observer slots of several stores, dealt anew so that a slot holds the same person in all of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.core.grouping import SLOTS
from msgaze.core.names import natural


def aligned(parts: dict[str, xr.Dataset], fill: Callable[[Hashable, np.dtype], Any]) -> dict[str, xr.Dataset]:
    """The stores as they are, unless one has slots and another may mean something else by its observers."""
    watched = {name: ds for name, ds in parts.items() if "observer" in ds.dims}
    slotted = ["person" in ds.coords for ds in watched.values()]
    scenes = [scene for ds in watched.values() for scene in ds["scene"].values]
    if not any(slotted) or (all(slotted) and len(set(scenes)) == len(scenes)):
        return parts
    places = {name: _places(ds) for name, ds in watched.items()}
    viewers: dict[str, set[str]] = defaultdict(set)
    for own in places.values():
        for scene, people in own.items():
            viewers[scene].update(people)
    width = max(map(len, viewers.values()))
    table = {s: sorted(people, key=natural) + [""] * (width - len(people)) for s, people in viewers.items()}
    moved = {}
    for name, ds in watched.items():
        if "heatmap" in ds:
            raise InputError(
                f"{name} holds heat maps, so its observers cannot be joined with another store's slots."
            )
        old = np.array([[own.get(who, -1) for who in table[scene]] for scene, own in places[name].items()])
        keys = [
            k for k, v in ds.variables.items() if "observer" in v.dims and k not in ("observer", "person")
        ]
        variables = {key: _taken(ds.variables[key], old, fill(key, ds[key].dtype)) for key in keys}
        person = schema.PERSON.make(np.array([table[scene] for scene in places[name]], object))
        new = ds.drop_dims("observer").assign(variables).set_coords([key for key in keys if key in ds.coords])
        slots = xr.Variable("observer", schema.labels(range(1, width + 1)), SLOTS)
        moved[name] = new.assign_coords(observer=slots, person=person)
    return parts | moved


def _places(ds: xr.Dataset) -> dict[str, dict[str, int]]:
    """For each scene, who saw it, and where along `observer`."""
    names = np.broadcast_to(
        ds.get("person", ds["observer"]).values, (ds.sizes["scene"], ds.sizes["observer"])
    )
    saw = names != ""
    if "recorded" in ds:
        saw &= (ds["recorded"] | ds.get("excluded", False)).any("task").values
    rows = zip(ds["scene"].values, names, saw, strict=True)
    return {scene: {people[i]: i for i in np.flatnonzero(flags).tolist()} for scene, people, flags in rows}


def _taken(variable: xr.Variable, old: np.ndarray, fill: Any) -> xr.Variable:
    def take(values: np.ndarray, places: np.ndarray) -> np.ndarray:
        shape = np.broadcast_shapes(values.shape[:-1], places.shape[:-1])
        values, places = (np.broadcast_to(a, (*shape, a.shape[-1])) for a in (values, places))
        return np.where(places < 0, fill, np.take_along_axis(values, places, -1))

    taken = xr.apply_ufunc(
        take,
        variable.chunk({"observer": -1}) if variable.chunks else variable,
        xr.Variable(("scene", "slot"), old),
        input_core_dims=[["observer"], ["slot"]],
        output_core_dims=[["slot"]],
        dask="parallelized",
    ).transpose("scene", "slot", ...)
    return xr.Variable(("scene", "observer", *taken.dims[2:]), taken.data, variable.attrs)
