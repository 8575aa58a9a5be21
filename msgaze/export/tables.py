"""Results as tables for other programs."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.errors import InputError, choose
from msgaze.names import PathLike
from msgaze.store.staging import refuse_existing, staged

TABLE_SUFFIXES = (".csv", ".tsv", ".parquet")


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


def check_table_path(path: PathLike, overwrite: bool) -> str:
    """The table's type. Call it before long work, as it also refuses an existing file."""
    refuse_existing(path, overwrite)
    return choose(f"type of table for {path}:", Path(path).suffix.lower(), TABLE_SUFFIXES)


def write_table(results: xr.Dataset, path: PathLike, *, overwrite: bool = False) -> None:
    """Write results as CSV, TSV or Parquet, by the file's extension, with a row per cell."""
    suffix = check_table_path(path, overwrite)
    with staged(path, overwrite) as file:
        table = to_table(results)
        if suffix == ".parquet":
            table.attrs = dict(results.attrs)
            table.to_parquet(file, index=False)
        else:
            file.write_bytes(as_text(table, "," if suffix == ".csv" else "\t").encode())
