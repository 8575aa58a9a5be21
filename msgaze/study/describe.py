"""What a study holds, in the numbers that a methods section needs."""

import numpy as np
import xarray as xr

from msgaze import schema
from msgaze.errors import some
from msgaze.maps.blur import Blur
from msgaze.maps.heatmap import is_derived
from msgaze.weights import on_image


def describe(ds: xr.Dataset) -> dict[str, str]:
    """Lines of text about a dataset, by topic. This reads its gaze, but none of its images."""
    table = schema.scenes(ds)
    sizes = sorted({size[1:] for size in table.tolist()})
    lines = {"study": str(ds.attrs["title"])} if "title" in ds.attrs else {}
    if ds.attrs.get("simulated"):
        lines["data"] = "simulated: no evidence about people"
    lines["scenes"] = f"{len(table):,} of {some([f'{h}x{w}' for h, w in sizes], 3)} px (height x width)"
    if "cube" in ds:
        depth = ds["cube"].attrs.get("bit_depth")
        bands = np.atleast_1d(ds["band"].values)
        lines["bands"] = f"{len(bands)}: {some(bands, 8)}; {f'{depth}-bit' if depth else 'floating point'}"
    if "observer" in ds.coords:
        names = (
            np.unique(ds["person"].values) if "person" in ds.coords else np.atleast_1d(ds["observer"].values)
        )
        lines["observers"] = f"{np.count_nonzero(names != ''):,}"
    if "task" in ds.coords:
        lines["tasks"] = some(np.atleast_1d(ds["task"].values), 8)
    if "recorded" in ds:
        lines["trials"] = f"{int(ds['recorded'].sum()):,} recorded, of {ds['recorded'].size:,}"
    if "px_per_degree" in ds.coords:
        lines["px per degree"] = _range(ds["px_per_degree"].values, ".1f")
    if "fixation_x" in ds:
        lines |= _fixations(ds)
    if "heatmap" in ds:
        settings = (
            Blur.of(ds).attrs | {"weight": ds.attrs.get("weight", "none")}
            if is_derived(ds["heatmap"])
            else {}
        )
        told = ", ".join(
            f"{name} {value:g}" if isinstance(value, float) else f"{name} {value}"
            for name, value in settings.items()
        )
        lines["heat maps"] = told or "stored"
    return lines


def _range(values: np.ndarray, spec: str) -> str:
    low, high = (format(value, spec) for value in (np.min(values), np.max(values)))
    return low if low == high else f"{low} to {high}"


def _fixations(ds: xr.Dataset) -> dict[str, str]:
    counts = {"all": ds["fixation_x"].count(), "on": on_image(ds).sum()}
    if "fixation_duration" in ds:
        counts |= {"timed": ds["fixation_duration"].count(), "ms": ds["fixation_duration"].sum()}
    n = {name: value.item() for name, value in xr.Dataset(counts).compute().items()}
    text = f"{n['all']:,}, of which {n['all'] - n['on']:,} off the image"
    return {"fixations": text + (f"; mean duration {n['ms'] / n['timed']:.0f} ms" if n.get("timed") else "")}
