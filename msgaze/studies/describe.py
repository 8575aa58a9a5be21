"""What a study holds, in the numbers that a methods section needs."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import repeats, schema
from msgaze.core import settings as study
from msgaze.core.errors import some
from msgaze.core.grouping import Grouping, traits
from msgaze.gaze.quality import quality
from msgaze.maps.blur import Blur
from msgaze.maps.weights import on_image


def describe(ds: xr.Dataset, *, gaze: bool = True) -> dict[str, str]:
    """Lines of text about a dataset, by topic. This reads its gaze, if `gaze`, but never its images.

    Parameters
    ----------
    ds
        The study.
    gaze
        Add the lines about samples and fixations.

    Returns
    -------
    dict
        A line of text for each topic that applies, such as "scenes", "observers" and "rate".

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.describe(mg.simulate.study(scenes=2), gaze=False)["scenes"]
    '2 of 257x307 px (height x width)'
    """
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
        lines["tasks"] = _tasks(ds)
    lines |= _traits(ds)
    if "recorded" in ds:
        lines["trials"] = f"{int(ds['recorded'].sum()):,} recorded, of {ds['recorded'].size:,}"
    if "px_per_degree" in ds.coords:
        lines["px per degree"] = _range(ds["px_per_degree"].values, ".1f")
    if gaze and "gaze_x" in ds:
        lines |= _samples(ds)
    if "excluded" in ds:
        lines["excluded"] = (
            f"{int(ds['excluded'].sum()):,} trials, by {settings_text(ds.attrs.get('exclusion', {}))}"
        )
    if "drift_x" in ds:
        moved = np.hypot(ds["drift_x"].values, ds["drift_y"].values)
        moved = moved[~np.isnan(moved)]
        size = f", by a median of {np.median(moved):.1f} px" if len(moved) else ""
        lines["drift"] = (
            f"corrected in {len(moved):,} trials{size}; {settings_text(ds.attrs.get('drift_correction', {}))}"
        )
    if "detection" in ds.attrs:
        lines["detection"] = (
            f"{ds.attrs['detection']} {settings_text(ds.attrs.get('detection_options', {}))}".strip()
        )
    if gaze and "fixation_x" in ds:
        lines |= _fixations(ds)
    if "heatmap" in ds:
        settings = Blur.of(ds).attrs | {"weight": study.of(ds)["weight"]} if "fixation_x" in ds else {}
        lines["heat maps"] = settings_text(settings) or "stored"
    return lines


def _tasks(ds: xr.Dataset) -> str:
    if not repeats.exist(ds):
        return some(np.atleast_1d(ds["task"].values), 8)
    conditions = Grouping.of_conditions(ds)
    most = max(map(len, conditions.members()))
    return f"{some(conditions.labels, 8)}; each up to {most:,} times, as {ds.sizes['task']:,} tasks in all"


def _traits(ds: xr.Dataset) -> dict[str, str]:
    """A line for each coordinate of the user's: its range, or how many people or scenes have each value."""
    lines = {}
    for name, coord in traits(ds).items():
        if name in schema.VARIABLES or name.startswith(schema.LEARNT) or coord.dims == ("task",):
            continue
        values = pd.Series(np.ravel(coord.values))
        if coord.ndim > 1 and "person" in ds.coords:
            values = values[~pd.Series(ds["person"].transpose(*coord.dims).values.ravel()).duplicated()]
        counts = values[values != ""].value_counts(sort=False)
        if coord.dtype.kind in "iuf" and len(counts) > 2:
            text = _range(counts.index.to_numpy(), "g")
        else:
            text = some([f"{value} ({n:,})" for value, n in counts.items()], 6)
        lines[f"{'observers' if 'observer' in coord.dims else 'scenes'}' {name}"] = text
    return lines


def settings_text(settings: Mapping[Any, Any]) -> str:
    return ", ".join(
        f"{name} {value:.4g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in settings.items()
        if name not in ("msgaze_format", *schema.MARKS)
    )


def _samples(ds: xr.Dataset) -> dict[str, str]:
    measured = quality(ds).compute()
    total, valid = measured["samples"], measured["samples"] * measured["valid_share"]
    share = float(valid.sum() / total.sum())
    off = float((valid * measured["off_image_share"]).sum() / max(float(valid.sum()), 1))
    lines = {"samples": f"{int(total.sum()):,}; {share:.1%} valid, of which {off:.1%} off the image"}
    unit = "deg" if "precision_deg" in measured else "px"
    for topic, name, spec, suffix in (
        ("rate", "rate_hz", ".0f", "Hz"),
        ("trial length", "duration_ms", ",.0f", "ms"),
        ("valid share", "valid_share", ".1%", "of samples"),
        ("precision", f"precision_{unit}", ".2f", f"{unit} RMS"),
    ):
        if len(values := measured[name].values[measured[name].notnull()]):
            lines[topic] = f"median {np.median(values):{spec}} {suffix}; trials {_range(values, spec)}"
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
