"""Calibration and the benchmark, on simulated gaze whose true density is known."""

import re

import made
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats
from scipy.ndimage import gaussian_filter

import msgaze as mg
from msgaze.core import fitting, schema
from msgaze.models.calibration import curves
from msgaze.stats import intervals
from msgaze.writers.tables import to_table

SHAPE = (48, 64)


def known(n=30, observers=6, seed=0, middles=((24, 32),)):
    """A study, and the density that its fixations were drawn from: blobs under a centre bias."""
    rng, (y, x) = np.random.default_rng(seed), np.indices(SHAPE)
    ds = schema.canvas([f"s{i:02}" for i in range(n)], SHAPE)
    bias = sum(np.exp(-(((y - a) / 17) ** 2) - ((x - b) * len(middles) ** 2 / 24) ** 2) for a, b in middles)
    field = gaussian_filter(rng.normal(size=(n, *SHAPE)), 3, axes=(1, 2))
    truth = np.exp(1.2 * field / field.std()) * (bias + 0.01)
    truth /= truth.sum(axis=(1, 2), keepdims=True)
    pixels = np.array([rng.choice(plane.size, (observers, 1, 25), p=plane.ravel()) for plane in truth])
    for name, values in zip("yx", np.divmod(pixels, SHAPE[1]), strict=True):
        ds[f"fixation_{name}"] = schema.FIXATION_X.dims, values + rng.random(values.shape)
    ds = ds.assign_coords(observer=schema.labels(range(observers)), task=["free"]).assign_attrs(sigma_px=2.0)
    return ds, xr.DataArray(truth, made.maps(ds).coords, ("scene", "y", "x"), name="truth")


def bits(maps, ds):
    return float(mg.score(maps, ds, metrics="ig").ig.mean())


def blurred(maps, sigma):
    return maps.copy(data=gaussian_filter(maps.values, sigma, axes=(-2, -1)))


@pytest.fixture(scope="module")
def study():
    return known()


@pytest.fixture(scope="module")
def small():
    return known(6, 3)


@pytest.fixture(scope="module")
def scores(small):
    ds, truth = small
    return mg.evaluate(ds, {"true": truth, "cubed": truth**3, "noise": made.maps(ds, "noise")}, metrics="all")


@pytest.mark.parametrize(
    "distort", [lambda p: p**4, lambda p: 1e6 + np.log(p), lambda p: np.round(255 * (p / p.max()) ** 0.4)]
)
def test_a_blurred_and_distorted_copy_calibrates_to_the_truth(study, distort):
    ds, truth = study
    copy = distort(blurred(truth, 1))
    assert bits(copy, ds) < bits(truth, ds) - 0.15
    calibrated = mg.calibrate(copy, ds)
    assert bits(calibrated, ds) == pytest.approx(bits(truth, ds), abs=0.05)
    np.testing.assert_allclose(calibrated.sum(["y", "x"]), 1, rtol=1e-5)


@pytest.mark.parametrize("middles", [((24, 32),), ((10, 12), (34, 52))], ids=["centred", "two places"])
def test_noise_calibrates_to_the_baseline(middles):
    ds = known(middles=middles)[0]
    noise = made.maps(ds, "noise")
    assert bits(mg.calibrate(noise, ds), ds) == pytest.approx(bits(mg.center_bias(ds), ds), abs=0.05)


def test_a_scenes_own_gaze_and_that_of_its_capture_do_not_reach_its_density(small):
    ds, truth = small
    ds = ds.assign_coords(capture=("scene", schema.labels("aabcde")))
    moved = ds.assign(fixation_x=ds.fixation_x.where(ds.scene != "s00", 3.0))
    before, after = (mg.calibrate(truth**2, one) for one in (ds, moved))
    np.testing.assert_array_equal(before[:2], after[:2])
    assert not np.allclose(before[2:], after[2:], rtol=0.01)
    assert not np.allclose(*(mg.calibrate(truth**2, one, folds=1)[0] for one in (ds, moved)), rtol=0.01)


def test_each_band_and_weighting_has_its_own_fit(small):
    ds, truth = small
    bands = xr.concat([truth**2, made.maps(ds, "noise"), truth * np.nan], pd.Index([*"abc"], name="band"))
    both = mg.calibrate(bands.assign_attrs(absent="nan"), ds, folds=2, weights="order_decay(p=[0, 40])")
    alone = mg.calibrate(truth**2, ds, folds=2, weights="order_decay(p=40)")
    np.testing.assert_array_equal(both.sel(band="a", p=40), alone)
    assert both.sel(band="c").isnull().all() and not np.allclose(both.sel(band="a", p=0), alone, rtol=0.01)


