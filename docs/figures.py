"""Draws the manual's pictures from simulated data: python docs/figures.py"""

from pathlib import Path

import msgaze as mg
from msgaze.models.resolve import Resolver
from msgaze.plots.failures import save_worst
from msgaze.studies.evaluate import Benchmark

if __name__ == "__main__":
    ds = mg.simulate.study(24, tasks=["free"])
    scores, missed = Benchmark(Resolver(ds), ["signature", "rare"]).run("ig")
    save_worst(ds, mg.worst_scenes(scores), missed, Path(__file__).with_name("missed-gain.jpg"), True)
