"""Every public operator and command, on one simulated scene and on thousands, through each interface."""

import logging
import shutil

import xarray as xr
from distributed import Client, LocalCluster

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Cells, timed, workload
from benchmarks.start import python

MANY, SIZE = 2000, (120, 160)
FITTED = ("calibrate", "evaluate")  # They need four scenes in place of one.
BOX = {"box": (10, 10, 90, 70)}


def band(ds):
    return ds.cube.isel(band=3, drop=True)


def fresh(path):
    shutil.rmtree(path, ignore_errors=True)
    return path


# A function of the dataset and of a free path, and the command that does the same.
CALLS = {
    "open_dataset": (lambda ds, out: None, None),
    "describe": (lambda ds, out: mg.describe(ds), "info"),
    "write_dataset": (lambda ds, out: mg.write_dataset(ds, out), None),
    "verify": (lambda ds, out: mg.verify(ds.encoding["source"]), "verify"),
    "export_maps": (lambda ds, out: mg.export_maps(mg.heatmap(ds, pool="observer"), out), "export OUT"),
    "quality": (lambda ds, out: mg.quality(ds), None),
    "exclude": (lambda ds, out: mg.exclude(ds, min_valid_share=0.9).fixation_x, None),
    "detect_fixations": (lambda ds, out: mg.detect_fixations(ds).fixation_x, None),
    "weights.order_decay": (lambda ds, out: mg.weights.order_decay(ds), None),
    "weights.consensus": (lambda ds, out: mg.weights.consensus(ds), None),
    "heatmap": (lambda ds, out: mg.heatmap(ds), None),
    "volume": (lambda ds, out: mg.volume(ds, [0, 500, 3000]), None),
    "center_bias": (lambda ds, out: mg.center_bias(ds), None),
    "score": (lambda ds, out: mg.score(mg.center_bias(ds), ds), "score center-bias"),
    "gold_standard": (lambda ds, out: mg.gold_standard(ds), None),
    "calibrate": (lambda ds, out: mg.calibrate(band(ds), ds), None),
    "evaluate": (lambda ds, out: mg.evaluate(ds, ["signature"]), "evaluate signature"),
    "compare": (lambda ds, out: mg.compare(band(ds), mg.heatmap(ds, pool="observer")), None),
    "contrast": (lambda ds, out: mg.contrast(mg.center_bias(ds), ds, "order_decay"), "contrast center-bias"),
    "agreement": (lambda ds, out: mg.agreement(ds), "agreement"),
    "consistency, fit_decay": (lambda ds, out: mg.fit_decay(mg.consistency(ds)), "consistency"),
    "aoi": (lambda ds, out: mg.aoi(ds, BOX), None),
    "saccades": (lambda ds, out: mg.saccades(ds), None),
    "scanpath_similarity": (lambda ds, out: mg.scanpath_similarity(ds), "scanpaths"),
    "rgb": (lambda ds, out: mg.rgb(ds), None),
    "normalize": (lambda ds, out: mg.normalize(ds), None),
    "gaussian_filter": (lambda ds, out: mg.gaussian_filter(ds, 3), None),
    "resize": (lambda ds, out: mg.resize(ds, scale=0.5).cube, None),
    "tile": (lambda ds, out: mg.tile(ds).cube, None),
    "complexity": (lambda ds, out: mg.complexity(mg.rgb(ds)), "complexity"),
    "predict": (lambda ds, out: mg.predict(mg.rgb(ds), "signature"), "predict OUT --model signature"),
    "sweep": (lambda ds, out: mg.sweep(ds, out, models=["signature"]), "sweep OUT --models signature"),
}


def finish(result):
    if isinstance(result, xr.Dataset | xr.DataArray):
        (result.max(["y", "x"], skipna=False) if "y" in result.dims else result).compute()


def stores(options):
    def make(n):
        return lambda: mg.simulate.study(n, SIZE, observers=5, tasks=["free"], fixations=10)

    return [inputs.built(options, f"simulated-whole-{n}", make(n)) for n in (1, 4, MANY)]


@workload
def interfaces(options):
    (single, few, many), out = stores(options), options.work / "out"
    yield Cells(
        "Function",
        "1 scene",
        f"{MANY:,} scenes",
        "On 2 workers",
        "Command, 1 scene",
        f"Command, {MANY:,}",
        head=True,
    )
    quiet = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.ERROR}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **quiet) as local,
        Client(local, set_as_default=False) as client,
    ):
        for name, (call, command) in CALLS.items():

            def run(store, call=call):
                return lambda: finish(call(mg.open_dataset(store), fresh(out)))

            def typed(store, command=command):
                first, *rest = command.replace("OUT", "\0").split()
                fresh(out)
                return timed(
                    python("-m", "msgaze", first, store, *(out if a == "\0" else a for a in rest)), 1
                )[0]

            one = few if name in FITTED else single
            timed(run(one), 4, client)  # The workers load their compiled code.
            times = [timed(run(one))[0], timed(run(many), 1)[0], timed(run(many), 1, client)[0]]
            yield Cells(f"`{name}`", *times, *(typed(store) if command else None for store in (one, many)))
    fresh(out)