def test_maps_are_predicted_once_or_if_too_many_to_keep_twice_to_the_same_end(small, monkeypatch):
    ds, calls = small[0].assign(cube=small[1].expand_dims(band=["1"])).chunk(scene=1), []

    def model(image):
        calls.append(1)
        return image[0] ** 2

    monkeypatch.setattr("msgaze.models.calibration.calibrate._MOST_FITTED", 4)
    once = mg.calibrate(model, ds).compute(scheduler="synchronous")
    monkeypatch.setattr("msgaze.models.calibration.calibrate._MOST_KEPT", 5)
    assert len(calls) == 6
    xr.testing.assert_identical(mg.calibrate(model, ds).compute(scheduler="synchronous"), once)
    assert len(calls) == 6 + 5 + 6


def test_newtons_method_finds_what_a_general_optimiser_does():
    from scipy.optimize import minimize
    from scipy.special import logsumexp

    rng = np.random.default_rng(0)
    areas = rng.poisson(2, (3, curves.PLACES, curves.VALUES)).astype("f4")
    counts = rng.poisson(areas * np.exp(np.sin(np.linspace(0, 5, curves.VALUES)) - 2))
    looks = np.hstack([counts.sum(axis=1), counts.sum(axis=2)]).astype(float)

    def cost(steps):
        by_value, by_place = curves.Curves(steps, 0).levels
        logs = by_value + by_place[:, None]
        normalisers = [logsumexp(logs, b=table.astype(float)) for table in areas]
        return (
            counts.sum(axis=(1, 2)) @ normalisers - (counts * logs).sum() + steps @ curves._PRIOR @ steps / 2
        )

    ours = curves.fit(curves.Tables(areas, looks), np.ones(3))
    theirs = minimize(cost, np.zeros(30), bounds=[(0, None)] * 19 + [(None, None)] * 11)
    assert ours.steps[:19].min() == pytest.approx(0, abs=1e-9) and cost(ours.steps) == pytest.approx(
        theirs.fun, abs=0.02
    )


def test_a_sample_of_scenes_is_the_same_under_any_chunking_and_order():
    ds, costs = schema.canvas(range(40), (2, 3)), np.random.default_rng(0).uniform(0, 0.3, 40)
    entries = xr.DataArray(np.empty(40, object), {"scene": ds.scene})
    for i, cost in enumerate(costs):
        entries.values[i] = fitting.Entry.of(i, cost, str(i))
    kept = [
        fitting.fitted(given, ds, tuple).values[0]
        for given in (entries, entries.chunk(scene=3), entries[::-1].chunk(scene=7))
    ]
    assert kept[0] == kept[1] == kept[2] and costs[list(kept[0][:-1])].sum() < 1 <= costs[list(kept[0])].sum()


def test_each_metric_gets_its_own_map(small, scores):
    ds, truth = small
    assert scores.scored_as.values.tolist() == ["baseline", "density", "calibrated", "calibrated", "gold"]
    bias = mg.center_bias(ds)
    for name, density in {"true": truth, "cubed": mg.calibrate(truth**3, ds), "center-bias": bias}.items():
        ranks = density.copy(
            data=stats.rankdata(density.values.reshape(6, -1), axis=1).reshape(density.shape)
        )
        for maps, metrics, tolerance in (
            (density, ["ig", "auc", "auc_judd", "nss"], 1e-6),
            (density / bias, ["sauc"], 1e-6),
            (blurred(density, 2), ["cc", "sim", "kl", "emd"], 1e-5),
            (ranks, ["auc_borji"], 1e-3),
        ):
            expected = mg.score(maps, ds, metrics=metrics)
            np.testing.assert_allclose(
                scores[metrics].sel(model=name).to_dataarray(), expected.to_dataarray(), atol=tolerance
            )


def test_a_wide_blur_on_a_smaller_copy_scores_as_the_exact_one(small):
    ds, truth = (mg.resize(part, scale=5) for part in small)
    truth = truth / truth.sum(["y", "x"])
    ours = mg.evaluate(ds, [truth], metrics=["cc", "kl"], sigma_px=20, gold=False)[["cc", "kl"]].isel(model=1)
    expected = mg.score(blurred(truth, 20), ds, metrics=["cc", "kl"], sigma_px=20)
    np.testing.assert_allclose(ours.to_dataarray(), expected.to_dataarray(), atol=1e-3)


