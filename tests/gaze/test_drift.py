"""Accuracy against targets, and drift correction."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import msgaze as mg

T = np.arange(0, 1000, 10.0)
SIZE = (200, 300)
FIXATIONS = ["fixation_x", "fixation_y", "fixation_onset", "fixation_duration"]


def trials(offsets, leaves=250):
    """Observers who look at the centre and then at (60, 50), each with an offset."""
    rows = [
        pd.DataFrame(
            {"t": T, "x": np.where(leaves > T, 150, 60) + x, "y": np.where(leaves > T, 100, 50) + y}
        ).assign(observer=f"p{i}", event="fixation", fixation=1 * (leaves <= T))
        for i, (x, y) in enumerate(offsets)
    ]
    return mg.detect_fixations(mg.from_gaze(pd.concat(rows), SIZE, px_per_degree=10), "recorded")


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("samples", [True, False])
def test_planted_offsets_are_removed(seed, samples, tmp_path):
    offsets = np.random.default_rng(seed).integers(-50, 50, (3, 2)) / 4
    ds, true = trials(offsets), trials(0 * offsets)
    mg.write_dataset(mg.correct_drift(ds if samples else ds.drop_dims("sample")), tmp_path / "s.zarr")
    fixed = mg.open_dataset(tmp_path / "s.zarr")
    np.testing.assert_allclose(fixed[["drift_x", "drift_y"]].to_dataarray().squeeze().T, offsets)
    for name in [*FIXATIONS, "heatmap", *["gaze_x", "gaze_y"] * samples]:
        np.testing.assert_allclose(fixed[name], true[name])
    assert fixed.attrs["drift_correction"] == {
        "target": "centre",
        "window_ms": "-200 to 100",
        "max_offset_deg": 2,
    }
    xr.testing.assert_allclose(mg.correct_drift(fixed).drift_x, fixed.drift_x)
    np.testing.assert_allclose(mg.resize(fixed, scale=2).drift_y, 2 * fixed.drift_y)


def test_the_heat_map_follows():
    fixed = mg.correct_drift(trials([(8, -6)]))
    np.testing.assert_array_equal(fixed.heatmap, trials([(0, 0)]).heatmap)


def test_a_trial_that_was_not_on_the_cross_stays():
    ds = trials([(3, 4), (30, 0), (3, 4)])
    ds["gaze_x"] = ds.gaze_x.where((ds.observer != "p2") | (ds.gaze_t > 60))
    fixed = mg.correct_drift(ds)
    np.testing.assert_array_equal(fixed.drift_x.squeeze(), [3, np.nan, np.nan])
    xr.testing.assert_identical(fixed.gaze_x[:, 1:], ds.gaze_x[:, 1:])
    assert mg.correct_drift(trials([(3, 4)], leaves=70)).drift_x.isnull()
    across = xr.DataArray([np.nan, 175, 150], {"observer": ds.observer})[::-1]
    np.testing.assert_array_equal(mg.correct_drift(ds, (across, 100)).drift_x.squeeze(), [np.nan, 5, np.nan])


def test_what_drift_correction_refuses():
    ds = trials([(3, 4)])
    untimed = ds.drop_dims("sample").drop_vars("fixation_onset")
    assert mg.correct_drift(untimed, estimate_onsets=True).drift_y == 4
    for data, options, message in (
        (untimed, {}, "no onsets"),
        (ds.drop_vars("px_per_degree"), {}, "max_offset_px"),
        (ds, {"target": "center"}, "target must be"),
        (ds, {"window_ms": (100, 0)}, "rising"),
    ):
        with pytest.raises(mg.InputError, match=message):
            mg.correct_drift(data, **options)


def test_a_recipe_corrects_drift(tmp_path):
    (tmp_path / "f.csv").write_text("scene,observer,x,y,onset\na,p,153,96,-120\na,p,63,46,200\n")
    recipe = (
        'px_per_degree = 10\n[scenes]\nheight = 200\nwidth = 300\n[[fixations]]\npath = "f.csv"\n[drift]\n'
    )
    (tmp_path / "r.toml").write_text(recipe)
    mg.ingest(tmp_path / "s.zarr", recipe=tmp_path / "r.toml")
    ds = mg.open_dataset(tmp_path / "s.zarr")
    assert ds.fixation_x.values.ravel().tolist() == [150, 60]
    assert "corrected in 1 trials, by a median of 5.0 px" in mg.describe(ds)["drift"]


def test_accuracy_by_hand():
    ds = trials([(3, 4), (-6, 8)])
    targets = pd.DataFrame({"x": [60, 150], "y": [50, 100], "onset": [250, 0]})
    found = mg.accuracy(ds, targets, settle_ms=100).squeeze()
    np.testing.assert_array_equal(found.error_deg, [[0.5, 0.5], [1, 1]])
    np.testing.assert_array_equal(found.offset_x_px, [[3, 3], [-6, -6]])
    np.testing.assert_array_equal(found.target_x_px[0], [150, 60])
    own = mg.accuracy(ds, targets.assign(observer=["p1", "other"], scene="scene"), settle_ms=100)
    np.testing.assert_array_equal(own.error_px.squeeze(), [np.nan, 10])
    for table, message in (
        (targets.drop(columns="onset"), "x, y and onset"),
        (targets.assign(onset=0), "two targets at the onset 0"),
        (targets.assign(onset=[0.25, 0]), "in ms"),
        (targets.assign(onset=targets.onset + 1e9), "from the image's onset"),
        (targets.assign(observer=1), "names the observer 1"),
        (targets.assign(x=[1, "?"]), "row 1"),
    ):
        with pytest.raises(mg.InputError, match=message):
            mg.accuracy(ds, table, settle_ms=100)


def test_accuracy_on_the_x2_60_is_that_of_a_plain_reading(shared):
    folder = shared / "data/tobii-x2-60"
    samples, targets = pd.read_csv(folder / "samples.txt", sep="\t"), np.loadtxt(folder / "targets.txt")
    gaze = pd.DataFrame({a: (samples[f"L POR {a} [px]"] + samples[f"R POR {a} [px]"]) / 2 for a in "XY"})
    shown = np.searchsorted(targets[:, 0], samples.Time, "right") - 1
    medians = gaze[samples.Time >= targets[shown, 0] + 500_000].groupby(pd.Series(shown)).median()
    table = pd.DataFrame(
        {"onset": (targets[:, 0] - samples.Time[0]) / 1000, "x": targets[:, 2], "y": targets[:, 3]}
    )
    found = mg.accuracy(
        mg.from_gaze(mg.read_gaze(folder / "samples.txt"), (1080, 1920)), table
    ).error_px.squeeze()
    np.testing.assert_allclose(found, np.hypot(*(medians.reindex(range(213)).to_numpy() - targets[:, 2:]).T))


def test_targets_whose_labels_were_respelt_are_refused():
    table = pd.DataFrame(
        {"observer": np.repeat(["01", "10"], 100), "t": [*range(0, 1000, 10)] * 2, "x": 33, "y": 24}
    )
    ds, targets = (
        mg.from_gaze(table, (60, 80)),
        pd.DataFrame({"observer": [1, 10], "x": 30, "y": 20, "onset": 0}),
    )
    with pytest.raises(mg.InputError, match="Use the same labels, as text"):
        mg.accuracy(ds, targets)
    with pytest.raises(mg.InputError, match="column participant"):
        mg.accuracy(ds, targets.rename(columns={"observer": "participant"}))
