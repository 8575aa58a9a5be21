"""Where models fail."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.core.names import PathLike
from msgaze.plots import pictures, style
from msgaze.store.staging import staged

COLUMNS = 3


def worst_of_each(
    ds: xr.Dataset, worst: xr.Dataset, missed: Mapping[str, xr.DataArray], axes: Sequence[Axes]
) -> None:
    """For each model of `worst_scenes`, the gain that it misses on its worst scene, over all tasks."""
    for ax in axes:
        ax.set_axis_off()
    for name, ax in zip(worst["model"].values, axes, strict=False):
        own = worst.sel(model=name, rank=1)
        place = np.unravel_index(np.nanargmax(own["missed"]), own["missed"].shape)
        one = own.isel(dict(zip(own["missed"].dims, place, strict=True)))
        cell = {dim: one[dim].item() for dim in own["missed"].dims}
        label = one["scene"].item()
        pictures.overlay(ds.sel(scene=label), missed[name].sel(cell | {"scene": label}), colorbar=True, ax=ax)
        where = ", ".join(map(str, [label, *(value for dim, value in cell.items() if own.sizes[dim] > 1)]))
        ax.set_title(style.text(f"{name} on {where}: {one['missed'].item():.2f} bits short"), fontsize=9)


def save_worst(
    ds: xr.Dataset, worst: xr.Dataset, missed: Mapping[str, xr.DataArray], path: PathLike, overwrite: bool
) -> None:
    if not (n := worst.sizes["model"]):
        raise InputError("There is no model to draw.")
    rows, columns = -(-n // COLUMNS), min(n, COLUMNS)
    figure = Figure((5 * columns, 3.6 * rows), layout="constrained")
    worst_of_each(ds, worst, missed, list(figure.subplots(rows, columns, squeeze=False).flat))
    figure.suptitle(" ".join(f"{mark.capitalize()} data" for mark in schema.marks(ds)))
    with staged(path, overwrite) as file:
        figure.savefig(file, format=Path(path).suffix[1:].lower(), dpi=150)
