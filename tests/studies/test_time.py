import made
import numpy as np
import pandas as pd
import pytest
import slow
import xarray as xr
from matplotlib.path import Path as Outline

import msgaze as mg
from msgaze.maps import weights as w


@pytest.fixture
def ds():
    return made.study()


def test_weighted_maps_equal_scipys_filter_of_the_weighted_deltas(ds):
    k, onset = np.arange(7), ds.fixation_onset.values
    kinds = [
        (w.order_decay(ds, p=[10, 40]), {"p": 40}, np.exp(-40 * k / 99)),
        (w.time_decay(ds, [200, 700]), {"half_life_ms": 700}, 2 ** (-onset / 700)),
        (w.drop_first(ds, [1, 2]), {"n": 2}, 1.0 * (k >= 2)),
        (w.window(ds, edges_index=[0, 2, 5]), {"window": "2 to 5"}, 1.0 * ((k >= 2) & (k < 5))),
        ("duration * order_decay(p=25)", {}, ds.fixation_duration.values * np.exp(-25 * k / 99)),
    ]
    for weights, choice, values in kinds:
        maps = mg.heatmap(ds, weights=weights, pool=["observer", "task"]).sel(choice)
        np.testing.assert_allclose(made.crop(maps, 1), slow.blur(slow.scene_raw(ds, 1, values), 3), rtol=1e-5)


@pytest.mark.parametrize("convention", ["tuebingen", "mit"])
def test_weights_of_one_give_the_unweighted_scores(ds, convention):
    maps, options = made.maps(ds), {"metrics": "all", "convention": convention, "emd_cell_px": 8}
    xr.testing.assert_equal(
        mg.score(maps, ds, weights=w.order_decay(ds, 0), **options), mg.score(maps, ds, **options)
    )
    xr.testing.assert_allclose(
        mg.score(maps, ds, weights="drop_first(2)", **options),
        mg.score(maps, ds.isel(fixation=slice(2, None)), **options),
    )


@pytest.mark.parametrize("seed", range(4))
def test_integer_weights_equal_repeated_fixations(seed):
    ds, options = made.study(seed), {"metrics": "all", "emd_cell_px": 8}
    times = xr.DataArray(
        np.random.default_rng(seed).integers(0, 4, ds.fixation_x.shape), dims=ds.fixation_x.dims
    )
    repeated, maps = xr.concat([ds.where(times > i) for i in range(3)], "fixation"), made.maps(ds, "levels")
    xr.testing.assert_allclose(
        mg.score(maps, ds, weights=times, **options), mg.score(maps, repeated, **options), atol=1e-6
    )
    xr.testing.assert_allclose(mg.agreement(ds, weights=times), mg.agreement(repeated), atol=1e-5)


def test_windows_share_by_overlap_and_sum_to_the_whole(ds):
    ds.fixation_onset[0, 0, 0, :3], ds.fixation_duration[0, 0, 0, :3] = [400, 500, 900], [400, 0, 100]
    shares = w.window(ds, edges_ms=[0, 500, 900, np.inf])[0, 0, 0, :3]
    assert shares.values.tolist() == [[0.25, 0.75, 0], [0, 1, 0], [0, 0, 1]]
    whole = mg.heatmap(ds, weights="duration", pool="observer")
    for edges in ({"edges_ms": [0, 333, 900, 9000]}, {"edges_index": [0, 1, 4, np.inf]}):
        xr.testing.assert_allclose(
            mg.volume(ds, weights="duration", **edges).sum("window", skipna=False), whole
        )


def test_missing_order_or_onsets_are_named(ds):
    untimed = ds.drop_vars("fixation_onset")
    for make in (w.time_decay, lambda d: w.window(d, [0, 500]), lambda d: mg.consistency(d, "time")):
        with pytest.raises(mg.InputError, match="no fixation_onset.*estimate_onsets"):
            make(untimed)
    estimated = w.onsets(untimed, estimate=True)[0, 0, 0, :3]
    np.testing.assert_allclose(estimated, np.cumsum([0, *(ds.fixation_duration[0, 0, 0, :2] + 40)]))
    for make in (w.order_decay, w.drop_first, w.time_decay, mg.consistency):
        with pytest.raises(mg.InputError, match="order of these fixations is unknown"):
            make(ds.assign_attrs(fixation_order="unknown"))


