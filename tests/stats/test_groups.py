"""`compare_groups` against SciPy, and against a slow, obvious cluster test."""

import itertools

import made
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import ndimage, stats

import msgaze as mg
from msgaze.stats import _masses
from msgaze.stats.designs import Design
from msgaze.studies.differences import clusters_of, trial_measures

EXACT = {"n_resamples": np.inf, "vectorized": True, "alternative": "greater"}


def people(values, *dims, **coords):
    coords = {name: ("observer", np.array(value)) for name, value in coords.items()}
    return xr.DataArray(np.asarray(values, float), coords, ("observer", *dims))


def agrees(ours, theirs):
    found = [ours[name].item() for name in ("t", "low", "high")]
    assert found == pytest.approx([theirs.statistic, *theirs.confidence_interval()])


@pytest.mark.parametrize("seed", range(3))
def test_two_groups_equal_scipy(seed):
    rng = np.random.default_rng(seed)
    values, group = rng.normal(size=9).round(1), rng.permutation(list("aaaabbbbb"))
    a, b = values[group == "a"], values[group == "b"]
    ours = mg.compare_groups(people([*values, np.nan, 7], group=[*group, "a", ""]), "group")
    agrees(ours, stats.ttest_ind(a, b))
    exact = stats.permutation_test(
        (a, b), lambda a, b, axis: abs(a.mean(axis) - b.mean(axis)).round(12), **EXACT
    )
    assert ours.p.item() == pytest.approx(exact.pvalue)
    d = (a.mean() - b.mean()) / np.sqrt((a.var() * 4 + b.var() * 5) / 7)
    found = [ours[name].item() for name in ("effect", "mean_a", "mean_b", "n_a", "n_b", "paired")]
    assert found == pytest.approx([d, a.mean(), b.mean(), 4, 5, False])
    limits = np.array([ours.effect_low, ours.effect_high]) * np.sqrt(20 / 9)
    assert stats.nct.cdf(ours.t.item(), 7, limits) == pytest.approx([0.975, 0.025])


def test_conditions_are_compared_within_people_with_their_repeats_together():
    values = np.random.default_rng(0).normal(size=(8, 3, 3))
    values[0, :, 2], values[1, 1:, 1] = np.nan, np.nan
    data = people(values, "scene", "task").assign_coords(task=["x", "x#2", "y"])
    x, y = np.nanmean(values[1:, :, :2], axis=2).mean(axis=1), values[1:, :, 2].mean(axis=1)
    ours = mg.compare_groups(data, "condition")
    agrees(ours, stats.ttest_rel(x, y))
    flips = stats.permutation_test(
        (x - y,), lambda d, axis: abs(d.mean(axis)), permutation_type="samples", **EXACT
    )
    assert (ours.p.item(), ours.n.item(), ours.pair.item()) == (pytest.approx(flips.pvalue), 7, "x - y")
    assert ours.effect == pytest.approx((x - y).mean() / (x - y).std(ddof=1))
    xr.testing.assert_equal(mg.compare_groups(data, "task"), ours)
    assert mg.compare_groups(data, "task", groups=["y", "x"]).t == pytest.approx(-ours.t)
    by_repeat = mg.compare_groups(data, "repeat")
    assert by_repeat.difference.sel(task="x") == pytest.approx(
        (np.nanmean(values[..., 1], axis=1) - values[..., 0].mean(axis=1)).mean()
    )
    assert by_repeat.p.sel(task="y").isnull()


def test_tasks_that_different_people_did_are_compared_between_them():
    values = np.random.default_rng(0).normal(size=(9, 2))
    values[:4, 0], values[4:8, 1] = np.nan, np.nan
    ours = mg.compare_groups(people(values, "task").assign_coords(task=["x", "y"]), "task")
    agrees(ours, stats.ttest_ind(values[4:8, 0], values[:4, 1]))
    assert not ours.paired and ours.n == 8


def test_a_number_gives_a_slope():
    age, values = np.array([20, 31, 31, 45, 52, 70]), np.random.default_rng(1).normal(size=6)
    ours, line, r = (
        mg.compare_groups(people(values, age=age), "age"),
        stats.linregress(age, values),
        stats.pearsonr(age, values),
    )
    found = [ours[name].item() for name in ("difference", "t", "effect", "effect_low", "effect_high")]
    assert found == pytest.approx(
        [line.slope, line.slope / line.stderr, r.statistic, *r.confidence_interval()]
    )
    every = np.abs([np.corrcoef(order, values)[0, 1] for order in itertools.permutations(age)])
    assert ours.p == pytest.approx(np.mean(every >= abs(r.statistic) - 1e-12))


