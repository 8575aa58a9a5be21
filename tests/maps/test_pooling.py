"""`pool=` and `between=` with coordinates, against selecting each group by hand."""

import made
import numpy as np
import pytest
import xarray as xr

import msgaze as mg
from msgaze.core import repeats
from msgaze.maps.conditions import as_one_trial

METRICS, DECAY = ["auc", "nss", "cc"], "order_decay(p=40)"


@pytest.fixture(scope="module")
def ds():
    ds = made.study(sizes=[(21, 30)] * 3, observers=5, tasks=("free", "search", "free#2"))
    recorded = np.ones((3, 5, 3), bool)
    recorded[0, [0, 2], 1] = recorded[1, 1, 2] = False
    ds = ds.assign(recorded=(("scene", "observer", "task"), recorded))
    return ds.assign_coords(group=("observer", ["b", "a", "b", "", "a"]), kind=("scene", ["u", "v", "u"]))


def test_labels_say_what_is_a_repeat():
    conditions, numbers = repeats.parsed(["a", "a#2", "a#10", "set#2", "a#1", "a#02", "a#2#2"])
    assert conditions.tolist() == ["a", "a", "a", "set#2", "a#1", "a#02", "a#2"]
    assert numbers.tolist() == [1, 2, 10, 1, 1, 1, 2]


@pytest.mark.parametrize("lazy", [False, True])
def test_heat_maps_are_the_sums_of_their_members(ds, lazy, no_compute):
    each = mg.heatmap(ds, weights=DECAY)
    with no_compute():
        given = ds.chunk(scene=2).assign_coords(ds.coords) if lazy else ds
        pooled = mg.heatmap(given, weights=DECAY, pool=["group", "condition"])
        kinds = mg.heatmap(given, weights=DECAY, pool=["kind", "observer"])
        whole = mg.heatmap(given, weights=DECAY, pool=["scene", "task", "group"])
    assert pooled.group.values.tolist() == ["a", "b"] and pooled.kind.dims == ("scene",)
    expected = each.isel(observer=[0, 2], task=[0, 2]).sum(["observer", "task"])
    np.testing.assert_allclose(pooled.sel(group="b", condition="free"), expected, atol=1e-6)
    assert pooled.sel(group="b", condition="search", scene="s0").isnull().all()
    np.testing.assert_allclose(kinds.sel(kind="u"), each[[0, 2]].sum(["scene", "observer"]), atol=1e-6)
    np.testing.assert_allclose(
        whole.sel(group="a"), each[:, [1, 4]].sum(["scene", "observer", "task"]), atol=1e-6
    )


def test_scores_are_those_of_each_group_alone(ds):
    maps = made.maps(ds)
    ours = mg.score(maps, ds, metrics=[*METRICS, "sauc"], pool=["group", "condition"])
    alone = mg.score(maps, ds.isel(observer=[1, 4], task=[0, 2]), metrics=METRICS, pool=["observer", "task"])
    for name in METRICS:
        np.testing.assert_allclose(ours[name].sel(group="a", condition="free"), alone[name], rtol=1e-5)
    assert not ours.took_place.sel(scene="s0", group="b", condition="search") and ours.took_place.sum() == 11
    finished = ds.drop_dims("fixation").assign(heatmap=mg.heatmap(ds))
    from_maps = mg.score(maps, finished, metrics="cc", pool=["group", "condition"]).cc
    np.testing.assert_allclose(from_maps.transpose(*ours.cc.dims), ours.cc, atol=1e-5)


def test_groups_and_kinds_of_scene_predict_each_other(ds):
    ours = mg.agreement(ds, between="group", metrics=METRICS).sel(group="a", predictor="b")
    theirs = mg.heatmap(ds.isel(observer=[0, 2]), pool="observer")
    np.testing.assert_allclose(
        ours.nss, mg.score(theirs, ds.isel(observer=[1, 4]), metrics="nss").nss, rtol=1e-4
    )
    kinds = mg.agreement(
        ds.chunk(scene=1), between="kind", pool=["observer", "task"], metrics=["nss", "sauc"]
    ).compute()
    other = mg.heatmap(ds, pool=["observer", "task"])[[0, 2]].sum("scene")
    expected = mg.score(other, ds.isel(scene=1), pool=["observer", "task"], metrics="nss").nss
    assert kinds.nss.sel(kind="v", predictor="u") == pytest.approx(float(expected), rel=1e-4)


def test_slots_are_pooled_by_who_fills_them(ds):
    group = np.array([list("aabb_"), list("babab"), list("bbbb_")], object)
    crowd = ds.assign_coords(
        person=(("scene", "observer"), group + list("12345")), group=(("scene", "observer"), group)
    )
    each = mg.heatmap(crowd)
    expected = each.where(each.group == "a").sum("observer", min_count=1)
    np.testing.assert_allclose(
        mg.heatmap(crowd.chunk(scene=1), pool="group").sel(group="a"), expected, atol=1e-6
    )
    with pytest.raises(mg.InputError, match="slot"):
        mg.heatmap(crowd, pool="scene")


def test_repeats_as_one_trial_keep_the_weights_of_their_own_order(ds):
    study = ds.assign_attrs(weight=DECAY)
    joined, weights = as_one_trial(study)
    expected = repeats.as_tasks(mg.heatmap(study, pool="condition"))
    xr.testing.assert_allclose(mg.heatmap(joined, weights=weights).variable, expected.variable, atol=1e-6)
    assert mg.agreement_conditions(ds, metrics="nss").condition.values.tolist()[:3] == [
        "free",
        "search",
        "tasks, pooled",
    ]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ds: mg.heatmap(ds, pool="grop"), "Did you mean 'group'"),
        (lambda ds: mg.heatmap(ds, pool=["condition", "repeat"]), "both describe the tasks"),
        (lambda ds: mg.heatmap(made.study(), pool="scene"), "one size"),
        (lambda ds: mg.score(made.maps(ds), ds, pool="kind"), "scenes cannot be pooled"),
    ],
)
def test_what_cannot_be_pooled_is_refused(ds, call, message):
    with pytest.raises(mg.InputError, match=message):
        call(ds)
