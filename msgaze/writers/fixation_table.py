"""A study's fixations as one tidy table, for R and spreadsheets."""

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import repeats, schema
from msgaze.core.grouping import traits
from msgaze.core.names import PathLike
from msgaze.maps.weights import on_image, ordered
from msgaze.store.staging import staged
from msgaze.writers.tables import as_text

FILE = "fixations.csv"
_COLUMNS = {
    "x": "fixation_x",
    "y": "fixation_y",
    "onset_ms": "fixation_onset",
    "duration_ms": "fixation_duration",
}
_CELLS_AT_ONCE = 1 << 22


def export_fixations(ds: xr.Dataset, folder: PathLike) -> int:
    """Write a row for each fixation to a file in a new folder, and return their number. Ingest reads it back."""
    step, n = max(1, _CELLS_AT_ONCE * ds.sizes["scene"] // max(schema.FIXATION_X.of(ds).size, 1)), 0
    with staged(folder) as root:
        root.mkdir()
        with (root / FILE).open("w", encoding="utf-8", newline="") as file:
            for start in range(0, ds.sizes["scene"], step):
                rows = _rows(ds.isel(scene=slice(start, start + step)))
                text, n = as_text(rows), n + len(rows)
                file.write(text[len(as_text(rows[:0])) :] if start else text)
    return n


def _rows(ds: xr.Dataset) -> pd.DataFrame:
    own = {column: ds[name].variable for column, name in _COLUMNS.items() if name in ds}
    kept = ds["fixation_x"].notnull() & (True if (recorded := schema.recorded(ds)) is None else recorded)
    values = xr.Dataset(own | {"on_image": on_image(ds).variable, "kept": kept.variable})
    values = values.transpose(*schema.FIXATION_X.dims).compute()
    cells = np.nonzero(values["kept"].values)

    def column(variable: xr.Variable) -> np.ndarray:
        return variable.to_base_variable().set_dims(values["kept"].sizes).values[cells]

    labels = {dim: ds[dim].variable for dim in schema.TRIAL} | (repeats.of(ds) if repeats.exist(ds) else {})
    labels |= {"observer": ds["person"].variable} if "person" in ds.coords else {}
    about = {
        name: coord
        for name, coord in traits(ds).items()
        if name in ds.coords and name not in ("person", "height", "width")
    }
    table = {name: column(variable) for name, variable in (labels | about).items()}
    table |= {"index": cells[-1]} if ordered(ds) else {}
    return pd.DataFrame(table | {name: column(values[name].variable) for name in (*own, "on_image")})