def test_the_gold_standard_scores_each_observer_under_the_others(small, scores):
    ds, fit, bias = small[0], mg.gold_standard(small[0]), mg.center_bias(small[0])
    heat = mg.heatmap(ds, sigma_px=fit.sigma_px.item())
    others = xr.concat(
        [heat.drop_sel(observer=who).sum("observer") for who in ds.observer.values], ds.observer
    )
    density = (
        fit.others_share * others / others.sum(["y", "x"])
        + fit.bias_share * bias
        + fit.uniform_share / bias[0].size
    )
    gold = scores.sel(model="gold-standard")
    for maps, metric in ((density, "ig"), (density, "nss"), (density, "auc"), (density / bias, "sauc")):
        expected = mg.score(maps, ds, metrics=metric, pool=None)[metric].mean("observer")
        np.testing.assert_allclose(gold[metric], expected, atol=2e-4)
    assert gold.cc.isnull().all() and scores.attrs["gold_sigma_px"] == fit.sigma_px


def test_ig_is_the_likelihood_under_mit_too_and_logarithms_are_densities(small, scores):
    ds, truth = small
    mit = mg.evaluate(ds, {"true": np.log(truth)}, metrics=["sauc", "auc"], convention="mit")
    np.testing.assert_allclose(mit.ig, scores.ig.sel(model=mit.model), atol=1e-6)
    assert mit.scored_as[1] == "density" and (abs(mit.sauc - scores.sauc).mean("scene") < 0.02).all()


def test_all_are_compared_on_the_scenes_that_each_can_be_scored_on(study):
    ds, truth = (part.isel(scene=slice(8)) for part in study)
    trained = (truth**2).assign_coords(learnt_abc=truth.scene == "s01")
    result = mg.evaluate(
        ds, {"a": trained, "b": truth.where(truth.scene != "s00").assign_attrs(absent="nan")}, metrics="ig"
    )
    assert (result.ig.isnull() == result.scene.isin(["s00", "s01"])).all()
    assert (mg.rank_models(result).scenes == 6).all()
    with pytest.raises(mg.InputError, match="s07 is no density.*--calibrate-all"):
        mg.evaluate(ds, [truth * xr.where(truth.scene == "s07", 2, 1)], metrics="ig")


def test_too_few_scenes_are_told_how_many_are_needed(small):
    ds, truth = small
    with pytest.raises(mg.InputError, match="needs 4 scenes.* are 3"):
        mg.evaluate(ds.isel(scene=slice(3)), [truth**2])
    with pytest.raises(mg.InputError, match="needs 4 scenes.* are 2"):
        mg.calibrate(truth, ds.assign(fixation_x=ds.fixation_x.where(ds.scene < "s02")).chunk()).compute()
    with pytest.raises(mg.InputError, match="needs 2 observers.*--no-gold"):
        mg.evaluate(ds.isel(observer=[0]), [truth])


def test_each_task_is_ranked_apart_and_no_row_takes_anothers_labels():
    ds = made.complete(made.study(sizes=[(30, 40)] * 4))
    heat = mg.heatmap(ds, pool="observer")
    models = {task: heat.sel(task=task, drop=True) for task in ds.task.values} | {"one": ds.cube.isel(band=1)}
    ranked = mg.rank_models(mg.evaluate(ds, models, metrics="ig", folds=1))
    rows = to_table(ranked)
    assert "band" not in rows and rows.groupby("task").model.first().tolist() == ["free", "search"]
    for _, task in rows.groupby("task"):
        assert task.ig.is_monotonic_decreasing and task.p_next.isna().tolist() == [False] * 4 + [True]
    with pytest.raises(mg.InputError, match="even in random gaze"):
        mg.gold_standard(ds, weights="consensus")


def test_joined_and_renamed_results_and_small_densities_keep_their_meaning(small, scores):
    ds, truth = small
    joined = xr.concat([scores.isel(model=[0, 1, 4]), scores.isel(model=[0, 2, 3, 4])], "model")
    renamed = scores.assign_coords(model=[*"abcde"])
    for other in (joined, renamed):
        np.testing.assert_array_equal(mg.rank_models(other).explained, mg.rank_models(scores).explained)
    half = mg.resize(truth, scale=0.5)
    forms = {"linear": half, "log": np.log(half), "float16": truth.astype("f2").clip(min=1e-7)}
    result = mg.evaluate(ds, forms, metrics="ig", resize=True, gold=False)
    assert (result.scored_as[1:] == "density").all()
    np.testing.assert_allclose(result.ig.sel(model="linear"), result.ig.sel(model="log"), atol=1e-5)


