"""Scanpath similarity, against multimatch-gaze."""

from itertools import combinations

import numpy as np

from benchmarks import inputs
from benchmarks.harness import Row, agree, sample, timed, workload
from msgaze.gaze.scanpaths import scanpath_similarity
from msgaze.store.open import open_dataset


@workload
def multimatch(options):
    """All pairs of observers, from the store. msgaze's time is divided by the pairs, each counted once."""
    from multimatch_gaze import docomparison

    store, name = inputs.osie(options)
    ours, scores = timed(lambda: scanpath_similarity(open_dataset(store)).compute(), 5)
    scores = scores.isel(task=0).to_dataarray().transpose(..., "variable").values
    ds = open_dataset(store)[["fixation_x", "fixation_y", "fixation_duration"]].isel(task=0).compute()
    pairs = list(combinations(range(ds.sizes["observer"]), 2))
    scenes, peer, worst = sample(ds.sizes["scene"], 20, options), 0, 0
    for i in scenes:
        one = ds.isel(scene=i)
        height, width = int(one.height), int(one.width)
        paths = [
            np.rec.fromarrays([x[on], y[on], ms[on]], names="start_x,start_y,duration").view(np.ndarray)
            for x, y, ms in zip(*(array.values for array in one.values()), strict=True)
            for on in [(x >= 0) & (x < width) & (y >= 0) & (y < height)]
        ]
        size = [width, height]
        seconds, theirs = timed(lambda p=paths, s=size: [docomparison(p[a], p[b], s) for a, b in pairs], 1)
        own = np.array([scores[i, a, b] for a, b in pairs])
        agree(f"MultiMatch, scene {i}", *(np.nan_to_num(side, nan=-1) for side in (own, theirs)), 1e-12)
        peer, worst = peer + seconds, max(worst, np.nanmax(np.abs(own - theirs)))
    checked, total = len(scenes) * len(pairs), ds.sizes["scene"] * len(pairs)
    note = f"multimatch-gaze; {checked:,} pairs differ by {worst:.0e} at most"
    yield Row(f"MultiMatch, all pairs of {name}", ours / total, peer / checked, "pair", 30, 100, note)
    ours, _ = timed(lambda: scanpath_similarity(open_dataset(store), "scanmatch").compute())
    yield Row(f"ScanMatch, all pairs of {name}", ours / total, unit="pair")
