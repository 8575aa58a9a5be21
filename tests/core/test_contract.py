"""What every operator promises. Add each new one to OPERATORS."""

from functools import cache

import dask
import made
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import msgaze as mg
from msgaze.gaze.methods import METHODS
from msgaze.models.model import CLASSIC as MODELS


def _halved(ds):
    return ds.assign_coords(half=("observer", [int(name) % 2 for name in ds.observer.values]))


OPERATORS = {
    "heatmap": lambda ds: mg.heatmap(ds, weights=mg.weights.duration(ds)),
    "pooled heatmap": lambda ds: mg.heatmap(ds, pool="observer", sigma_px=[0, 2]),
    "pooled by a coordinate": lambda ds: mg.heatmap(_halved(ds), pool=["half", "condition"]),
    "compare_groups": lambda ds: mg.compare_groups(_halved(ds), "half")[["difference", "p", "n"]],
    "center_bias": mg.center_bias,
    "gold_standard": mg.gold_standard,
    "calibrate": lambda ds: mg.calibrate(ds.cube.isel(band=[0, 2]), ds, folds=2),
    "score": lambda ds: mg.score(ds.cube, ds, baseline=mg.center_bias(ds)),
    "score mit": lambda ds: mg.score(ds.cube, ds, metrics="all", convention="mit", pool=None, emd_cell_px=8),
    "pairs": mg.agreement,
    "leave-one-out": lambda ds: mg.agreement(ds, design="leave-one-out", weights="duration"),
    "between tasks": lambda ds: mg.agreement(ds, between="task", pool="observer"),
    "compare": lambda ds: mg.compare(ds.cube, ds.cube.isel(band=0, drop=True)),
    "rgb": lambda ds: mg.rgb(ds, bands=["2", "0", "1"]),
    "normalize": mg.normalize,
    "gaussian_filter": lambda ds: mg.gaussian_filter(ds, [1, 2.5]),
    "resize": lambda ds: mg.resize(ds, (20, 31)).drop_vars("heatmap"),
    "tile": lambda ds: mg.tile(ds, 2, 3).drop_vars("heatmap"),
    "complexity": mg.complexity,
    "complexity per band": lambda ds: mg.complexity(ds, preset="jena", per_band=True),
    "quality": mg.quality,
    "exclude": lambda ds: mg.exclude(ds, min_valid_share=0.9).drop_vars("heatmap"),
    **{
        method: lambda ds, method=method: mg.detect_fixations(ds, method).drop_vars("heatmap")
        for method in METHODS
    },
    **{model: lambda ds, model=model: mg.predict(ds.cube.isel(scene=[1, 2]), model) for model in MODELS},
    "per band": lambda ds: mg.predict(ds, "signature", per_band=True),
    "conditions": lambda ds: mg.agreement_conditions(ds, metrics=["sauc", "nss"]),
    "order_decay": lambda ds: mg.weights.order_decay(ds, [10, 40]),
    "time_decay": lambda ds: mg.weights.time_decay(ds.drop_vars("fixation_onset"), estimate_onsets=True),
    "drop_first": mg.weights.drop_first,
    "consensus": mg.weights.consensus,
    "volume": lambda ds: mg.volume(ds, [0, 500, 2000]),
    "consistency": lambda ds: mg.consistency(ds, edges=[0, 2, 7]),
    "contrast": lambda ds: mg.contrast(ds.cube, ds, "order_decay"),
    "aoi": lambda ds: mg.aoi(ds, {"box": (5, 5, 30, 20), "bright": ds.cube.isel(band=0, drop=True) - 0.5}),
    "aoi in some scenes": lambda ds: mg.aoi(
        ds,
        {"box": {"s1": (5, 5, 30, 20)}, "bright": ds.cube.isel(band=0, scene=[3, 1], drop=True) - 0.5},
        measures=["visits", "transitions"],
    ),
    "saccades": mg.saccades,
    "multimatch": mg.scanpath_similarity,
    "scanmatch": lambda ds: mg.scanpath_similarity(ds, "scanmatch", between="task"),
    "pupil": lambda ds: mg.pupil(ds.assign(gaze_pupil_mm=ds.gaze_x.clip(1)), [0, 500, 2000]),
    "accuracy": lambda ds: mg.accuracy(ds, pd.DataFrame({"x": 9, "y": [5, 8], "onset": [0, 900]})),
    "correct_drift": lambda ds: mg.correct_drift(ds, max_offset_px=9).drop_vars("heatmap"),
    "sweep": lambda ds: mg.sweep(
        ds, models=["signature", "center-bias"], bands=["all", "1"], sigma_px=[2, 3]
    ),
    "duration": mg.weights.duration,
    "per_observer": mg.weights.per_observer,
}
operators = pytest.mark.parametrize("operator", OPERATORS.values(), ids=list(OPERATORS))


@pytest.fixture(scope="module")
def study():
    return made.complete(made.study())


@pytest.fixture(scope="module")
def stored(study, tmp_path_factory):
    path = tmp_path_factory.mktemp("contract") / "study.zarr"
    mg.write_dataset(study, path)
    return mg.open_dataset(path)


@pytest.fixture(scope="module")
def in_memory(study):
    @cache
    def result(operator):
        before, eager = study.copy(deep=True), operator(study)
        xr.testing.assert_identical(study, before)
        return eager

    return result


def same(a, b):
    xr.testing.assert_allclose(
        *(side.transpose(*sorted(side.dims)) for side in (a, b)), rtol=1e-9, atol=1e-12
    )


@operators
def test_lazy_and_equal_to_in_memory(operator, study, in_memory, stored, no_compute):
    eager = in_memory(operator)
    with no_compute():
        lazy = operator(stored)
    assert dask.is_dask_collection(lazy) and not dask.is_dask_collection(eager)
    same(lazy.compute(), eager)


@operators
@pytest.mark.parametrize(
    "chunks",
    [
        {"scene": 1, "observer": 3, "band": 2},
        {"scene": 3, "task": 1, "y": 20, "x": 25, "fixation": 4, "sample": 50},
    ],
)
def test_any_chunking_and_order_of_dims(operator, study, in_memory, chunks):
    shuffled = study.chunk(chunks).transpose(*reversed(list(study.dims)))
    same(operator(shuffled).compute(), in_memory(operator))


@operators
def test_padding_changes_nothing(operator):
    ds = made.complete(made.study(sizes=[(37, 53)] * 4))
    padded = ds.reindex(y=np.arange(50), x=np.arange(64))
    padded = padded.drop_dims("fixation").assign(
        padded[[n for n in ds if "fixation" in ds[n].dims]].pad(fixation=(0, 3))
    )
    expected, result = operator(ds), operator(padded)
    same(
        result.isel(
            {dim: slice(expected.sizes[dim]) for dim in ("y", "x", "fixation") if dim in expected.dims}
        ),
        expected,
    )


@operators
def test_the_same_on_two_worker_processes(operator, stored, cluster):
    lazy = operator(stored.chunk(scene=2))
    xr.testing.assert_identical(lazy.compute(scheduler=cluster), lazy.compute(scheduler="synchronous"))