def test_the_table(scores):
    table, ig = mg.rank_models(scores).isel(task=0), scores.ig.isel(task=0)
    means = ig.mean("scene").sortby(-ig.mean("scene"))
    assert table.model.values.tolist() == means.model.values.tolist() and table.model[0] == "true"
    gains = means - means.sel(model="center-bias")
    np.testing.assert_allclose(table.explained, gains / gains.sel(model="gold-standard"))
    ordered, pairs = ig.sel(model=table.model).values.T, list(zip(*np.triu_indices(5, 1), strict=True))
    raw = {pair: stats.ttest_rel(*ordered[list(pair)]).pvalue for pair in pairs}
    holm = {
        pair: min(1, max(q * sum(r >= q for r in raw.values()) for q in raw.values() if q <= p))
        for pair, p in raw.items()
    }
    np.testing.assert_allclose(table.p_next, [*(holm[i, i + 1] for i in range(4)), np.nan])
    worst = mg.worst_scenes(scores, 2).sel(model="noise", task="free")
    gaps = (ig.sel(model="gold-standard") - ig.sel(model="noise")).to_series().nlargest(2)
    assert (
        worst.scene.values.tolist() == gaps.index.tolist() and worst.missed.values.tolist() == gaps.tolist()
    )


@pytest.mark.parametrize("n", [5, 30])
def test_the_interval_of_the_gain_explained_covers(n):
    rng = np.random.default_rng(0)
    bottoms = rng.gamma(9, 0.25, (400, n))
    tops = 0.3 * bottoms + rng.normal(0.225, 0.4, bottoms.shape)
    _, low, high = intervals.ratio(tops, bottoms, bottoms > 0, 0.95, 400, 0)
    assert 0.93 <= ((low < 0.4) & (high > 0.4)).mean() <= 0.98
    assert np.isnan(intervals.ratio(tops[:1], -bottoms[:1], bottoms[:1] > 0, 0.95, 400, 0)).all()


def test_the_missed_gain_is_where_the_model_expects_too_little(small):
    ds, truth = small
    blind = truth.where(truth.x >= 32, truth / 50)
    missed = mg.missed_gain(blind / blind.sum(["y", "x"]), ds).compute()
    assert (missed[..., :32].sum(["y", "x"]) > 0.5).all() and (missed[..., 32:].sum(["y", "x"]) < 0).all()
    picture = mg.plot.overlay(ds.isel(scene=0), missed[0], colorbar=True).images[-1].get_array()
    strongest = [picture.reshape(-1, 4)[find(missed[0].values)] for find in (np.argmax, np.argmin)]
    assert strongest[0][0] > strongest[0][2] and strongest[1][2] > strongest[1][0]
    assert picture.reshape(-1, 4)[abs(missed[0].values).argmin(), 3] < 0.02


def test_labels_stay_text_in_markdown_and_latex(scores, tmp_path):
    from markdown_it import MarkdownIt

    label = r"[a](b) | *c* <b> \input{x} 5% $_&#~^ `d`"
    table = mg.rank_models(
        scores.assign_coords(model=[label if m == "true" else m for m in scores.model.values])
    )
    for suffix in ("md", "tex"):
        mg.write_table(table.assign_attrs(simulated=True), tmp_path / f"t.{suffix}")
    page = MarkdownIt("commonmark").enable("table").render((tmp_path / "t.md").read_text())
    assert f"<td>{label.replace('&', '&amp;').replace('<', '&lt;').replace('>', '&gt;')}</td>" in page
    tex = (tmp_path / "t.tex").read_text()
    cell = re.split(r"(?<!\\)&", tex.splitlines()[4])[1]
    assert "input" in cell and not set(re.sub(r"\\text[a-z]+\{\}|\\[&%$#_{}]|\{[][*]\}", "", cell)) & set(
        "\\&%$#_{}~^<>|[]"
    )
    assert (
        f"{table.ig_low[0, 0].item():.3f} to" in tex and "Simulated data" in tex and "Simulated data" in page
    )


def test_the_command(small, scores, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    ds, truth = small
    mg.write_dataset(ds, "s.zarr")
    mg.export_maps(truth**3, "cubed", format="npy")
    mg.export_maps(np.log(truth) + 20, "logits", format="npy")
    options = "--metrics nss --out t.csv --per-scene s.csv --figure f.png"
    run = cli("evaluate", "s.zarr", "cubed", "log:logits", "center-bias", *options.split())
    assert (
        run.code == 0
        and "explained" in run.out
        and "worst scenes" in run.out
        and (tmp_path / "f.png").exists()
    )
    expected = scores.ig.mean(["scene", "task"]).to_series().rename({"true": "logits"}).drop("noise")
    assert pd.read_csv("t.csv").set_index("model").ig.to_dict() == pytest.approx(expected.to_dict(), abs=1e-4)
    assert len(pd.read_csv("s.csv")) == 6 * 4
    assert "already exists" in cli("evaluate", "s.zarr", "cubed", "--figure", "f.png").err


def test_the_published_values_on_osie(osie):
    ds = mg.open_dataset(osie).isel(scene=slice(20))
    assert 1.367 < bits(mg.calibrate(mg.predict(ds, "bms").compute(), ds, folds=1), ds) < 1.367 + 0.05
