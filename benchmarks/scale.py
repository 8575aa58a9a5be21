"""Sweeps on worker processes that are limited to 1.5 GB each."""

import logging
import shutil
import time

import dask
import numpy as np
from distributed import Client, LocalCluster

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Row, agree, isolated, peak_gb, workload
from msgaze.store.open import open_store

LARGE = 1147, (514, 614)
BY_BAND = {"models": ["signature"], "bands": ["each"], "metrics": ["auc", "sauc", "nss", "cc"]}


def repeated(gaze, cubes):
    """A store's gaze, with another's cubes repeated as often as it takes."""
    ds = mg.open_dataset(gaze)
    if cubes is None:
        return ds
    labels = np.resize(open_store(cubes)["scene"].values, ds.sizes["scene"])
    cube = open_store(cubes).cube.sel(scene=labels)
    return ds.assign(cube=cube.variable).assign_coords(band=cube.band.variable)


def _counts(dask_scheduler):
    return sum(
        prefix.state_counts["memory"] for prefix in dask_scheduler.task_prefixes.values()
    ), time.process_time()


def _sweep(gaze, cubes, out, workers, grid):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, memory_limit="1.5GB", **options) as local,
        Client(local) as client,
    ):
        warm = dask.delayed(
            lambda: mg.sweep(mg.simulate.study(2, (40, 50)), **grid).compute(scheduler="synchronous")
        )()
        client.run(lambda: warm.compute(scheduler="synchronous") and None)
        mg.sweep(mg.simulate.study(2, (40, 50)), **grid)  # Only a graph: the client has its imports done too.
        shutil.rmtree(out, ignore_errors=True)
        before, start = client.run_on_scheduler(_counts), time.perf_counter()
        result = mg.sweep(repeated(gaze, cubes), out, **grid)
        seconds, after = time.perf_counter() - start, client.run_on_scheduler(_counts)
        peak = max(client.run(peak_gb).values())
        return seconds, peak, *np.subtract(after, before), result.nss.values


def sweep_row(options, name, gaze, cubes=None, workers=2, grid=BY_BAND):
    (seconds, peak, tasks, cpu, nss), client = isolated(
        _sweep, gaze, cubes, options.work / "swept.zarr", workers, grid
    )
    n = len(nss)
    note = f"worker {peak:.2f} GB, scheduler with client {client:.2f} GB; "
    note += f"{tasks / n:.2f} tasks and {cpu / n * 1e3:.2f} ms of theirs a scene"
    return (
        Row(name, seconds, unit="run", note=note, holds=peak < 1.5 and bool(np.isfinite(nss).all())),
        (peak, client),
        nss,
    )


@workload
def workers(options):
    store, grid = (
        inputs.simulated(options, *LARGE, fixations=13, cube=True),
        BY_BAND | {"bands": ["425", "530", "680", "833"]},
    )
    runs = [sweep_row(options, "", store, workers=n, grid=grid) for n in (1, 2, 1, 2)]
    agree("workers", runs[0][2], runs[1][2], 0)
    one, two = (min(row.ours for row, *_ in runs[first::2]) for first in (0, 1))
    yield Row("workers, 2 against 1, simulated", two, one, "run", must=1.7, goal=1.9)


@workload
def tenfold(options):
    cubes = inputs.simulated(options, *LARGE, fixations=13, cube=True)
    base, peaks, nss = sweep_row(options, "sweep, 1,147 simulated scenes of 8x514x614", cubes)
    yield base
    gaze = inputs.simulated(options, 10 * LARGE[0], LARGE[1], fixations=13)
    row, more, tenfold_nss = sweep_row(options, "sweep, ten times as many", gaze, cubes)
    agree("tenfold", tenfold_nss[: len(nss)], nss, 0)
    growth = (2 * more[0] + more[1]) / (2 * peaks[0] + peaks[1])
    row.note += f"; {row.ours / base.ours:.1f} times the time; "
    row.note += f"memory {more[0] / peaks[0]:.2f} times a worker, {growth:.2f} in all"
    row.holds &= row.ours <= 11 * base.ours and max(growth, more[0] / peaks[0]) <= 1.25
    yield row


@workload
def other_shapes(options):
    crowd = inputs.simulated(options, 10_000, (480, 640), observers=60, fixations=128, sigma=19)
    grid = {"models": ["center-bias"], "metrics": BY_BAND["metrics"]}
    yield sweep_row(options, "sweep, simulated in SALICON's shape", crowd, grid=grid)[0]
    frames = inputs.simulated(options, 6, (2058, 2456), cube=True)
    yield sweep_row(
        options,
        "sweep, 6 simulated frames of 8x2058x2456",
        frames,
        grid=BY_BAND | {"models": ["rare"], "bands": ["rgb", "each"]},
    )[0]