def test_a_number_of_the_scenes_gives_each_person_a_slope():
    values, contrast = np.random.default_rng(2).normal(size=(7, 4)), [1.0, 2, 4, 8]
    ours = mg.compare_groups(people(values, "scene").assign_coords(contrast=("scene", contrast)), "contrast")
    agrees(ours, stats.ttest_1samp(np.polyfit(contrast, values.T, 1)[0], 0))


def test_any_dim_can_be_compared_even_one_named_like_a_result():
    values = np.random.default_rng(0).normal(size=(6, 2))
    data = people(values, "p", group=list("aaabbb")).assign_coords(p=[0, 40])
    agrees(mg.compare_groups(data, "p"), stats.ttest_rel(*values.T))
    assert mg.compare_groups(data, "group").p.dims == ("weights_p",)


def test_sampled_permutations_are_seeded_and_near_the_exact_p():
    data = people(np.random.default_rng(0).normal(size=16) + np.arange(16) % 2, group=list("ab" * 8))
    exact, drawn, again, other = (
        mg.compare_groups(data, "group", permutations=n, seed=seed).p.item()
        for n, seed in ((20_000, 0), (4999, 0), (4999, 0), (4999, 1))
    )
    assert drawn == again != other and drawn * 5000 == pytest.approx(round(drawn * 5000))
    assert abs(drawn - exact) < 4 * np.sqrt(exact / 5000)


def test_several_groups_give_every_pair_with_holms_correction():
    values = np.random.default_rng(0).normal(size=12) + np.arange(12) // 4 * 2
    data = xr.Dataset({"m": people(values, group=list("ccccaaaabbbb")), "flat": people(np.full(12, 0.1))})
    ours = mg.compare_groups(data, "group")
    assert ours.pair.values.tolist() == ["a - b", "a - c", "b - c"] and ours.p.dims == ("metric", "pair")
    assert ours.p.sel(metric="flat").isnull().all()
    p = np.sort(ours.p.sel(metric="m"))
    assert np.sort(ours.p_holm.sel(metric="m")) == pytest.approx(
        np.maximum.accumulate(p * [3, 2, 1]).clip(max=1)
    )
    assert {"metric", "pair", "difference", "p_holm"} <= set(ours.to_dataframe().reset_index())


def test_a_crowd_is_tested_by_person():
    rng = np.random.default_rng(0)
    person = np.array([rng.choice([*"abcdefgh", ""], 3, replace=False) for _ in range(30)], object)
    group = np.where(person == "", "", np.where(person < "e", "early", "late")).astype(object)
    slots = ("scene", "observer")
    data = xr.DataArray(rng.normal(size=(30, 3)), {"person": (slots, person), "group": (slots, group)}, slots)
    means = pd.Series(data.values.ravel()).groupby(person.ravel()).mean().drop("")
    agrees(mg.compare_groups(data, "group"), stats.ttest_ind(means[:4], means[4:]))
    with pytest.raises(mg.InputError, match="not the same on every scene"):
        mg.compare_groups(data.assign_coords(half=(slots, rng.choice(["a", "b"], (30, 3)))), "half")


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d, {"by": "grup"}, "Did you mean 'group'.*--observer-table"),
        (lambda d: d.mean("observer"), {}, "no `observer`"),
        (lambda d: d[:3], {}, "is a throughout"),
        (lambda d: d, {"groups": ["a", "c"]}, "Unknown group of group 'c'"),
        (lambda d: d.assign_coords(observer=list("112345")), {}, "count as two people"),
        (lambda d: d.where(d > 0, np.inf), {}, "infinity"),
        (lambda d: d[2:], {}, r"two or more people.*a \(1\)"),
        (lambda d: xr.Dataset({"m": d, "k": d.expand_dims(area=2)}), {}, "different dims"),
        (lambda d: d.rename("direction_deg"), {}, "angles"),
        (lambda d: (d - 1).expand_dims(y=2, x=3), {}, "negative values"),
    ],
)
def test_what_cannot_be_tested_is_refused(change, options, message):
    with pytest.raises(mg.InputError, match=message):
        mg.compare_groups(change(people(range(6), group=list("aaabbb"))), **{"by": "group"} | options)


def slow_masses(t, threshold):
    labelled = [ndimage.label(sign * np.nan_to_num(t) > threshold) for sign in (1, -1)]
    return [(labels == i + 1, abs(t[labels == i + 1].sum())) for labels, n in labelled for i in range(n)]


