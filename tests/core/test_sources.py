"""Arrays that tasks fetch for themselves give what NumPy gives, and a selection costs what it selects."""

import operator
import pickle

import dask
import dask.array as da
import made
import numpy as np
import pytest
import xarray as xr

import msgaze as mg
from msgaze.core import blocks, graphs
from msgaze.core.sources import Reading
from msgaze.store.chunks import StoredArray


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    ds = made.complete(made.study(sizes=[(37, 53), (700, 900), (21, 60), (30, 30), (37, 20)]))
    ds["cube"] = (ds.cube * 255).round().fillna(0).astype("u1")
    mg.write_dataset(ds, path := tmp_path_factory.mktemp("sources") / "s.zarr", scenes_per_chunk=2)
    return mg.open_dataset(path)


def changed(rng, lazy, values):
    """One random selection, transposition, join or sum, of a Dask array and of its values alike."""
    axis = rng.integers(values.ndim)
    n, before = values.shape[axis], (slice(None),) * axis
    keys = [
        rng.integers(-n, n, 3),
        rng.random(n) <= rng.random() + (n < 9),
        slice(rng.integers(n), None),
        None,
    ]
    keys += [slice(None, None, -2), slice(1 + rng.integers(min(n, 40))), int(rng.integers(-n, n))][
        : 2 + (values.ndim > 1)
    ]
    if (kind := rng.integers(len(keys) + 4)) < len(keys):
        return lazy[(*before, keys[kind])], values[(*before, keys[kind])]
    if kind == len(keys):
        order = tuple(rng.permutation(values.ndim).tolist())
        return lazy.transpose(order), values.transpose(order)
    if kind == len(keys) + 1:
        return tuple(np.concatenate([a, a[(*before, slice(2))] * 2], axis=axis) for a in (lazy, values))
    if kind == len(keys) + 2:
        widths = rng.integers(2, size=(values.ndim, 2)).tolist()
        return tuple(np.pad(a, widths, mode="constant", constant_values=np.nan) for a in (lazy, values))
    function, other = rng.choice([operator.sub, operator.mul, np.minimum]), rng.random(values.shape[-1])
    return function(other, lazy), function(other, values)


@pytest.mark.parametrize("name", ["cube", "fixation_x", "heatmap", "weights", "rgb"])
def test_what_a_task_fetches_is_what_numpy_gives(stored, name):
    ds = stored.isel(scene=[0, 2, 3, 4], y=slice(40), x=slice(64))
    derived = {
        "weights": lambda: mg.weights.window(ds, [0, 300, 900]),
        "rgb": lambda: mg.rgb(ds, bands=["2", "0", "1"]),
    }
    whole = (derived[name]() if name in derived else ds[name]).data
    every = whole.compute()
    for seed in range(25):
        rng, lazy, values = np.random.default_rng(seed), whole, every
        for _ in range(4):
            lazy, values = changed(rng, lazy, values) if values.size else (lazy, values)
        if values.size:
            source = pickle.loads(pickle.dumps(graphs.origin_of(lazy).source))
            np.testing.assert_array_equal(source.take(source.whole(), Reading()), values, err_msg=seed)
            np.testing.assert_array_equal(lazy.compute(scheduler="synchronous"), values, err_msg=seed)


def test_an_array_that_was_assigned_to_is_no_longer_fetched(stored):
    ds = stored.copy(deep=True)
    ds.fixation_x[0] = np.nan
    assert blocks.source_of(stored.fixation_x) and not blocks.source_of(ds.fixation_x)
    assert mg.heatmap(ds)[0].sum() == 0 < mg.heatmap(stored)[0].sum()


def test_such_arrays_mix_with_plain_dask_arrays(stored):
    plain = stored.fixation_x.copy(data=da.ones(stored.fixation_x.shape))
    xr.testing.assert_equal(
        xr.where(plain > 0, plain + stored.fixation_x, 0), stored.fixation_x.compute() + 1
    )


JOBS = {
    "predict and score": lambda ds: mg.score(mg.predict(mg.rgb(ds, bands=["2", "0", "1"]), "signature"), ds),
    "complexity": lambda ds: mg.complexity(ds.sel(band=["2", "0"])),
    "centre bias": lambda ds: mg.center_bias(ds.isel(observer=[2, 0]), weights="duration * order_decay"),
    "heat maps": lambda ds: mg.score(ds.heatmap.isel(observer=0), ds.isel(task=[1]), baseline="center-bias"),
}


@pytest.mark.parametrize("job", JOBS.values(), ids=list(JOBS))
def test_small_scenes_of_a_large_canvas_never_touch_the_padding(stored, job, monkeypatch):
    small, largest, read = stored.isel(scene=[4, 0, 2]), [0], StoredArray.read
    expected = job(
        small.drop_vars("cube")
        .isel(y=slice(37), x=slice(60))
        .assign(cube=small.cube[..., :37, :60])
        .compute()
    )
    monkeypatch.setattr(StoredArray, "read", lambda *args: largest.append(args[2].size) or read(*args))
    with dask.callbacks.Callback(posttask=lambda _, result, *__: largest.append(getattr(result, "size", 0))):
        xr.testing.assert_allclose(job(small).compute(), expected)
    assert 0 < max(largest) <= 3 * 2 * 37 * 60


@pytest.mark.parametrize("weights", ["none", "duration * time_decay(500, estimate_onsets=True)"])
def test_one_long_trial_pads_only_its_own_batch(tmp_path, monkeypatch, weights):
    from msgaze.maps import _draw

    ds = made.study(sizes=[(20, 30)] * 16)
    padded = ds.pad(fixation=(0, 3000))
    mg.write_dataset(padded, tmp_path / "s.zarr")
    expected, sizes, drop = mg.consistency(ds, edges=range(8), weights=weights), [], _draw.drop_outside
    monkeypatch.setattr(
        _draw, "drop_outside", lambda points, *size: sizes.append(len(points)) or drop(points, *size)
    )
    for study in (mg.open_dataset(tmp_path / "s.zarr"), padded):
        xr.testing.assert_allclose(mg.consistency(study, edges=range(8), weights=weights).compute(), expected)
    assert max(sizes) <= 4 * 2 * 7 * 7
