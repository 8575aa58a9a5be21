"""Complexity, prediction and band reading, beside NumPy, SciPy and xarray's defaults."""

import warnings

import numpy as np
import xarray as xr
from scipy import ndimage

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Row, agree, sample, timed, workload
from tests import slow

SIZE, SCENES = (1029, 1228), 24


def cubes(options):
    return inputs.simulated(options, SCENES, SIZE, cube=True)


def beside(options, name, array, ours, theirs, check, **targets):
    """msgaze over a whole store, and a peer on some of its scenes in memory."""
    seconds, result = timed(lambda: ours(array))
    scenes, total = sample(SCENES, 4, options), 0
    for i in scenes:
        took, expected = timed(lambda image=array[i].values: theirs(image))
        total += took
        check(result[i], expected)
    return Row(name, seconds / SCENES, total / len(scenes), **targets)


def numpy_complexity(image):
    """The histogram measures in vectorised float32 NumPy."""
    gy, gx = np.gradient(np.rint(image * 255), axis=(1, 2))
    power, best = gx * gx + gy * gy, (gx[0], gy[0])
    for band in range(1, len(image)):
        stronger = power[band] > power[:band].max(axis=0)
        best = np.where(stronger, gx[band], best[0]), np.where(stronger, gy[band], best[1])
    size, bins = (
        np.sqrt(power.max(axis=0)),
        (np.arctan2(best[1], best[0]) * (8 / np.pi) + 8.5).astype(np.int32) & 15,
    )
    rows, cols = (np.searchsorted((np.arange(1, 8) * n + 4) // 8, np.arange(n), "right") for n in size.shape)
    sums = np.bincount((rows[:, None] * 128 + cols * 16 + bins).ravel(), size.ravel(), 1024).reshape(64, 16)
    shares = sums / sums.sum(axis=1, keepdims=True)
    return np.median(np.minimum(shares, sums.sum(axis=0) / sums.sum()).sum(axis=1)), size.mean(), shares.var()


@workload
def complexity(options):
    def make():
        return (mg.rgb(mg.open_dataset(cubes(options))) * 255).round().astype("u1").to_dataset(name="cube")

    def ours(cube):
        return mg.complexity(cube).compute()[["self_similarity", "complexity", "anisotropy"]].to_dataarray().T

    cube = mg.open_dataset(inputs.built(options, "simulated-rgb", make)).cube
    yield beside(
        options,
        "complexity, simulated",
        cube,
        ours,
        numpy_complexity,
        lambda a, b: agree("complexity", a, b, 1e-4),
        must=6,
        goal=15,
    )


def scipy_rare(band):
    factor = 200 / band.shape[2]
    smooth = ndimage.uniform_filter(band[0], round(1 / factor))
    small = ndimage.zoom(smooth, factor, order=1, mode="nearest", grid_mode=True)
    large = ndimage.zoom(
        slow.rare(small[None]),
        np.divide(band.shape[1:], small.shape),
        order=1,
        mode="nearest",
        grid_mode=True,
    )
    return slow.stretch(large)


@workload
def rare(options):
    def ours(band):  # Every eighth pixel is kept for the check.
        return mg.predict(band, "rare")[:, ::8, ::8].values

    def check(a, b):  # The two shrink the image with different filters, so the maps are alike, not equal.
        agree("rare", np.corrcoef(a.ravel(), b[::8, ::8].ravel())[0, 1], 1, 0.02)

    band = mg.open_dataset(cubes(options)).cube.isel(band=[7])
    yield beside(options, "rare, one simulated band", band, ours, scipy_rare, check, must=2, goal=5)


@workload
def band_read(options):
    store, plain = cubes(options), options.work / "plain.zarr"
    if not plain.exists():
        with warnings.catch_warnings(action="ignore"):
            mg.open_dataset(store)[["cube"]].compute().to_zarr(plain)
    seconds, ours = timed(lambda: mg.open_dataset(store).cube.isel(band=3).values, 5)
    peer, theirs = timed(lambda: xr.open_zarr(plain).cube.isel(band=3).values, 5)
    agree("band read", ours, theirs, 0)
    small, large = (
        sum(f.stat().st_size for f in (path / "cube").rglob("*")) / 1e6 for path in (store, plain)
    )
    note = f"{small:.0f} MB against {large:.0f} MB"
    yield Row(
        "band read, simulated",
        seconds / SCENES,
        peer / SCENES,
        must=2,
        goal=4,
        note=note,
        holds=small < large,
    )


@workload
def per_band(options):
    ds = mg.open_dataset(cubes(options))
    steps = {
        "reading": lambda band: band.max(skipna=False),
        "filtering (sigma 5)": lambda band: mg.gaussian_filter(band, 5).max(skipna=False),
        "complexity": mg.complexity,
        "prediction (`rare`)": lambda band: mg.predict(band).max(skipna=False),
        "scoring": lambda band: mg.score(band, ds),
    }
    for name, step in steps.items():
        times = {
            band: timed(lambda b=band, step=step: step(ds.cube.sel(band=b)).compute(), 2)[0] / SCENES
            for band in ds.band.values
        }
        rates = ", ".join(
            f"{band}: {SIZE[0] * SIZE[1] / 1e6 / seconds:.0f}" for band, seconds in times.items()
        )
        yield Row(
            f"per band, {name}",
            np.mean(list(times.values())),
            unit="simulated band",
            note=f"megapixels/s at {rates}",
        )
