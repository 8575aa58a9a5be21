"""Several models' maps, scored side by side."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from msgaze import schema
from msgaze.errors import InputError, some
from msgaze.maps.center_bias import center_bias
from msgaze.metrics.score import score
from msgaze.readers.maps import read_maps

CENTER_BIAS = "center-bias"


def named_maps(sources: Sequence[str], ds: xr.Dataset, **options: Any) -> dict[str, xr.DataArray]:
    """The maps of folders, stores and "center-bias", by their last names, or by their paths if those clash."""
    if len(set(sources)) < len(sources):
        raise InputError(f"A model is given twice: {some(sources, 10)}.")
    maps = [
        center_bias(ds).rename(CENTER_BIAS)
        if s == CENTER_BIAS and not Path(s).exists()
        else read_maps(s, like=ds, **options)
        for s in sources
    ]
    short = [str(array.name) for array in maps]
    return dict(zip(short if len(set(short)) == len(short) else sources, maps, strict=True))


def baseline_maps(source: str, ds: xr.Dataset, **options: Any) -> xr.DataArray | None:
    return None if source == "uniform" else named_maps([source], ds, **options).popitem()[1]


def score_models(models: Mapping[str, xr.DataArray], ds: xr.Dataset, **options: Any) -> xr.Dataset:
    """`score` for each model, joined along `model`. A model without a dim that another has gets the label ""."""
    results = [score(maps, ds, **options) for maps in models.values()]
    dims = list(dict.fromkeys(dim for result in results for dim in result.dims))
    for dim in (dim for dim in dims if not all(dim in result.dims for result in results)):
        results = [
            r.assign_coords({dim: schema.labels(r[dim].values)})
            if dim in r.dims
            else r.expand_dims({dim: schema.labels([""])})
            for r in results
        ]
    results = [r.drop_vars([n for n in r.coords if n not in r.dims and n != "person"]) for r in results]
    model = xr.Variable("model", np.array(list(models), object))
    return xr.concat(results, model, join="outer", coords="minimal", compat="override").transpose(
        "model", *dims
    )
