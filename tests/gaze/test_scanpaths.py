"""Saccades and scanpath similarity, against published values and slow, obvious versions."""

from itertools import pairwise, permutations, product

import made
import numpy as np
import pandas as pd
import pytest
from scipy.sparse.csgraph import csgraph_from_dense, shortest_path

import msgaze as mg
from msgaze.core import schema


def path(ds, scene, observer, task):
    """Rows of x, y and duration on the image."""
    one = ds.isel(scene=scene, observer=observer, task=task)
    rows = np.stack([one.fixation_x, one.fixation_y, one.fixation_duration], axis=1)
    return rows[((rows[:, :2] >= 0) & (rows[:, :2] < (int(one.width), int(one.height)))).all(axis=1)]


def slow_multimatch(a, b, diagonal):
    if min(len(a), len(b)) < 3:
        return [np.nan] * 5
    p, q = (rows[:, 0] + 1j * rows[:, 1] for rows in (a, b))
    u, v = np.diff(p), np.diff(q)
    cells = list(product(range(len(u)), range(len(v))))
    edges = [
        [abs(u[k] - v[n]) if (k - i, n - j) in ((0, 1), (1, 0), (1, 1)) else np.inf for k, n in cells]
        for i, j in cells
    ]
    before = shortest_path(csgraph_from_dense(edges, np.inf), indices=0, return_predecessors=True)[1]
    way = [len(cells) - 1]
    while way[-1]:
        way.append(before[way[-1]])
    i, j = np.array(cells)[way].T
    apart = [
        abs(u[i] - v[j]) / (2 * diagonal),
        abs(np.angle(np.exp(1j * (np.angle(u[i]) - np.angle(v[j]))))) / np.pi,
        abs(abs(u[i]) - abs(v[j])) / diagonal,
        abs(p[i] - q[j]) / diagonal,
        abs(a[i, 2] - b[j, 2]) / np.maximum(a[i, 2], b[j, 2]),
    ]
    return 1 - np.median(apart, axis=1)


def slow_scanmatch(a, b, size, grid, bin_ms, threshold, gap):
    s, t = (
        [
            (int(y * grid[0] / size[0]), int(x * grid[1] / size[1]))
            for x, y, ms in rows
            for _ in range(int(ms / bin_ms + 0.5) if bin_ms else 1)
        ]
        for rows in (a, b)
    )
    if not s or not t:
        return np.nan
    table = gap * np.add.outer(np.arange(len(s) + 1.0), np.arange(len(t) + 1))
    for i, j in product(range(len(s)), range(len(t))):
        near = threshold - np.hypot(s[i][0] - t[j][0], s[i][1] - t[j][1])
        table[i + 1, j + 1] = max(table[i, j] + near, table[i, j + 1] + gap, table[i + 1, j] + gap)
    return table[-1, -1] / (threshold * max(len(s), len(t)))


@pytest.mark.parametrize("seed", range(3))
def test_multimatch_is_the_shortest_path(seed):
    ds = made.study(seed, made.SIZES[:2], observers=3, n=9)
    found = mg.scanpath_similarity(ds).to_dataarray().values
    for scene, task, (a, b) in product(range(2), range(2), permutations(range(3), 2)):
        expected = slow_multimatch(
            path(ds, scene, a, task), path(ds, scene, b, task), np.hypot(*made.SIZES[scene])
        )
        np.testing.assert_allclose(found[:, scene, a, task, b], expected, atol=1e-12)
    assert np.isnan(np.diagonal(found, axis1=2, axis2=4)).all()


@pytest.mark.parametrize(
    ("seed", "grid", "bin_ms", "threshold", "gap"),
    [(0, (8, 12), 50, 3.5, 0), (1, (3, 2), None, 1.5, -0.5), (2, (5, 9), 300, 2, -3)],
)
def test_scanmatch_is_needleman_wunsch(seed, grid, bin_ms, threshold, gap):
    ds, options = (
        made.study(seed, made.SIZES[:2], 3),
        {"grid": grid, "bin_ms": bin_ms, "threshold": threshold, "gap": gap},
    )
    found = mg.scanpath_similarity(ds, "scanmatch", between="task", **options).scanmatch
    assert found.dims == ("scene", "observer", "task", "predictor") and found.predictor[1] == "search"
    for scene, who, (a, b) in product(range(2), range(3), permutations(range(2))):
        expected = slow_scanmatch(
            path(ds, scene, who, a), path(ds, scene, who, b), made.SIZES[scene], **options
        )
        np.testing.assert_allclose(found[scene, who, a, b], expected, atol=1e-12)


def test_multimatch_on_osie_is_that_of_multimatch_gaze(osie):
    found = mg.scanpath_similarity(mg.open_dataset(osie).sel(scene="1001", task="free"))
    found = found.sel(observer="01", predictor="02").to_dataarray()
    np.testing.assert_allclose(found, [0.92555, 0.71799, 0.94031, 0.86065, 0.65351], atol=5e-6)


