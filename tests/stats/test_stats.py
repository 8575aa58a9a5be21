import made
import numpy as np
import pytest
import xarray as xr
from scipy import stats

import msgaze as mg


@pytest.fixture
def scores():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(30, 1)) + rng.normal(size=(30, 4)) * [0.2, 0.4, 0.6, 1] + [0, 0.1, 0.5, 0.2]
    values[3, 1] = np.nan
    return xr.DataArray(values, {"scene": list(map(str, range(30))), "band": [*"abcd"]}, name="nss")


def test_fits_agree_with_scipy(scores):
    measures = xr.Dataset({"m": scores.sel(band="d", drop=True), "n": scores.sel(band="a", drop=True) ** 2})
    fits = mg.fit_lines(scores, measures.isel(scene=slice(None, None, -1)))
    theirs = stats.linregress(measures.m.drop_isel(scene=3), scores.sel(band="b").dropna("scene"))
    ours = fits.sel(band="b", measure="m", metric="nss").to_dataarray()
    np.testing.assert_allclose(ours, [theirs.slope, theirs.intercept, theirs.rvalue**2, theirs.pvalue, 29])
    np.testing.assert_allclose(mg.r2_table(fits).sd, fits.r2.std("measure", ddof=1))
    assert mg.fit_lines(scores, measures * 0).r2.isnull().all()


def test_anova_agrees_with_scipy_and_with_regression(scores):
    result, table = mg.anova(scores).squeeze(), scores.dropna("scene").values
    np.testing.assert_allclose([result.f, result.p], stats.f_oneway(*table.T))
    scenes, bands = np.kron(np.eye(29), np.ones((4, 1))), np.kron(np.ones((29, 1)), np.eye(4)[:, 1:])
    without, with_bands = (
        np.linalg.lstsq(design, table.ravel())[1][0] for design in (scenes, np.hstack([scenes, bands]))
    )
    f, centring = (without - with_bands) / 3 / (with_bands / 84), np.eye(4) - 0.25
    eigenvalues = np.linalg.eigvalsh(centring @ np.cov(table.T) @ centring)
    epsilon = eigenvalues.sum() ** 2 / (3 * (eigenvalues**2).sum())
    np.testing.assert_allclose(
        [result.f_repeated, result.epsilon, result.p_repeated],
        [f, epsilon, stats.f.sf(f, 3 * epsilon, 84 * epsilon)],
    )
    two = mg.anova(scores.sel(band=["a", "c"])).p_repeated.item()
    assert two == pytest.approx(stats.ttest_rel(scores.sel(band="a"), scores.sel(band="c")).pvalue)


def test_paired_differences_agree_with_scipy(scores):
    result = mg.paired(scores, "band").sel(band="c", versus="b", metric="nss")
    c, b = (scores.dropna("scene").sel(band=band).values for band in "cb")
    np.testing.assert_allclose(
        [result["mean"], result.p, result.n], [np.mean(c - b), stats.ttest_rel(c, b).pvalue, 29]
    )
    np.testing.assert_allclose([result.low, result.high], stats.ttest_rel(c, b).confidence_interval())


def test_the_four_conditions():
    ds = made.study()
    nss = mg.agreement_conditions(ds).nss
    assert nss.condition.values.tolist() == ["free", "search", "tasks, pooled", "tasks, per observer"]
    np.testing.assert_allclose(nss[:, :2], mg.agreement(ds).nss.mean(["observer", "predictor"]))
    pooled = mg.heatmap(ds, pool="observer")
    both_ways = [
        mg.score(pooled.sel(task=a, drop=True), ds.sel(task=b)).nss
        for a, b in (("free", "search"), ("search", "free"))
    ]
    np.testing.assert_allclose(nss.sel(condition="tasks, pooled"), np.mean(both_ways, axis=0), rtol=1e-5)
    assert mg.agreement_conditions(ds.isel(task=[0])).sizes["condition"] == 1


@pytest.mark.parametrize("cue_share", [0.5, 0.0])
def test_band_combination_finds_a_simulated_near_infrared_cue_only_where_gaze_follows_it(cue_share):
    ds = mg.simulate.study(30, (100, 120), tasks=["free"], cue_share=cue_share, decay=0).drop_dims("sample")
    ds = ds.drop_vars("heatmap").compute()
    maps = mg.predict(ds, "signature", per_band=True)
    fit = mg.combine_bands(maps, ds)
    gain, infrared = fit.sel(subset="visible"), fit.share.sel(subset="all", component=["770", "833"]).sum()
    assert (
        (gain.gain_low > 0.05 and infrared > 0.3)
        if cue_share
        else (gain.gain_low < 0 and abs(gain.gain) < 0.01)
    )
    mixed = mg.mix(maps, ds, fit.held_out_share)
    scored = mg.score(mixed, ds, metrics="ig", baseline=mg.center_bias(ds)).ig.squeeze("task")
    np.testing.assert_allclose(scored.transpose(*fit.ig.dims), fit.ig, atol=1e-5)


def test_band_combination_recovers_planted_shares_and_never_sees_the_scored_scene():
    ds = made.study(sizes=[(10, 40)] * 6, observers=8, n=200)
    left = (
        np.random.default_rng(0).random(ds.fixation_x.shape)
        < np.array([0.7] * 5 + [0.1])[:, None, None, None]
    )
    ds["fixation_x"] = ds.fixation_x.clip(0, 39.9) % 2 + 2 * ~left + 6 * xr.DataArray(range(6), dims="scene")
    start = 6 * xr.DataArray(range(6), dims="scene") + xr.DataArray([0, 2], {"band": ["a", "b"]})
    maps = (((ds.x >= start) & (ds.x < start + 2)) + 0.0 * ds.y).assign_coords(scene=ds.scene)
    shares = mg.combine_bands(maps, ds, folds=6).held_out_share.sel(subset="all", scene="s5")
    np.testing.assert_allclose(shares, [0.7, 0.3, 0], atol=0.02)


def test_the_weights_parameters_do_not_take_the_place_of_p_and_n():
    values = np.random.default_rng(0).normal(size=(6, 2, 2))
    scores = xr.DataArray(values, {"scene": [*"abcdef"], "p": [10, 40], "n": [1, 2]})
    tests = mg.paired(scores, "p").sel(weights_p=10, versus=40, weights_n=2).squeeze()
    assert tests.p == pytest.approx(stats.ttest_rel(*values[:, :, 1].T).pvalue) and tests.n == 6
    assert (mg.summarize(scores).n == 6).all() and mg.anova(scores, "p").p_repeated[0, 1] == pytest.approx(
        tests.p.item()
    )
