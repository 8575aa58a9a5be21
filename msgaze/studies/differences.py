"""What is compared in a study when nothing else is named, and its clusters as a table."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.maps import points as pt
from msgaze.maps.weights import fixation_points, without_duration

ALPHA = 0.05
MEASURES = {
    "fixations": "fixations in a trial",
    "fixation_ms": "fixation duration (ms)",
    "spread_px": "spread (px)",
}
CLUSTER_COLUMNS = [
    "cluster",
    "p",
    "pixels",
    "mass",
    "x",
    "y",
    "peak_t",
    "peak_effect",
    "share_a",
    "share_b",
    "difference",
]


def trial_measures(ds: xr.Dataset) -> xr.Dataset:
    """Each trial's fixations that weigh anything: their number, mean duration, and RMS distance from their centre."""
    points = fixation_points(ds, without_duration(ds))
    timed = "fixation_duration" in ds
    durations = blocks.Input(schema.FIXATION_DURATION.of(ds), ("fixation",)) if timed else None
    inputs = {"points": pt.as_input(points), "durations": durations}
    table = blocks.per_scene(_measure, inputs, ds, {"measure": len(MEASURES)}, np.float64)
    found = xr.Dataset(
        {name: table.isel(measure=i) for i, name in enumerate(MEASURES)},
        attrs=schema.marks(ds) | points.attrs,
    )
    return found if timed else found.drop_vars("fixation_ms")


def _measure(
    _: blocks.Scene, out: np.ndarray, points: np.ndarray, durations: np.ndarray | None = None
) -> None:
    def mean(values: np.ndarray) -> np.ndarray:
        known = np.where(np.isnan(values), 0, weight)
        total = known.sum(axis=-1, keepdims=True)
        return (known * np.nan_to_num(values)).sum(axis=-1, keepdims=True) / np.where(
            total > 0, total, np.nan
        )

    x, y, weight = np.moveaxis(points, -1, 0)
    weight = np.sign(weight)
    # Points may arrive without their padding.
    lengths = x * np.nan if durations is None else durations[..., : x.shape[-1]]
    spread = np.sqrt(mean((x - mean(x)) ** 2 + (y - mean(y)) ** 2))
    out[...] = np.concatenate([weight.sum(axis=-1, keepdims=True), mean(lengths), spread], axis=-1)


def each_test(result: xr.Dataset) -> Iterator[xr.Dataset]:
    """The single maps of a computed `compare_groups`, but for those with too few people."""
    dims = result["n"].dims
    tests = (result.isel(dict(zip(dims, index, strict=True))) for index in np.ndindex(result["n"].shape))
    return (test for test in tests if test["p"][0, 0].notnull())


def clusters_of(test: xr.Dataset) -> pd.DataFrame:
    """A row for each cluster of one map: its p and size, where t peaks, and the share of the gaze that it holds."""
    inside = np.flatnonzero(test["cluster"].values > 0)
    pixels = pd.DataFrame({name: test[name].values.ravel()[inside] for name in test if test[name].ndim})
    pixels["y"], pixels["x"] = np.divmod(inside, test.sizes["x"])
    grouped = pixels.groupby(pixels["cluster"].astype(int))
    peaks = pixels.loc[pixels["t"].abs().groupby(pixels["cluster"]).idxmax()].set_axis(grouped.size().index)
    sums = (
        grouped[["t", "mean_a", "mean_b", "difference"]]
        .sum()
        .set_axis(["mass", *CLUSTER_COLUMNS[-3:]], axis=1)
    )
    table = sums.join(peaks[["p", "x", "y"]]).assign(
        pixels=grouped.size(), peak_t=peaks["t"], peak_effect=peaks["effect"]
    )
    labels = {dim: test[dim].item() for dim in ("scene", "task", "pair") if dim in test.coords}
    table = table.reset_index().assign(**labels, n=int(test["n"]))
    return table[[*labels, *CLUSTER_COLUMNS, "n"]]
