"""Fixation detection beside pymovements, and ingest beside pandas."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import msgaze as mg
from benchmarks import inputs
from benchmarks.harness import Row, agree, isolated, sample, timed, workload


@workload
def detection(options):
    import pymovements as pm
    from pymovements.transforms.numpy import pos2vel

    def make():  # 173 scenes x 10 observers x 5,800 samples at 1 kHz: 10 million.
        ds = mg.simulate.study(173, (1029, 1228), tasks=["free"], rate_hz=1000)[
            ["gaze_x", "gaze_y", "gaze_t"]
        ].compute()
        # The peer neither fills gaps nor smooths as Tobii does, so the signal is made whole and quiet.
        for name in ("gaze_x", "gaze_y"):
            rows = pd.DataFrame(ds[name].values.reshape(-1, ds.sizes["sample"]).T).ffill().bfill()
            ds[name].values = (
                rows.rolling(9, center=True, min_periods=1).mean().to_numpy().T.reshape(ds[name].shape)
            )
        return ds

    store = inputs.built(options, "samples-10M", make)
    ds = mg.open_dataset(store).compute()
    degrees = np.stack([ds.gaze_x, ds.gaze_y], axis=-1).reshape(-1, ds.sizes["sample"], 2) / float(
        ds.px_per_degree[0]
    )
    peers = {
        "ivt": lambda xy: pm.events.ivt(pos2vel(xy, 1000), velocity_threshold=30, minimum_duration=60),
        "idt": lambda xy: pm.events.idt(xy, dispersion_threshold=1, minimum_duration=100),
    }
    for method, most, must, goal in (("ivt", 1730, 3, 10), ("idt", 20, 100, 300), ("auto", 0, None, None)):
        seconds, found = timed(
            lambda m=method: mg.detect_fixations(mg.open_dataset(store), m).fixation_duration.values
        )
        row = Row(
            f"detection, `{method}`, simulated", seconds / degrees[..., 0].size * 1e6, unit="million samples"
        )
        if most:
            trials = sample(len(degrees), most, options)
            total, theirs = timed(
                lambda m=method, trials=trials: [peers[m](degrees[i]).frame for i in trials], 1
            )
            counts = np.isfinite(found).sum(axis=-1).ravel()[trials]
            # The two differ by design in merging and in the velocity window, so only the counts can agree.
            agree(method, counts.sum() / sum(map(len, theirs)), 1, 0.03)
            row.peer, row.must, row.goal = total / len(trials) / degrees.shape[1] * 1e6, must, goal
        yield row


def _export(options):
    """A simulated Tobii Studio export of 1 GB, with as many unused columns as a full one has."""
    folder = options.work / "export-1GB"
    if not folder.exists():
        with tempfile.TemporaryDirectory(dir=options.work) as work:
            lab = Path(work, "lab")
            mg.simulate.write_files(mg.simulate.study(136, (48, 64), observers=1, tasks=["free"]), lab)
            path = lab / "simulated-free.tsv"
            rows = pd.read_csv(path, sep="\t", dtype=str).iloc[:, :-1]
            filler = np.random.default_rng(0).uniform(0, 999, (len(rows), 50)).round(2)
            rows = pd.concat([rows, pd.DataFrame(filler).add_prefix("Unused")], axis=1)
            header, body = rows.assign(ParticipantName="@").to_csv(sep="\t", index=False).split("\n", 1)
            with path.open("w") as file:
                file.write(header + "\n")
                for observer in range(-(-(10**9) // len(body))):
                    file.write(body.replace("@", f"P{observer}"))
            shutil.rmtree(lab / "captures")
            lab.rename(folder)
    return folder


def _ingest(recipe, store):
    mg.ingest(store, recipe=recipe, overwrite=True)  # Imports and compiles.
    shutil.rmtree(store)
    return timed(lambda: mg.ingest(store, recipe=recipe), 1, "threads")[0]


def _pandas(path):
    seconds, table = timed(lambda: pd.read_csv(path, sep="\t"), 1)
    return seconds, int(table["ValidityLeft"].count())


@workload
def ingest(options):
    folder, store = _export(options), options.work / "ingested.zarr"
    (folder / "recipe.toml").write_text(
        '[scenes]\nheight = 48\nwidth = 64\n[[gaze]]\npath = "simulated-free.tsv"\n'
    )
    seconds, peak = isolated(_ingest, folder / "recipe.toml", store)
    (theirs, samples), their_peak = isolated(_pandas, folder / "simulated-free.tsv")
    agree("samples", int(mg.open_dataset(store).gaze_t.count()), samples, 0)
    shutil.rmtree(store)
    note = f"two cores; {peak:.2f} GB; pandas {their_peak:.1f} GB"
    yield Row(
        "ingest, simulated 1 GB Tobii export", seconds, theirs, "run", must=1, note=note, holds=peak < 1.5
    )
