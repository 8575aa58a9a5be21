"""The fitted centre bias and the gold standard."""

import made
import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import msgaze as mg
from msgaze.models.learned.split import USUAL, split_scenes


def scattered(n_scenes, spread, seed=0, shape=(60, 80)):
    """Gaze around one spot in each scene. The spots lie `spread` px around the middle."""
    rng = np.random.default_rng(seed)
    spots = rng.normal(np.divide(shape, 2), spread, (n_scenes, 1, 2))
    return made.points(np.floor(spots + rng.normal(0, 2, (n_scenes, 30, 2))), shape)


def bits(maps, ds):
    counts = mg.weights.on_image(ds).sum(["observer", "fixation"])
    return mg.score(maps, ds, metrics="ig").ig.weighted(counts).mean(["scene", "task"])


@pytest.mark.parametrize(("n_scenes", "spread"), [(6, 10), (60, 10), (20, 1)])
def test_no_given_setting_is_likelier_than_the_fitted_one(n_scenes, spread):
    ds, sigmas = scattered(n_scenes, spread), [1, 1.5, 2.2, 3.3, 5, 7, 10, 15]
    given = [
        bits(mg.center_bias(ds, sigma_px=sigmas, uniform_share=share), ds) for share in (0.001, 0.03, 0.3)
    ]
    assert bits(mg.center_bias(ds), ds) == pytest.approx(np.max(given), abs=0.03)
    assert (bits(mg.center_bias(ds, sigma_px=sigmas), ds) > np.max(given, axis=0) - 0.02).all()


def test_the_fit_ignores_the_order_of_scenes_and_the_unit_of_weights():
    ds = made.study()
    expected = mg.center_bias(ds)
    np.testing.assert_allclose(expected.sum(["y", "x"]), 1, rtol=1e-5)
    np.testing.assert_allclose(
        mg.center_bias(ds.isel(scene=[2, 0, 3, 1])).sel(scene=ds.scene), expected, rtol=1e-5
    )
    np.testing.assert_allclose(mg.center_bias(ds, weights=1e-30), expected, rtol=1e-4)


@pytest.mark.parametrize("sigma", [0, 2.5, 30])
def test_the_gold_standard_equals_maps_drawn_for_each_observer(sigma):
    ds, shares = made.study(), (0.7, 0.2, 0.1)
    ours = mg.gold_standard(ds, sigma_px=sigma, shares=shares, weights="duration").ig
    raw, bias = mg.heatmap(ds, sigma_px=0, weights="duration"), mg.center_bias(ds, weights="duration")
    for scene, task in np.ndindex(ours.shape):
        planes, total = made.crop(raw.isel(task=task), scene).astype(float), 0
        for who, own in enumerate(planes):
            others = gaussian_filter(np.delete(planes, who, 0).sum(axis=0), sigma)
            mixed = (
                shares[0] * others / others.sum() + shares[1] * made.crop(bias, scene) + shares[2] / own.size
            )
            total += (own * np.log2(mixed * own.size)).sum()
        assert ours[scene, task] == pytest.approx(total / planes.sum(), abs=1e-5)


def test_its_fit_is_the_likeliest_and_each_weighting_has_its_own():
    ds = mg.simulate.study(6, (60, 80), observers=5, tasks=["free"]).drop_vars(["cube", "heatmap"]).compute()
    counts = mg.weights.on_image(ds).sum(["observer", "fixation"])
    fitted = mg.gold_standard(ds)
    sigma, best = fitted.sigma_px.item(), fitted.ig.weighted(counts).mean()
    assert (
        mg.gold_standard(ds, sigma_px=[0.85 * sigma, 1.15 * sigma]).ig.weighted(counts).mean("scene") < best
    ).all()
    shares = np.array([fitted[f"{part}_share"] for part in ("others", "bias", "uniform")])
    for other in np.eye(3):
        moved = mg.gold_standard(ds, sigma_px=sigma, shares=0.95 * shares + 0.05 * other)
        assert moved.ig.weighted(counts).mean() < best
    several = mg.gold_standard(ds, weights="order_decay(p=[0, 60])")
    np.testing.assert_allclose(several.ig.sel(p=0), fitted.ig, atol=1e-6)
    np.testing.assert_allclose(
        several.ig.sel(p=60), mg.gold_standard(ds, weights="order_decay(p=60)").ig, atol=1e-6
    )


def test_too_few_observers_are_told_how_many_are_needed():
    ds = made.study()
    with pytest.raises(mg.InputError, match="needs 2 observers.* has 1"):
        mg.gold_standard(ds.isel(observer=[0]))
    alone = ds.assign(fixation_x=ds.fixation_x.where((ds.observer == "0") | (ds.scene != "s1")))
    assert mg.gold_standard(alone).ig.isnull().all("task").values.tolist() == [False, True, False, False]
    with pytest.raises(mg.InputError, match="no scene has more than 1"):
        mg.gold_standard(alone.isel(scene=[1]))
    with pytest.raises(mg.InputError, match="sum to 1"):
        mg.gold_standard(ds, shares=(1, 1, 1))


def test_the_published_values_on_osie(osie):
    ds = mg.open_dataset(osie)
    test, counts = split_scenes(ds, USUAL)["test"], ds.fixation_x.count(["observer", "fixation"]).compute()
    gold = mg.gold_standard(ds, sigma_px=[8, 14, 32]).compute()
    np.testing.assert_allclose(
        gold.ig.weighted(counts).mean(["scene", "task"]), [2.634, 2.832, 2.503], atol=0.002
    )
    at_14 = gold.sel(sigma_px=14)
    np.testing.assert_allclose(
        [at_14.others_share, at_14.bias_share, at_14.uniform_share], [0.91, 0.085, 0.004], atol=0.002
    )
    assert at_14.ig.sel(scene=test).mean() == pytest.approx(2.903, abs=0.002)
    few = ds.isel(scene=slice(10))
    assert (
        bits(mg.center_bias(few), few) - bits(mg.center_bias(few, sigma_px=24, uniform_share=0.01), few) > 0.2
    )