@pytest.mark.parametrize(
    "text",
    [
        "order_decay(p=25)",
        "time_decay(500) * drop_first",
        "window([0, 900])",
        "per_observer(duration * consensus)",
    ],
)
def test_a_study_keeps_any_weights_as_its_setting(ds, tmp_path, text):
    mg.write_dataset(ds.assign_attrs(weight=text), tmp_path / "s.zarr")
    stored, weights = mg.open_dataset(tmp_path / "s.zarr"), w.resolve(ds, text)[0]
    xr.testing.assert_allclose(stored.heatmap, mg.heatmap(ds, weights=weights))
    assert not np.allclose(stored.heatmap.sum(), mg.heatmap(ds).sum())
    assert mg.agreement(stored).attrs["weight"] == text


def gaze_only(**options):
    return (
        mg.simulate.study(size=(129, 154), tasks=["free"], **options)
        .drop_dims(["band", "sample"])
        .drop_vars("heatmap")
        .compute()
    )


@pytest.mark.parametrize("share", [0.0, 0.25, 0.5, 0.75])
def test_consensus_recovers_a_simulated_share_of_random_fixations(share):
    ds = gaze_only(scenes=30, random_share=share, decay=0)
    assert 1 - float(w.consensus(ds).where(w.on_image(ds)).mean()) == pytest.approx(share, abs=0.05)


def test_consensus_weighs_strays_down_and_leaves_a_lone_observer_alone():
    ds = gaze_only(scenes=8, random_share=0, decay=0)
    ds.fixation_x[0, 0, 0, 0], ds.fixation_y[0, 0, 0, 0] = 77, 3
    ds.fixation_x[1, 1:] = np.nan
    weights = w.consensus(ds)
    assert (
        weights[0, 0, 0, 0] < 0.1
        and weights[0, 1:, 0, 0].median() > 0.9
        and (weights[1, 0, 0, :5] == 1).all()
    )


def test_the_fit_recovers_a_planted_decay():
    ds = gaze_only(scenes=80, decay=20)
    fit = mg.fit_decay(mg.consistency(ds)).squeeze()
    assert fit.low < 20 < fit.high and float(fit.p) == pytest.approx(20, rel=0.15)
    # A fixation and its saccade last 310 ms on average.
    assert mg.fit_decay(mg.consistency(ds, "time")).half_life_ms.item() == pytest.approx(
        310 * np.log(2) * 99 / 20, rel=0.25
    )
    exact = mg.consistency(ds.isel(scene=[0, 1])).nss * 0
    exact = exact.fillna(0) + 0.7 + 3 * np.exp(-33 * (exact.window_start - 1) / 99) * (exact.window_start > 0)
    for floor in (None, 0.7):
        np.testing.assert_allclose(
            mg.fit_decay(exact, floor=floor)[["p", "height", "floor", "start"]].to_dataarray().squeeze(),
            [33, 3, 0.7, 1],
            rtol=0.01,
        )
    assert mg.fit_decay(-exact.isel(window=slice(1, None))).p.isnull().all()


def test_osies_consistency_curve(osie):
    curve = mg.summarize(mg.consistency(mg.open_dataset(osie), edges=range(11)))["mean"].squeeze()
    np.testing.assert_allclose(
        curve, [4.03, 4.92, 4.35, 3.90, 3.64, 3.44, 3.19, 2.96, 2.85, 2.79], atol=0.005
    )


def test_the_thesis_path_from_samples_to_kl():
    ds = mg.simulate.study(5, (300, 400), tasks=["free"], observers=3, fixations=8, rate_hz=30)
    ordered, maps = mg.detect_fixations(ds, "meanshift"), mg.predict(mg.rgb(ds), "signature").compute()
    contrasted = mg.contrast(maps, ordered, "order_decay(p=25)").kl.squeeze().compute()
    one = ordered.drop_vars(["cube", "heatmap"]).compute()
    assert (one.fixation_onset.isel(fixation=0) < one.fixation_onset.isel(fixation=2)).all()
    for truth, weights in {
        "plain": 1.0,
        "weighted": np.exp(-25 * np.arange(one.sizes["fixation"]) / 99),
    }.items():
        raw = slow.scene_raw(one, 2, weights)
        expected = slow.metrics(maps.values[2], raw, slow.blur(raw, float(ds.px_per_degree[0])), raw)["kl"]
        assert float(contrasted.sel(truth=truth)[2]) == pytest.approx(expected, rel=1e-5)
    change = abs(contrasted.sel(truth="weighted") - contrasted.sel(truth="plain")).to_series()
    assert mg.largest_differences(contrasted, 3).scene.values.tolist() == change.nlargest(3).index.tolist()


