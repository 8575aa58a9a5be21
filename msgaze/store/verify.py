"""Checking every chunk of a store."""

import json
from typing import Any

import dask
import numpy as np
import pandas as pd

from msgaze.names import PathLike
from msgaze.store.chunks import FINGERPRINT, Damaged, StoredArray
from msgaze.store.location import Location, StorageOptions
from msgaze.store.open import read_root

_CHUNKS_A_TASK = 256


def verify(path: PathLike, *, storage_options: StorageOptions = None) -> pd.DataFrame:
    """Read a whole store against its checksums. Returns a row for each fault, and so none for a sound store.

    The columns are `key`, `fault` and `scenes`, the labels of the scenes that it touches.
    """
    place = Location.of(path, storage_options)
    arrays = read_root(place)[1]
    tasks = {}
    for name, array in arrays.items():
        indices = array.indices()
        parts = (indices[i : i + _CHUNKS_A_TASK] for i in range(0, len(indices), _CHUNKS_A_TASK))
        tasks[name] = [dask.delayed(_check, traverse=False)(array, np.array(part)) for part in parts]
    (results,) = dask.compute(tasks)
    found = {
        name: {index: v for part in parts for index, v in part.items()} for name, parts in results.items()
    }
    scenes = np.array([])
    if "scene" in arrays:
        readable = all(isinstance(value, bytes) for value in found["scene"].values())
        scenes = (
            arrays["scene"].load()
            if readable
            else np.array([f"#{i}" for i in range(arrays["scene"].shape[0])])
        )
    rows: list[tuple[str, str, Any]] = []
    for name, array in arrays.items():
        faults = {index: value for index, value in found[name].items() if isinstance(value, str)}
        rows += [
            (array.key(i).removeprefix(f"{place.root}/"), fault, array.held(i, scenes))
            for i, fault in faults.items()
        ]
        everyone = list(scenes) if "scene" in array.dims else []
        if not faults and array.fingerprint(found[name]) != array.attrs[FINGERPRINT]:
            rows.append((name, "has sound chunks that are not its own, or are out of place", everyone))
        if not _metadata_agrees(array):
            rows.append((f"{name}/zarr.json", "is missing, or differs from its copy in the root", everyone))
    return pd.DataFrame(rows, columns=["key", "fault", "scenes"])


def _check(array: StoredArray, indices: np.ndarray) -> dict[tuple[int, ...], bytes | str]:
    """Each chunk's checksum, or its fault."""
    found: dict[tuple[int, ...], bytes | str] = {}
    for index in map(tuple, indices.tolist()):
        try:
            found[index] = array.fetch(index)[1]
        except Damaged as error:
            found[index] = error.fault
    return found


def _metadata_agrees(array: StoredArray) -> bool:
    try:
        own = json.loads(array.fs.cat_file(f"{array.path}/zarr.json"))
        return repr(StoredArray.from_metadata(array.fs, array.path, own)) == repr(array)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return False