@pytest.mark.parametrize("method", ["multimatch", "scanmatch"])
def test_a_copy_scores_one_and_no_trial_scores_nothing(method):
    ds = made.study(n=12).isel(observer=[0, 0, 1]).assign_coords(observer=["a", "copy", "absent"])
    ds = ds.assign(recorded=ds.fixation_x.any("fixation") & (ds.observer != "absent"))
    found = mg.scanpath_similarity(ds.assign_coords(age=("observer", [20, 30, 40])), method)
    np.testing.assert_allclose(found.sel(observer="a", predictor="copy").to_dataarray().fillna(1), 1)
    assert found.sel(predictor="absent").to_dataarray().isnull().all()
    assert found.took_place.sum() == 2 * 4 * 2 and found.age.dims == ("observer",)


def test_what_forms_no_scanpath_is_refused():
    ds = made.study()
    untimed = ds.drop_vars("fixation_duration")
    assert list(mg.scanpath_similarity(untimed)) == ["shape", "direction", "length", "position"]
    for function in (mg.saccades, mg.scanpath_similarity):
        with pytest.raises(mg.InputError, match="order of these fixations is unknown"):
            function(ds.assign_attrs(fixation_order="unknown"))
    for data, options, message in (
        (untimed, {}, "bin_ms=None"),
        (ds.assign(fixation_duration=ds.fixation_duration.shift(fixation=1)), {}, "scene s0 has no duration"),
        (ds, {"gap": 1}, "gap 0 or less"),
        (ds, {"grid": (0, 3)}, "grid must"),
        (ds, {"bin_ms": 1e-4}, "Raise bin_ms"),
        (ds.isel(observer=0), {}, "needs the dim `observer`"),
    ):
        with pytest.raises(mg.InputError, match=message):
            mg.scanpath_similarity(data, "scanmatch", **options)


def test_saccades_by_hand():
    corners = [(10, 10), (10, 13), (6, 13), (6, 3), (10, 0), (10, 0), (30, 0)]
    ds = made.points([corners], (20, 20)).assign_coords(px_per_degree=("scene", [2.0]))
    ds["fixation_onset"] = ds.fixation_x * 0 + np.arange(7) * 100
    found = mg.saccades(ds.assign(fixation_duration=ds.fixation_x * 0 + 70)).squeeze()
    np.testing.assert_array_equal(found.amplitude_px, [3, 4, 10, 5, 0, 20, np.nan])
    np.testing.assert_array_equal(found.amplitude_deg * 2, found.amplitude_px)
    np.testing.assert_allclose(found.direction_deg, [0, 90, 180, -126.869898, np.nan, -90, np.nan])
    np.testing.assert_array_equal(found.duration_ms, [30] * 6 + [np.nan])
    assert mg.saccades(ds.assign(recorded=(schema.TRIAL, [[[False]]]))).amplitude_px.isnull().all()


def test_saccades_are_those_that_gazepoint_exports(shared):
    rows = pd.read_csv(shared / "data/gazepoint/User 1_fixations.csv")
    ds = made.points([np.stack([rows.FPOGY * 1024, rows.FPOGX * 1280], axis=1)], (1024, 1280))
    found = mg.saccades(ds).squeeze().isel(fixation=slice(-1))
    np.testing.assert_allclose(found.amplitude_px, rows.SACCADE_MAG[1:], atol=0.05)
    np.testing.assert_allclose(found.direction_deg % 360, rows.SACCADE_DIR[1:], atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_visits_and_transitions_are_those_of_a_loop(seed):
    ds = made.study(seed, made.SIZES[:2], observers=2, n=25)
    boxes = {"left": (0, 0, 20, 99), "top": (0, 0, 99, 18), "corner": (0, 0, 12, 12)}
    names = ["visits", "transitions", "first_duration_ms", "dwell_share"]
    found = mg.aoi(ds, boxes, measures=names, weights="drop_first(2)")
    assert found.transitions.dims == (*schema.TRIAL, "area", "to_area")
    on = mg.weights.on_image(ds).values
    for index in np.ndindex(on.shape[:3]):
        x, y, ms = (ds[name].values[index][2:] for name in ("fixation_x", "fixation_y", "fixation_duration"))
        inside = [on[index][2:] & (x < right) & (y < bottom) for *_, right, bottom in boxes.values()]
        for i, a in enumerate(inside):
            assert found.visits.values[index][i] == sum(
                now and not before for before, now in pairwise([False, *a])
            )
            np.testing.assert_equal(found.first_duration_ms.values[index][i], next(iter(ms[a]), np.nan))
            whole = ms[on[index][2:]].sum() or np.nan
            np.testing.assert_allclose(found.dwell_share.values[index][i], ms[a].sum() / whole)
            for j, b in enumerate(inside):
                steps = [a[k] and b[k + 1] and (i == j or not (b[k] and a[k + 1])) for k in range(len(a) - 1)]
                assert found.transitions.values[index][i, j] == sum(steps)
