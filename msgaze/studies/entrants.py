"""The models of a benchmark, each as densities."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError
from msgaze.maps.gold_standard import GOLD_STANDARD
from msgaze.maps.values import is_absent, may_be_absent
from msgaze.maps.weights import Weights, fixation_points
from msgaze.metrics import densities
from msgaze.models.calibration.calibrate import calibrate
from msgaze.models.model import CENTER_BIAS, CenterBias, Model

_PROBED = 3


class Entrant(NamedTuple):
    """`declared` maps are densities but for their sum."""

    maps: xr.DataArray
    declared: bool
    calibrated: bool


def entrants(
    models: Mapping[str, Model], ds: xr.Dataset, weights: Weights, folds: int, calibrate_all: bool
) -> Iterator[tuple[str, Entrant]]:
    """Dims of the gaze and of the weights stay. Any other gives a model for each of its labels."""
    points = fixation_points(ds, weights)
    for name, model in models.items():
        if isinstance(model, CenterBias) and name == CENTER_BIAS:
            continue  # It is in every table.
        if name in (CENTER_BIAS, GOLD_STANDARD):
            raise InputError(f"The name {name} is that of a row which every table has. Rename that model.")
        maps = model.maps(ds)
        if "observer" in maps.dims:
            raise InputError(
                f"{name} has a map for each observer. Pool them, or use `calibrate` and `score`."
            )
        schema.check_apart(maps, points, f"The maps of {name}")
        own = [dim for dim in maps.dims if dim not in (*points.dims, "scene", *schema.PLANE)]
        for index in np.ndindex(*(maps.sizes[dim] for dim in own)):
            one = maps.isel(dict(zip(own, index, strict=True)))
            label = name + "".join(
                f", {dim} {maps[dim].values[i]}" for dim, i in zip(own, index, strict=True)
            )
            declared = bool(model.logs)
            if not calibrate_all and (declared or _are_densities(one, label)):
                yield label, Entrant(one, declared, False)
            else:
                yield label, Entrant(calibrate(one, ds, folds=folds, weights=weights), True, True)


def _are_densities(maps: xr.DataArray, name: str) -> bool:
    """By the first few maps that there are. The scoring checks all others."""
    maps = maps if "scene" in maps.dims else maps.expand_dims("scene")
    verdicts: list[bool] = []
    start = 0
    while len(verdicts) < _PROBED and start < maps.sizes["scene"]:
        part, start = maps.isel(scene=slice(start, 2 * start + _PROBED)), 2 * start + _PROBED
        kernel = partial(_verdict, name, may_be_absent(maps))
        found = blocks.per_scene(kernel, {"maps": blocks.planes(part)}, part, {}, np.float32).values
        verdicts += (found[np.isfinite(found)] == 1).tolist()
    if not verdicts:
        raise InputError(
            f"{name} has no map for any scene: it learnt from them all, or their images are flat or NaN."
        )
    return all(verdicts)


def _verdict(name: str, absent: bool, scene: blocks.Scene, out: np.ndarray, maps: np.ndarray) -> None:
    for index in np.ndindex(out.shape):
        what, lacking = f"{name}'s map of scene {scene.label}", absent and is_absent(maps[index])
        out[index] = np.nan if lacking else densities.as_density(maps[index], False, what) is not None
