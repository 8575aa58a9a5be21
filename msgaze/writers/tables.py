"""Results as tables for other programs."""

import math
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, StoreError, choose, some
from msgaze.core.names import PathLike
from msgaze.store.staging import refuse_existing, staged
from msgaze.writers import typeset

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet", ".md", ".tex")
_NO_COLUMNS = ("height", "width", "px_per_degree", schema.TOOK_PLACE.name, schema.STUDY_SETTINGS.name)
MAX_CELLS = 500_000_000


def to_table(results: xr.Dataset) -> pd.DataFrame:
    """A column for each dim, coordinate and variable, and a row for each cell that has a value or a trial."""
    order = _dims(results)
    results = results.compute()
    shape = [results.sizes[dim] for dim in order]

    def spread(variable: xr.Variable) -> np.ndarray:
        return variable.set_dims(dict(zip(order, shape, strict=True))).values

    kept = np.zeros(shape, bool)
    if (flags := results.variables.get(schema.TOOK_PLACE.name)) is not None and set(flags.dims) <= set(order):
        kept |= spread(flags == 1)
    elif not {"observer", "predictor", "fixation", "sample"} & set(order):
        kept[...] = True
    for array in results.values():
        kept |= spread(array.variable.notnull())
    cells: Any = np.nonzero(kept) if order else np.newaxis
    if "rank" in results.coords and order[-1:] == ["model"]:  # Each task has its own order of models.
        ranked = np.lexsort([spread(results["rank"].variable)[cells], *cells[-2::-1]])
        cells = tuple(axis[ranked] for axis in cells)
    coords = [
        n for n, c in results.coords.items() if n not in (*order, *_NO_COLUMNS) and set(c.dims) <= set(order)
    ]
    names = [*order, *coords, *results]
    return pd.DataFrame({name: spread(results[name].variable.to_base_variable())[cells] for name in names})


def _dims(results: xr.Dataset) -> list[Hashable]:
    """The dims in the table's order, once it is clear that the variables fit into one table."""
    if not results.data_vars:
        raise InputError("There is no variable to write.")
    order = list(max(results.values(), key=np.ndim).dims)
    others = [
        dim for dim in results.dims if dim not in order and any(dim in a.dims for a in results.values())
    ]
    if others and {*order, *others} & set(schema.PADDED):
        raise InputError(
            f"The variables have different dims ({some(order + others, 10)}), so they are not one table. Select some, "
            'as in ds[["fixation_x", "fixation_y"]], or save the whole dataset with write_dataset.'
        )
    if (n := math.prod(results.sizes[dim] for dim in order + others)) > MAX_CELLS:
        raise InputError(
            f"The table would have {n:,} cells, past the limit of {MAX_CELLS:,}. Select or average first."
        )
    return order + others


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


def check_table_path(path: PathLike, overwrite: bool, inputs: Iterable[PathLike] = ()) -> str:
    """The table's type. Call it before long work, as it also refuses an existing file, or one of the job's inputs."""
    if Path(path).exists() and any(
        Path(source).exists() and Path(source).samefile(path) for source in inputs
    ):
        raise StoreError(f"{path} is an input of this job, so it is not overwritten. Choose another name.")
    refuse_existing(path, overwrite)
    return choose(f"type of table for {path}:", Path(path).suffix.lower(), TABLE_SUFFIXES)


def write_table(results: xr.Dataset | xr.DataArray, path: PathLike, *, overwrite: bool = False) -> None:
    """Write results as CSV, TSV, Parquet, Markdown or LaTeX, by the file's extension.

    There is a column for each dim, coordinate and variable, but for the scenes' sizes. There is a row for each cell,
    but for trials that never took place. Markdown and LaTeX are rounded for reading.

    Parameters
    ----------
    results
        Scores, or other variables that fit one table. This computes them.
    path
        A file that ends in .csv, .tsv, .parquet, .md or .tex.
    overwrite
        Replace the file if it exists.
    """
    if isinstance(results, xr.DataArray):
        results = results.to_dataset(name=results.name or "value")
    suffix = check_table_path(path, overwrite)
    with staged(path, overwrite) as file:
        table = to_table(results)
        if suffix == ".parquet":
            table.attrs = dict(results.attrs)
            table.to_parquet(file, index=False)
        elif suffix in (".md", ".tex"):
            notes = [f"{mark.capitalize()} data." for mark in schema.marks(results)]
            notes += [f"Intervals: {level:.0%}."] if (level := results.attrs.get("confidence")) else []
            note = " ".join(notes)
            file.write_text((typeset.markdown if suffix == ".md" else typeset.latex)(table, note), "utf-8")
        else:
            file.write_bytes(as_text(table, "," if suffix == ".csv" else "\t").encode())
