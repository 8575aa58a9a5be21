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
    panels = []
    for name in worst["model"].values:
        own = worst.sel(model=name, rank=1)
        place = np.unravel_index(np.nanargmax(own["missed"]), own["missed"].shape)
        one = own.isel(dict(zip(own["missed"].dims, place, strict=True)))
        cell, label = {dim: one[dim].item() for dim in own["missed"].dims}, one["scene"].item()
        where = ", ".join(map(str, [label, *(value for dim, value in cell.items() if own.sizes[dim] > 1)]))
        title = f"{name}\n{where}: {one['missed'].item():.2f} bits short"
        plane = missed[name].sel(cell | {"scene": label}).compute()
        # Times the number of pixels, scenes of all sizes share one scale.
        panels.append((label, title, (plane * plane.count()).assign_attrs(units="bit per image area")))
    limit = max(float(abs(plane).max()) for *_, plane in panels)
    for i, ((label, title, plane), ax) in enumerate(zip(panels, axes, strict=False)):
        last = i == min(len(panels), COLUMNS) - 1
        pictures.overlay(ds.sel(scene=label), plane, limit=limit, colorbar=last, ax=ax)
        ax.set_title(style.text(title), fontsize=9)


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
