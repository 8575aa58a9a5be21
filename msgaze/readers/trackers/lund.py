"""The recordings of Andersson et al. (2017), whose labels are an expert coder's."""

from pathlib import Path

import numpy as np
import pandas as pd

from msgaze.core.errors import reading
from msgaze.readers.images.formats import load_structs
from msgaze.readers.trackers import recording as rec
from msgaze.readers.trackers.hints import Options


def read_samples(path: Path, _: Options) -> rec.Recording:
    with reading(path, "a Lund recording (a struct ETdata)"):
        t, wide, high, x, y, label = np.array(load_structs(path)["ETdata"]["pos"], float).T.copy()
    lost = (x == 0) & (y == 0)
    x[lost] = y[lost] = np.nan
    event = rec.event_codes(pd.Series(label).map({1: "fixation", 2: "saccade", 5: "blink"}).fillna("other"))
    samples = {"t": t / 1000, "x": x, "y": y, "event": event, "fixation": rec.number_runs(event)}
    samples["pupil_diameter"] = np.where(lost | (wide * high <= 0), np.nan, (wide + high) / 2).astype(
        np.float32
    )
    recording = rec.Recording(str(path), samples, pd.DataFrame({"n": [len(t)]}, [1]))
    rec.from_onsets(recording, t[:1] / 1000)
    return recording
