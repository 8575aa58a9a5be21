"""Comparing groups: the cluster test beside MNE's, and how often groups that do not differ are called different."""

import time

import dask
import numpy as np
import xarray as xr

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Cells, Row, agree, workload
from msgaze.studies.differences import ALPHA, trial_measures

PERMUTATIONS, SPLITS = 1000, 500


def _cpu_time(function, repeats=1):
    best = np.inf
    with dask.config.set(scheduler="synchronous"):
        for _ in range(repeats):
            start = time.process_time()
            result = function()
            best = min(best, time.process_time() - start)
    return best, result


def _faces(options):
    """The faces without a blind spot; a simulated study of their shape where they are not at hand."""
    folder, path = options.osie.parent / "faces", options.work / "faces.zarr"
    if not folder.is_dir():
        ds = mg.open_dataset(inputs.simulated(options, 1, (390, 382), observers=30, fixations=120, sigma=10))
        return ds.assign_coords(culture=("observer", ["a", "b"] * 15)), "simulated faces"
    if not path.exists():
        tables = {"fixations": folder / "fixations.csv", "observer_table": folder / "observers.csv"}
        mg.ingest(path, size=(390, 382), sigma_px=10, **tables)
    ds = mg.open_dataset(path)
    return ds.isel(task=ds.condition.values == "0deg"), "faces"


@workload
def cluster_test(options):
    from mne.stats import permutation_cluster_test, ttest_ind_no_p
    from scipy import stats

    ds, name = _faces(options)
    maps = mg.heatmap(ds, pool="task").isel(scene=0).astype(float).compute()
    sides = [side.values for _, side in (maps / maps.sum(["y", "x"])).groupby("culture")]
    settings = {"threshold": stats.t.isf(0.025, 28), "stat_fun": ttest_ind_no_p, "out_type": "indices"}
    with np.errstate(all="ignore"):
        peer, (t, clusters, _, null) = _cpu_time(
            lambda: permutation_cluster_test(
                sides, n_permutations=PERMUTATIONS, rng=0, buffer_size=None, verbose=False, **settings
            )
        )
    for mask, targets in ((False, {"must": 15, "goal": 40}), (True, {})):
        seconds, ours = _cpu_time(
            lambda mask=mask: mg.compare_groups(
                ds, "culture", mask=mask, permutations=PERMUTATIONS
            ).compute(),
            3,
        )
        ours = ours.squeeze()
        first = ours.cluster == 1
        note = f"largest: {int(first.sum()):,} px, mass {float(ours.t.where(first).sum()):,.0f}"
        note += f", p {float(ours.p.min()):.3f}"
        if not mask:
            agree("t", ours.t.fillna(0), np.nan_to_num(t), 1e-5)
            found = {tuple(np.flatnonzero(ours.cluster == i + 1)) for i in range(int(ours.cluster.max()))}
            assert found == {tuple(np.sort(np.ravel_multi_index(pixels, t.shape))) for pixels in clusters}
            # MNE keeps each permutation's largest signed mass, so its p covers one sign and is about half.
            mass = abs(float(ours.t.where(first).sum())) - 1e-3
            note += f"; MNE has the same {len(found)} clusters, and p {np.mean(np.abs(null) >= mass):.3f}"
        yield Row(f"cluster test, {name}, mask={mask}", seconds, peer, "test", note=note, **targets)


class _Rate(Cells):
    def __init__(self, name, p):
        share = np.mean(np.asarray(p) <= ALPHA)
        self.passed = 0.03 <= share <= 0.07
        super().__init__(name, f"{len(p)}", f"{share:.1%}" + ("" if self.passed else " **missed**"))


def _split(data, rng):
    return data.assign_coords(half=("observer", rng.permutation(np.arange(data.sizes["observer"]) % 2)))


@workload
def random_splits(options):
    """Each split of the maps takes another scene, so that the rate is that of the collection."""
    store, name = inputs.osie(options)
    ds = mg.open_dataset(store).isel(task=0).drop_vars(["cube", "heatmap"]).compute()
    yield Cells(f"Random halves of the observers of {name}", "Splits", "Called different", head=True)
    measures, rng = trial_measures(ds), np.random.default_rng(0)
    p = xr.concat([mg.compare_groups(_split(measures, rng), "half").p for _ in range(SPLITS)], "split")
    for metric in p.metric.values:
        yield _Rate(f"`{metric}`", p.sel(metric=metric).values)
    scenes = rng.permutation(ds.sizes["scene"])[:SPLITS]
    yield _Rate(
        "heat maps", [float(mg.compare_groups(_split(ds.isel(scene=i), rng), "half").p.min()) for i in scenes]
    )


@workload
def planted_difference(options):
    """One half gets a third of its fixations moved to one place, with a scatter of one sigma."""
    store, name = inputs.osie(options)
    ds = mg.open_dataset(store).isel(task=0).drop_vars(["cube", "heatmap"]).compute()
    rng, misses, scenes = np.random.default_rng(0), [], range(0, ds.sizes["scene"], 14)
    for i in scenes:
        scene = _split(ds.isel(scene=i), rng)
        place = rng.uniform(0.15, 0.85, 2) * (int(scene.width), int(scene.height))
        moved = (scene.half == 0) & (scene.fixation % 3 == 1) & scene.fixation_x.notnull()
        for variable, centre in zip(("fixation_x", "fixation_y"), place, strict=True):
            scene[variable] = scene[variable].where(~moved, rng.normal(centre, 24, moved.shape))
        test = mg.compare_groups(scene, "half").isel(x=int(place[0]), y=int(place[1]))
        misses.append(not (test.p <= ALPHA and test.t > 0))
    yield Cells(f"A difference planted in {name}", "Scenes", "Found at its place", head=True)
    yield Cells("a third of one half's fixations", f"{len(scenes)}", f"{len(scenes) - sum(misses)}")
