import made
import numpy as np
import pytest
import slow
import xarray as xr

import msgaze as mg


@pytest.mark.parametrize("edge", ["reflect", "zero"])
@pytest.mark.parametrize(
    ("sigma", "radius", "n"),
    [(0, None, 7), (0.4, None, 7), (3, None, 7), (3, 5, 7), (40, None, 7), (2, None, 600)],
)
def test_heatmap_equals_scipy(sigma, radius, n, edge):
    ds = made.study(n=n)
    maps = mg.heatmap(ds, sigma_px=sigma, radius_px=radius, edge=edge, weights=mg.weights.duration(ds))
    for scene in range(4):
        one = ds.isel(observer=2, task=1)
        expected = slow.blur(slow.scene_raw(one, scene, one.fixation_duration.values), sigma, radius, edge)
        np.testing.assert_allclose(made.crop(maps, scene)[2, 1], expected, rtol=1e-5)
    assert maps[1, ..., 41:].isnull().all() and maps[3, ..., 21:, :].isnull().all()


def test_pooling_sums_and_observers_can_weigh_alike():
    ds = made.study()
    xr.testing.assert_allclose(mg.heatmap(ds, pool="observer"), mg.heatmap(ds).sum("observer", min_count=1))
    alike = mg.heatmap(ds, weights="per_observer(duration)")
    np.testing.assert_allclose(alike.sum(["y", "x"]), 1, rtol=1e-5)


def test_positions_are_floored_and_never_wrapped_or_clipped():
    ds = made.points([[(0, 0)] * 6], (4, 6))
    ds.fixation_x[:] = [4.99, -3, -0.01, 6, np.nan, 2]
    ds.fixation_y[:] = [1.0, 2, 2, 2, 2, 4]
    expected = np.zeros((4, 6))
    expected[1, 4] = 1
    np.testing.assert_array_equal(mg.heatmap(ds, sigma_px=0).squeeze(), expected)


def test_an_unrecorded_trial_differs_from_an_empty_one():
    ds = made.study(sizes=[(20, 30)] * 2)
    ds.fixation_x[0, :2] = np.nan
    ds["recorded"] = xr.ones_like(ds.fixation_x.isel(fixation=0), bool)
    ds.recorded[0, 0] = False
    maps = mg.heatmap(ds)
    assert maps[0, 0].isnull().all() and (maps[0, 1] == 0).all()
    assert mg.heatmap(ds, pool="observer").notnull().all()
    assert mg.score(maps.rename(observer="other"), ds, metrics="nss").nss.count() == 14


def test_settings_come_from_the_study_and_are_recorded():
    ds = made.study().assign_attrs(sigma_px=2, radius_px=10, edge="zero", weight="duration")
    spelt = mg.heatmap(made.study(), sigma_px=2, radius_px=10, edge="zero", weights="duration")
    xr.testing.assert_identical(mg.heatmap(ds), spelt)
    assert mg.heatmap(ds, sigma_px=4).attrs["radius_px"] == 20
    assert mg.heatmap(ds, weights="none", sigma_px=0).max() < 10


def test_sigma_in_degrees_follows_each_scene():
    ds = made.study().assign_coords(px_per_degree=("scene", [2.0, 3, 4, 5]))
    in_px = mg.heatmap(ds, sigma_px=[2, 4])
    xr.testing.assert_equal(mg.heatmap(ds.drop_attrs())[2], in_px.sel(sigma_px=4, drop=True)[2])
    xr.testing.assert_equal(
        mg.heatmap(ds, sigma_deg=[0.5, 1]).sel(sigma_deg=0.5, drop=True)[2],
        in_px.sel(sigma_px=2, drop=True)[2],
    )
    with pytest.raises(mg.InputError, match="px_per_degree"):
        mg.heatmap(made.study(), sigma_deg=1)


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
def test_bad_weights_on_real_fixations_are_refused(bad):
    ds = made.study()
    weights = ds.fixation_duration.copy()
    weights[3, 0, 0, 0] = bad
    with pytest.raises(mg.InputError, match="scene s3"):
        mg.heatmap(ds, weights=weights)


@pytest.mark.parametrize("text", ["durations", "duration(", "__import__('os')", "duration(3)"])
def test_unreadable_weights_are_refused(text):
    with pytest.raises(mg.InputError, match="weight"):
        mg.heatmap(made.study(), weights=text)


@pytest.mark.parametrize("sizes", [made.SIZES, [(30, 44)] * 3])
def test_center_bias_is_the_other_scenes_density(sizes):
    ds = made.study(sizes=sizes)
    pooled, apart = (
        mg.center_bias(ds, sigma_px=3, uniform_share=0.01, per_task=each) for each in (False, True)
    )
    for scene in range(len(sizes)):
        for result, part in ((pooled, ds), (apart.sel(task="search"), ds.sel(task="search"))):
            expected = slow.density(slow.blur(slow.others_raw(part, scene), 3))
            np.testing.assert_allclose(
                made.crop(result, scene), 0.99 * expected + 0.01 / expected.size, rtol=1e-6
            )


@pytest.mark.parametrize("share", [0, 0.01])
def test_center_bias_keeps_no_trace_of_the_scenes_own_gaze(share):
    ds = made.points([[(5, 5), (6, 7), (8, 4)], [(50, 70)]], (60, 80))
    assert np.ptp(mg.center_bias(ds, sigma_px=1, uniform_share=share).values[0, :30, :30]) == 0
    np.testing.assert_allclose(mg.center_bias(ds.isel(scene=[0])), 1 / 4800)
