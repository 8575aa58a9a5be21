"""Several models' maps, scored side by side."""

import pkgutil
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from msgaze import schema
from msgaze.errors import InputError, StoreError, some
from msgaze.learning.settings import is_model
from msgaze.learning.trained import TrainedModel, load_model
from msgaze.maps.center_bias import center_bias
from msgaze.metrics.score import score
from msgaze.models.predict import Model, predict
from msgaze.names import PathLike
from msgaze.readers.maps import read_maps
from msgaze.store.location import Location, StorageOptions
from msgaze.store.open import is_store, read_root
from msgaze.store.staging import refuse_existing
from msgaze.store.write import write_dataset

CENTER_BIAS = "center-bias"
# Of the maps that msgaze makes, whatever is said of those beside them.
_LINEAR: dict[str, Any] = {"log_density": False}


def named_maps(sources: Sequence[str], ds: xr.Dataset, **options: Any) -> dict[str, xr.DataArray]:
    """The maps of folders, stores, trained models and "center-bias", by last name, or by path if those clash."""
    if len(set(sources)) < len(sources):
        raise InputError(f"A model is given twice: {some(sources, 10)}.")

    def maps_of(source: str) -> xr.DataArray:
        if source == CENTER_BIAS and not Path(source).exists():
            return center_bias(ds).rename(CENTER_BIAS).assign_attrs(_LINEAR)
        if is_model(source):
            return unseen_maps(load_model(source), ds).assign_attrs(_LINEAR)
        return read_maps(source, like=ds, **options)

    maps = list(map(maps_of, sources))
    short = [str(array.name) for array in maps]
    return dict(zip(short if len(set(short)) == len(short) else sources, maps, strict=True))


def unseen_maps(model: TrainedModel, ds: xr.Dataset) -> xr.DataArray:
    """Maps to be scored. Scenes that the model has learnt from get none, as they would flatter it."""
    return predict(model.images(ds), replace(model, unseen_only=True))


def named_model(name: str) -> Model:
    """A built-in model's name as it is, or the function that "package.module:function" names."""
    if ":" not in name:
        return name
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(f"Cannot import the model {name} ({error}). Is its folder on PYTHONPATH?") from None


def check_results_path(path: PathLike, overwrite: bool, storage_options: StorageOptions = None) -> None:
    """Results never overwrite a study."""
    place = Location.of(path, storage_options)
    refuse_existing(place, overwrite)
    if is_store(place) and set(read_root(place)[1]) & {"cube", "fixation_x", "gaze_x"}:
        raise StoreError(f"{path} holds a study, so results do not replace it. Choose another name.")


def write_results(
    results: xr.Dataset, ds: xr.Dataset, path: PathLike, *, overwrite: bool, **options: Any
) -> None:
    """Write a study's predictions or scores as a store that resumes."""
    check_results_path(path, overwrite, options.get("storage_options"))
    write_dataset(results.assign_attrs(schema.marks(ds)), path, resume=True, overwrite=overwrite, **options)


def baseline_maps(source: str, ds: xr.Dataset, **options: Any) -> xr.DataArray | None:
    return None if source == "uniform" else named_maps([source], ds, **options).popitem()[1]


def score_models(models: Mapping[str, xr.DataArray], ds: xr.Dataset, **options: Any) -> xr.Dataset:
    """`score` for each model, joined along `model`. A model without a dim that another has gets the label ""."""
    results = [
        score(maps, ds, **options | (_LINEAR if "log_density" in maps.attrs else {}))
        for maps in models.values()
    ]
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
