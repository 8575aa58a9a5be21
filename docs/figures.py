"""Draws the manual's pictures from simulated data: python docs/figures.py"""

from pathlib import Path

import numpy as np

import msgaze as mg
from msgaze.models.resolve import Resolver
from msgaze.plots.failures import save_worst
from msgaze.studies.evaluate import Benchmark

if __name__ == "__main__":
    ds = mg.simulate.study(24, tasks=["free"])
    scores, missed = Benchmark(Resolver(ds), ["signature", "rare"]).run("ig")
    save_worst(ds, mg.worst_scenes(scores), missed, Path(__file__).with_name("missed-gain.jpg"), True)

    ds = (
        mg.simulate.study(1, observers=24, tasks=["free"])
        .isel(scene=0, task=0)
        .drop_vars("heatmap")
        .compute()
    )
    ds = ds.assign_coords(group=("observer", ["drivers", "walkers"] * 12))
    moved, rng = (ds.group == "drivers") & (ds.fixation % 5 == 2), np.random.default_rng(0)
    for name, centre in (("fixation_x", 150), ("fixation_y", 215)):
        ds[name] = ds[name].where(~moved, rng.normal(centre, 14, moved.shape))
    figure = mg.plot.difference(ds, mg.compare_groups(ds, "group")).figure
    figure.savefig(Path(__file__).with_name("groups.jpg"), dpi=100)
