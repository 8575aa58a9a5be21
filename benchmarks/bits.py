"""Calibration and the gold standard."""

import contextlib
import io
import logging
import warnings

import numpy as np
from distributed import Client, LocalCluster
from scipy.optimize import minimize

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Row, agree, isolated, peak_gb, sample, timed, workload
from benchmarks.scale import repeated
from benchmarks.scoring import SCORE


def _reduced(maps):
    return maps.max(["y", "x"], skipna=False).compute()


@workload
def calibrate(options):
    store, name = inputs.osie(options)
    ds = mg.open_dataset(store)
    stored = inputs.built(options, f"bms-{name}", lambda: mg.predict(ds, "bms").to_dataset(name="maps"))
    maps = mg.read_maps(stored, like=ds)
    score = timed(lambda: mg.score(maps, ds, metrics=SCORE).compute())[0] / ds.sizes["scene"]
    for folds, targets in ((1, {"must": 1 / 10, "goal": 1 / 4}), (5, {})):
        seconds = timed(lambda folds=folds: _reduced(mg.calibrate(maps, ds, folds=folds)), 2)[0]
        yield Row(f"calibrate, `bms` on {name}, folds={folds}", seconds / ds.sizes["scene"], score, **targets)


def _peer(ds, scenes):
    """pysaliency's cross-validated gold standard on some scenes, with msgaze's centre bias in its mixture."""
    with warnings.catch_warnings(action="ignore"):
        import pysaliency
        from pysaliency import baseline_utils as peer
    bias, one = mg.center_bias(ds).isel(scene=scenes).values.astype(float), ds.isel(scene=scenes, task=0)
    on = mg.weights.on_image(one).values
    scene, observer, _ = np.nonzero(on)
    x, y = (np.floor(one[name].values[on]) for name in ("fixation_x", "fixation_y"))
    stimuli = pysaliency.Stimuli([np.full(plane.shape, i, np.uint8) for i, plane in enumerate(bias)])

    class Bias(pysaliency.Model):
        def _log_density(self, stimulus):
            return np.log(bias[stimulus[0, 0]] / bias[stimulus[0, 0]].sum())

    with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
        fixations = pysaliency.Fixations.create_without_history(x, y, scene, observer)
        folds = peer.ScikitLearnImageSubjectCrossValidationGenerator(stimuli, fixations)
        models = {"bias": Bias(), "uniform": pysaliency.UniformModel()}
        return peer.CrossvalMultipleRegularizations(stimuli, fixations, models, folds), on.sum(axis=(1, 2))


@workload
def gold_standard(options):
    store, name = inputs.osie(options)
    seconds, ours = timed(lambda: mg.gold_standard(mg.open_dataset(store)).compute(), 2)
    ds, scenes = mg.open_dataset(store).drop_dims(["y", "x"]), sample(ours.sizes["scene"], 5, options)
    # pysaliency lets mass leave the image, and msgaze reflects it. A margin keeps the gaze off all edges.
    margin, sigma = 100, ours.sigma_px.item()
    wide = ds.assign(fixation_x=ds.fixation_x + margin, fixation_y=ds.fixation_y + margin)
    wide = wide.assign_coords(height=ds.height + 2 * margin, width=ds.width + 2 * margin)
    shares = [ours[f"{part}_share"].item() for part in ("others", "bias", "uniform")]
    same = mg.gold_standard(wide, sigma_px=sigma, shares=shares).ig.isel(scene=scenes, task=0)
    warnings.simplefilter("ignore", DeprecationWarning)
    peer, counts = _peer(wide, scenes)
    theirs = peer.score(np.log10(sigma / wide.width[0].item()), *np.log10(shares[1:]))
    agree("gold standard", np.average(same, weights=counts), theirs, 5e-4)
    peer = _peer(ds, scenes)[0]
    took, fit = timed(lambda: minimize(lambda at: -peer.score(*at), [-1.5, -1, -2], method="Nelder-Mead"), 1)
    note = f"{fit.nfev} evaluations; {abs(np.average(same, weights=counts) - theirs):.1g} bits apart at equal settings"
    yield Row(
        f"gold standard, {name}",
        seconds / ds.sizes["scene"],
        took / len(scenes),
        must=50,
        goal=150,
        note=note,
    )


def _evaluate(gaze, cubes, workers):
    """The time, and the peak memory of the largest process."""
    ds = repeated(gaze, cubes)

    def run():
        return mg.evaluate(ds, [ds.cube.isel(band=3, drop=True)], metrics="ig")

    if not workers:
        return timed(run, 1)[0], peak_gb()
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=workers, threads_per_worker=1, **quiet) as local, Client(local) as client:
        return timed(run, 1, client)[0], max(peak_gb(), *client.run(peak_gb).values())


@workload
def evaluate_tenfold(options):
    cubes = inputs.simulated(options, 1000, (240, 320), fixations=13, cube=True)
    gaze = inputs.simulated(options, 10_000, (240, 320), fixations=13)
    for workers, where in ((0, "one thread"), (2, "two workers")):
        (base, small), (seconds, peak) = (
            isolated(_evaluate, one, cubes, workers)[0] for one in (cubes, gaze)
        )
        note = f"{peak:.2f} GB; {seconds / base:.1f} times the time of 1,000, and {peak / small:.2f} times the memory"
        holds = seconds <= 11 * base and peak <= 1.25 * small
        yield Row(
            f"evaluate in bits, 10,000 simulated scenes, {where}", seconds, unit="run", note=note, holds=holds
        )