@pytest.mark.parametrize("seed", range(12))
def test_the_kernel_finds_the_largest_mass_in_any_shape(seed):
    """Noise at a low threshold makes spirals, holes and forks."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(8, *rng.integers(1, [20, 45])))
    values = ndimage.gaussian_filter(values, seed % 3 * 2, axes=(1, 2)) * (rng.random(values.shape[1:]) > 0.1)
    values[:, 3:4], values[:, 5:7, :9] = 0, 0
    design = Design.of(np.arange(8.0)[:, None] % 2)
    contrasts, threshold = next(design.contrasts(7, seed)), rng.uniform(0.1, 1.5)
    unit = design.fit(values.reshape(8, -1)).unit.reshape(values.shape).swapaxes(0, 1).astype("f4", order="C")
    ours = _masses.largest_masses(unit, contrasts.astype("f4"), threshold / np.sqrt(threshold**2 + 6), 6.0)
    ts = [stats.ttest_ind(values[c > 0], values[c < 0]).statistic for c in contrasts]
    assert ours == pytest.approx(
        [max((m for _, m in slow_masses(t, threshold)), default=0) for t in ts], rel=1e-4
    )


@pytest.fixture(scope="module")
def planted():
    """The second group looks at (10, 25) more, and everybody does at (40, 8) under `search`."""
    ds = made.study(sizes=[(37, 53), (30, 45)], observers=8, tasks=("free", "free#2", "search"), n=9)
    for name, first, second in (("fixation_x", 10.5, 40.5), ("fixation_y", 25.5, 8.5)):
        ds[name][:, 4:, :, 1:3], ds[name][:, :, 2, 0] = first, second
    return ds.assign_coords(group=("observer", list("aaaabbbb")))


@pytest.mark.parametrize("mask", [False, True])
@pytest.mark.parametrize("by", ["group", "condition"])
def test_maps_equal_the_obvious_cluster_test(planted, by, mask):
    ours = mg.compare_groups(planted, by, mask=mask).isel(scene=1, y=slice(30), x=slice(45))
    maps = mg.heatmap(planted).isel(scene=1, y=slice(30), x=slice(45)).values.astype(float)
    free, search = (m / m.sum(axis=(1, 2), keepdims=True) for m in (maps[:, :2].sum(axis=1), maps[:, 2]))
    if by == "group":
        ours, seen, threshold, place = ours.sel(task="free"), free, stats.t.isf(0.025, 6), (25, 10)
        sides = [np.isin(range(8), chosen) for chosen in itertools.combinations(range(8), 4)]
        ts = stats.ttest_ind(
            *(np.array([free[side == on] for side in sides]) for on in (True, False)), axis=1
        )[0]
    else:
        seen, threshold, place = (free + search) / 2, stats.t.isf(0.025, 7), (8, 40)
        signs = np.array(list(itertools.product((1, -1), repeat=8)))
        ts = stats.ttest_1samp(signs[..., None, None] * (free - search), 0, axis=1).statistic
    ts = np.where(((seen >= 0.5 / (30 * 45)).sum(axis=0) >= 2) | (not mask), ts, np.nan)
    null = np.array([max((mass for _, mass in slow_masses(t, threshold)), default=0) for t in ts])
    p = np.ones((30, 45))
    for pixels, mass in slow_masses(ts[0], threshold):
        p[pixels] = np.mean(null >= mass - 1e-9)
    np.testing.assert_allclose(ours.t, ts[0], rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(ours.p, p)
    assert ours.p[place] < 0.05 and ours.difference[place] < 0
    np.testing.assert_allclose(ours.mean_a - ours.mean_b, ours.difference, atol=1e-12)
    largest = clusters_of(ours).iloc[0]
    assert abs(largest["mass"]) == pytest.approx(null[0], rel=1e-5) and largest["p"] == p.min()


@pytest.mark.parametrize(
    "options", [{"by": "group"}, {"by": "task"}, {"by": "repeat"}, {"by": "group", "over": "task"}]
)
def test_a_study_and_its_lazy_maps_give_the_same(planted, options, no_compute):
    maps = mg.heatmap(planted.chunk(scene=1).assign_coords(planted.coords))
    with no_compute():
        lazy = mg.compare_groups(maps.isel(observer=slice(None, None, -1)), **options)
    eager = mg.compare_groups(planted, **options)
    assert eager.p.isel(scene=1, y=slice(30, None)).isnull().all()
    xr.testing.assert_allclose(lazy.compute().transpose(*eager.p.dims), eager, rtol=1e-3, atol=1e-4)


def test_aligned_scenes_can_be_taken_together_or_compared():
    ds = made.study(sizes=[(20, 30)] * 4, observers=6, tasks=["free"]).isel(task=0)
    ds = ds.assign_coords(group=("observer", list("aaabbb")), kind=("scene", list("uvuv")))
    maps = mg.heatmap(ds)
    even = maps / maps.sum(["y", "x"])
    sides = xr.concat([even[0::2].sum("scene"), even[1::2].sum("scene")], xr.Variable("side", ["u", "v"]))
    for data in (ds, maps):
        together = mg.compare_groups(data, "group", over="scene")
        np.testing.assert_allclose(together.t, mg.compare_groups(even.sum("scene"), "group").t, atol=1e-3)
        np.testing.assert_allclose(
            mg.compare_groups(data, "kind").t, mg.compare_groups(sides, "side").t, atol=1e-3
        )


def test_maps_may_be_cropped_or_coarsened(planted):
    maps = (
        mg.heatmap(planted.isel(scene=0, task=0))
        .isel(x=slice(4, 24))
        .coarsen(x=2, y=2, boundary="trim")
        .mean()
    )
    test = mg.compare_groups(maps, "group")
    assert np.array_equal(test.x, maps.x) and test.p.sel(x=10, y=25, method="nearest") < 0.05


def test_a_trials_measures(tmp_path):
    ds = made.points([[(1, 1), (7, 9), (-5, 3)]], (20, 30))
    ds["fixation_duration"] = ds.fixation_x * 0 + [100, 300, 900]
    mg.write_dataset(ds.pad(fixation=(0, 2)), tmp_path / "padded.zarr")
    for data in (ds, mg.open_dataset(tmp_path / "padded.zarr")):
        assert trial_measures(data).to_dataarray().values.ravel().tolist() == [2, 200, 5]


def test_the_faces_have_mnes_largest_cluster(shared, tmp_path):
    """MNE 1.13's `permutation_cluster_test` gave these; benchmarks/groups.py compares every cluster."""
    table = pd.read_csv(shared / "data/faces/fixations.csv", dtype=str).query("task == '0deg'")
    table.to_csv(tmp_path / "f.csv", index=False)
    files = {"fixations": tmp_path / "f.csv", "observer_table": shared / "data/faces/observers.csv"}
    mg.ingest(tmp_path / "s.zarr", size=(390, 382), sigma_px=10, **files)
    ds = mg.open_dataset(tmp_path / "s.zarr")
    test = mg.compare_groups(ds, "culture", groups=["western", "east-asian"], mask=False, permutations=3)
    largest = clusters_of(test.compute().squeeze()).iloc[0]
    assert largest[["pixels", "mass", "peak_t", "x", "y"]].tolist() == pytest.approx(
        [2157, -5131, -3.265, 61, 289], rel=2e-4
    )