def test_areas_of_interest_by_hand():
    ds = made.points([[(0, 0), (5, 5), (20, 5), (9, 9), (-3, 5)], [(20, 20)]], (30, 40))
    ds = ds.assign(fixation_duration=ds.fixation_x * 0 + [100, 200, 300, 400, 500]).assign_attrs(
        weight="duration"
    )
    ds["fixation_onset"] = ds.fixation_duration.cumsum("fixation") - ds.fixation_duration
    mask = ((ds.x >= 5) & (ds.x < 10) & (ds.y >= 5) & (ds.y < 10)).reset_coords(drop=True)
    areas = {
        "box": (5, 5, 10, 10),
        "polygon": [(5, 5), (15, 5), (5, 15.5)],
        "mask": mask,
        "only s0": {"s0": [(5, 5, 6, 6), [(9, 9), (12, 9), (9, 12)]]},
    }
    result = mg.aoi(ds, areas).squeeze().to_dataarray()[:4]
    np.testing.assert_array_equal(result[:, 0].T, [[2, 600, 1, 100]] * 4)
    np.testing.assert_array_equal(result[:, 1].T, [[0, 0, np.nan, np.nan]] * 3 + [[np.nan] * 4])
    late = mg.aoi(ds, areas, weights=w.window(ds, [200, 800])).isel(scene=0, area=0).squeeze()
    assert (late["count"], late.dwell_ms) == (1, 300)
    with pytest.raises(mg.InputError, match="area bad"):
        mg.aoi(ds, {"bad": (10, 5, 5, 10)})
    with pytest.raises(mg.InputError, match="no fixation_onset"):
        mg.aoi(ds.drop_vars("fixation_onset"), areas, measures=["first_ms"])


@pytest.mark.parametrize("seed", range(5))
def test_polygons_agree_with_matplotlib(seed):
    ds, rng = made.study(seed, n=60), np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 9))
    corners = 22 + rng.uniform(4, 20, (9, 1)) * np.stack([np.cos(angles), np.sin(angles)], axis=1)
    inside = Outline(corners).contains_points(
        np.stack([ds.fixation_x, ds.fixation_y], axis=-1).reshape(-1, 2)
    )
    expected = (w.on_image(ds) & inside.reshape(ds.fixation_x.shape)).sum("fixation")
    np.testing.assert_array_equal(mg.aoi(ds, {"a": corners})["count"].squeeze(), expected)


def test_the_commands(ds, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    mg.write_dataset(ds, "s.zarr")
    assert "half_life_ms" in cli("consistency", "s.zarr", "--by", "time").out
    assert "differs most" in cli("contrast", "s.zarr", "center-bias", "--weights", "consensus").out
    cli(
        "score",
        "s.zarr",
        "center-bias",
        "--weights",
        "order_decay(p=[0, 40])",
        "--metrics",
        "nss",
        "--out",
        "s.csv",
    )
    assert pd.read_csv("s.csv").groupby("p").nss.count().to_dict() == {0: 8, 40: 8}
    assert (
        cli(
            "export",
            "s.zarr",
            "targets",
            "--weights",
            "order_decay(40)",
            "--size",
            "6x8",
            "--normalize",
            "max",
            "--format",
            "npy",
        ).code
        == 0
    )
    expected = mg.normalize(
        mg.resize(mg.heatmap(ds, weights="order_decay(40)", pool="observer"), (6, 8)), "max"
    )
    np.testing.assert_array_equal(np.load("targets/search/s1.npy"), expected[1, 1])

    expected = mg.aoi(ds, {"a": (0, 0, 20, 20)})["count"].values.ravel()
    (tmp_path / "boxes.csv").write_text("AOI;left;top;right;bottom\na;0;0;20;8\na;0;8;20;20\n")
    corners = [f"s{i}.png,a,{x},{y}\n" for i in range(4) for x, y in ((0, 0), (20, 0), (20, 20), (0, 20))]
    (tmp_path / "polygons.csv").write_text("scene,area,x,y\n" + "".join(corners))
    mg.export_maps(made.maps(ds) * 0 + ((ds.x < 20) & (ds.y < 20)), "masks/a")
    for areas in ("boxes.csv", "polygons.csv", "masks"):
        assert cli("aoi", "s.zarr", areas, "--out", "a.csv", "--overwrite").code == 0
        np.testing.assert_array_equal(pd.read_csv("a.csv")["count"], expected)
