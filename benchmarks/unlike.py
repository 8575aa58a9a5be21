"""Inputs unlike those that msgaze was tuned on, beside the obvious way. All are simulated."""

from functools import partial

import numpy as np
import xarray as xr
from PIL import Image
from scipy import ndimage

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Row, agree, sample, timed, workload
from benchmarks.images import numpy_complexity
from benchmarks.obvious import METRICS, Gaze
from tests import slow

SIZE = (480, 640)


def beside(options, name, ours, theirs, tolerance=1e-4, load=lambda i: i):
    """`ours` gives a lazy result over all scenes. `theirs` gives one scene's, from what `load` has put in memory."""

    def run():  # Maps are read once and dropped; all of them together would not fit in memory.
        result = ours()
        return result, (result.max(["y", "x"], skipna=False) if "y" in result.dims else result).compute()

    seconds, (lazy, computed) = timed(run, 2)
    result = lazy if "y" in lazy.dims else computed
    result = result.to_dataarray().transpose(..., "variable") if isinstance(result, xr.Dataset) else result
    scenes, total = sample(result.sizes["scene"], 3, options), 0
    for i in scenes:
        took, expected = timed(partial(theirs, load(i)), 2)
        total, one = total + took, result.isel(scene=i)
        one = one.values[..., : int(one.height), : int(one.width)] if "y" in one.dims else one.values
        scale = np.abs(expected).max() if "y" in result.dims else 1
        agree(name, one.squeeze() / scale, np.squeeze(expected) / scale, tolerance)
    return Row(name, seconds / result.sizes["scene"], total / len(scenes), must=1)


def gaze_rows(options, name, store, jobs):
    ds = mg.open_dataset(store)
    gaze, path = Gaze(ds), inputs.maps(options, store, "smooth")
    maps = mg.read_maps(path, like=ds)

    def load(i):
        return i, maps[i, : gaze.heights[i], : gaze.widths[i]].values

    def scored(source=path, **more):
        return lambda: mg.score(mg.read_maps(source, like=ds), ds, **{"metrics": METRICS} | more)

    def from_png(given):
        image = Image.open(folder / f"{ds.scene.values[given[0]]}.png")
        return gaze.score(given[0], np.asarray(image)[None])

    folder = path.with_suffix(".png")
    if "PNG folder" in jobs and not folder.exists():
        mg.export_maps(maps, folder)
    sides = {
        "score": (scored(), lambda given: gaze.score(given[0], given[1][None])),
        "`mit`": (scored(convention="mit"), lambda given: gaze.score(given[0], given[1][None], mit=True)),
        "PNG folder": (scored(folder), from_png),
        "EMD": (scored(metrics="emd"), lambda given: gaze.emd(*given)),
        "heat maps": (lambda: mg.heatmap(ds, pool="observer"), lambda given: gaze.heat(given[0])),
        "centre bias": (
            lambda: mg.center_bias(ds, sigma_px=ds.attrs["sigma_px"], uniform_share=0.01),
            lambda given: gaze.center_bias(given[0]),
        ),
        "leave-one-out": (
            lambda: mg.agreement(ds, design="leave-one-out", metrics=["auc", "nss"]),
            lambda given: gaze.leave_one_out(given[0]),
        ),
    }
    for job in jobs:
        yield beside(options, f"{name}: {job}", *sides[job], tolerance=2e-4, load=load)


@workload
def unlike_gaze(options):
    def mixed():
        sizes = np.random.default_rng(0).integers((300, 400), (700, 900), (300, 2))
        ds = mg.simulate.study(len(sizes), sizes, tasks=["free"]).isel(band=[3])
        return ds.drop_dims("sample").assign_attrs(sigma_px=20)

    usual = ["score", "heat maps", "centre bias", "leave-one-out"]
    yield from gaze_rows(
        options, "300 different sizes", inputs.built(options, "simulated-mixed", mixed), usual
    )
    for name, study, jobs in (
        ("sigma 2", {"sigma": 2}, usual),
        ("sigma 100", {"sigma": 100}, usual),
        ("5,000 points", {"observers": 25, "fixations": 200}, usual),
        ("sigma 20", {}, ["`mit`", "PNG folder", "EMD"]),
    ):
        yield from gaze_rows(options, name, inputs.simulated(options, 60, SIZE, cube=True, **study), jobs)


def many_bands(options, bands, scenes, size):
    def make():
        ds = mg.simulate.study(scenes, size, tasks=["free"]).drop_dims("sample").assign_attrs(sigma_px=10)
        nm = np.linspace(425, 833, bands)
        shares = [np.interp(nm, ds.wavelength_nm, row) for row in np.eye(ds.sizes["band"])]
        mixing = xr.DataArray(shares, dims=("source", "band"))
        cube = xr.dot(ds.cube.drop_vars("band").reset_coords(drop=True).rename(band="source"), mixing)
        cube = (cube * 255).round().astype("u1").transpose("scene", "band", "y", "x")
        return (
            ds.drop_dims("band")
            .assign(cube=cube)
            .assign_coords(band=range(bands), wavelength_nm=("band", nm))
        )

    return mg.open_dataset(inputs.built(options, f"simulated-{bands}-bands", make))


@workload
def unlike_images(options):
    for bands, scenes, size in ((31, 24, SIZE), (200, 24, (168, 200))):
        yield from image_rows(options, f"{bands} bands", many_bands(options, bands, scenes, size))
    band = many_bands(options, 31, 24, SIZE).cube.isel(band=9)
    for sigma in (2, 100):
        yield beside(
            options,
            f"sigma {sigma}: filtering a band",
            lambda sigma=sigma: mg.gaussian_filter(band, sigma),
            lambda plane, sigma=sigma: ndimage.gaussian_filter(plane, sigma),
            load=lambda i: band[i].values,
        )


def image_rows(options, name, ds):
    gaze, measures = Gaze(ds), ["self_similarity", "complexity", "anisotropy"]

    def rare(cube):
        factor = np.array([1, *[200 / cube.shape[2]] * 2])
        small = (
            ndimage.zoom(
                ndimage.uniform_filter(cube, np.rint(1 / factor).astype(int)),
                factor,
                order=1,
                mode="nearest",
                grid_mode=True,
            )
            if factor[1] < 1
            else cube
        )
        return slow.stretch(
            ndimage.zoom(
                slow.rare(small),
                np.divide(cube.shape[1:], small.shape[1:]),
                order=1,
                mode="nearest",
                grid_mode=True,
            )
        )

    for job, ours, theirs, tolerance in (
        (
            "score each band",
            lambda: mg.score(ds.cube, ds, metrics=METRICS),
            lambda given: gaze.score(*given),
            1e-4,
        ),
        (
            "complexity",
            lambda: mg.complexity(ds, measures=measures),
            lambda given: numpy_complexity(given[1]),
            1e-3,
        ),
        ("`rare`", lambda: mg.predict(ds, "rare"), lambda given: rare(given[1]), 0.3),
        (
            "filtering",
            lambda: mg.gaussian_filter(ds, 5),
            lambda given: ndimage.gaussian_filter(given[1], 5, axes=(1, 2)),
            1e-4,
        ),
    ):
        yield beside(options, f"{name}: {job}", ours, theirs, tolerance, lambda i: (i, ds.cube[i].values))