def test_conditions_count_once_in_a_map_however_many_trials_each_group_has():
    rng, tasks = np.random.default_rng(0), ["easy", "easy#2", "easy#3", "hard", "hard#2", "hard#3"]
    took_part = np.repeat([[1, 1, 1, 1, 0, 0], [1, 0, 0, 1, 1, 1]], 5, axis=0)[None, ..., None]
    x, y = rng.normal(np.repeat([10, 30], 3)[:, None], 2, (1, 10, 6, 20)), rng.normal(10, 2, (1, 10, 6, 20))
    dims = ("scene", "observer", "task", "fixation")
    gaze = {
        "fixation_x": (dims, np.where(took_part, x, np.nan)),
        "fixation_y": (dims, np.where(took_part, y, np.nan)),
    }
    labels = {"scene": ["a"], "observer": [*"0123456789"], "task": tasks, "g": ("observer", [*"aaaaabbbbb"])}
    ds = xr.Dataset(gaze, labels | {"height": ("scene", [20]), "width": ("scene", [40])}, {"sigma_px": 2})
    for data in (ds, mg.heatmap(ds)):
        result = mg.compare_groups(data, "g", over="task")
        np.testing.assert_allclose(
            [result[side][..., :20].sum() for side in ("mean_a", "mean_b")], 0.5, atol=1e-3
        )


def test_areas_meet_on_shared_scenes_and_pairs_of_people_are_not_averaged_unasked():
    values = (
        np.random.default_rng(0).normal(size=(2, 4, 1)).repeat(2, axis=2) + np.array([0, 9])[:, None, None]
    )
    values[1, :, 0] = np.nan
    coords = {"scene": ["a", "b"], "observer": [*"wxyz"], "area": ["here", "everywhere"]}
    assert mg.compare_groups(xr.DataArray(values, coords), "area").difference == 0
    pairs = xr.DataArray(np.eye(4), {"g": ("observer", [*"aabb"])}, ("observer", "predictor"))
    with pytest.raises(mg.InputError, match="larger group looks more alike"):
        mg.compare_groups(pairs, "g")
    assert mg.compare_groups(pairs, "g", over="predictor").difference == 0
