"""One person's gaze in one task, as the files of a BIDS run."""

import gzip
import json
import math
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.readers.trackers.physio import FIXATION_COLUMNS, FORMULA, OWN_KEY

_DIGITS = 6  # Of a time in ms.
_FRAME = "in pixels of the image that was shown, from its top-left corner, with y down"
_COLUMNS: dict[str, dict[str, str]] = {
    "scene": {"Description": "The name of the image that was shown"},
    "image_width": {"Description": "The image's width", "Units": "pixel"},
    "image_height": {"Description": "The image's height", "Units": "pixel"},
    "px_per_degree": {"Description": "The image's pixels in a degree of visual angle"},
    "excluded": {"Description": "1 where a rule on the recording's quality takes the trial out"},
    "drift_x": {"Description": "The offset that was subtracted from x", "Units": "pixel"},
    "drift_y": {"Description": "The offset that was subtracted from y", "Units": "pixel"},
    "fixation_x": {
        "Description": f"The fixation's x {_FRAME}; n/a for a trial without any",
        "Units": "pixel",
    },
    "fixation_y": {"Description": f"The fixation's y {_FRAME}", "Units": "pixel"},
    "fixation_onset": {"Description": "The fixation's start, from the image's onset", "Units": "ms"},
    "fixation_duration": {"Description": "The fixation's duration", "Units": "ms"},
}


class Run:
    """Takes a trial at a time, and lays the trials end to end. Samples go straight to the disk."""

    def __init__(self, stem: Path, person: str, task: str, ordered: bool) -> None:
        self._stem, self.trials = stem, 0
        self._about = {"TaskName": task.partition("#")[0] or task}
        self._own = {OWN_KEY: {"Observer": person, "Task": task, "FixationsInOrder": ordered}}
        self._clock, self._start, self._pupil = 0.0, math.nan, ""
        self._steps: list[float] = []
        self._showings: list[dict[str, Any]] = []
        self._fixations: list[tuple[dict[str, Any], dict[str, np.ndarray]]] = []
        self._columns: list[str] = []
        self._labelled = False
        stem.parent.mkdir(parents=True, exist_ok=True)

    def _path(self, ending: str) -> Path:
        return self._stem.with_name(
            f"{self._stem.name}_{'recording-eye1_' * ending.startswith('physio')}{ending}"
        )

    def add(self, scene: dict[str, Any], trial: dict[str, np.ndarray]) -> None:
        self.trials += 1
        about = scene | {
            name: trial[name] + 0 for name in ("excluded", "drift_x", "drift_y") if name in trial
        }
        if "gaze_t" in trial and (timed := np.isfinite(trial["gaze_t"])).any():
            self._add_samples(
                about, {name: v[timed] for name, v in trial.items() if name.startswith("gaze_")}
            )
        elif "fixation_x" not in trial:
            self.trials -= 1
        if "fixation_x" in trial:
            placed = np.isfinite(trial["fixation_x"])
            columns = {name: trial[name][placed] for name in FIXATION_COLUMNS.values() if name in trial}
            self._fixations.append(
                (about, columns if placed.any() else {n: np.full(1, np.nan) for n in columns})
            )

    def _add_samples(self, about: dict[str, Any], samples: dict[str, np.ndarray]) -> None:
        t = samples["gaze_t"].astype(float)
        if ((steps := np.diff(t)) < 0).any():
            raise InputError(
                f"Time runs backwards within a trial of {self._stem.name}. Sort its samples by gaze_t."
            )
        step = steps[steps <= 1.5 * np.median(steps)].mean() if steps.any() else math.nan
        self._steps += [step] * bool(steps.any())
        onset = math.ceil(self._clock - min(t[0], 0))  # In whole ms, so that seconds give it exactly.
        stamps = np.round(np.append(t, t[-1] + np.nan_to_num(step, nan=1.0)) + onset, _DIGITS)
        self._start, self._clock = np.fmin(self._start, stamps[0]), max(stamps[-1], onset + 1)
        self._showings.append({"onset": onset / 1000, "duration": (self._clock - onset) / 1000} | about)
        lost = ~np.isfinite(samples["gaze_x"] + samples["gaze_y"])
        positions = [np.where(lost, np.nan, samples[name]) for name in ("gaze_x", "gaze_y")]
        columns = dict(
            zip(("timestamp", "x_coordinate", "y_coordinate"), (stamps[:-1], *positions), strict=True)
        )
        columns |= self._pupil_of(samples)
        columns |= (
            {"one_eye": (samples["gaze_one_eye"] == 1).astype(np.int8)} if "gaze_one_eye" in samples else {}
        )
        self._columns = list(columns)
        _append(self._path("physio.tsv"), list(columns.values()))
        if "gaze_event" in samples:
            self._add_labels(
                stamps, samples["gaze_event"], samples.get("gaze_fixation", samples["gaze_event"])
            )

    def _pupil_of(self, samples: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        sizes = {kind: samples[v.name] for kind, v in schema.PUPILS.items() if v.name in samples}
        kinds = {kind for kind, size in sizes.items() if np.isfinite(size).any()} | {self._pupil} - {""}
        if len(kinds) > 1:
            raise InputError(
                f"{self._stem.name} has pupil sizes as {' and as '.join(sorted(kinds))}, and BIDS has one unit for a "
                "file. Drop one of those variables."
            )
        self._pupil = next(iter(kinds), "")
        return {"pupil_size": sizes[self._pupil or next(iter(sizes))]} if sizes else {}

    def _add_labels(self, stamps: np.ndarray, event: np.ndarray, numbers: np.ndarray) -> None:
        event = np.nan_to_num(event).astype(int)
        first = np.flatnonzero(
            np.append(True, (np.diff(event) != 0) | (np.diff(np.nan_to_num(numbers)) != 0))
        )
        kinds, seconds = (
            np.array(schema.EVENTS)[event[first]],
            np.diff(stamps[first], append=stamps[-1]) / 1000,
        )
        told = np.isin(kinds, ("fixation", "saccade", "blink"))
        self._labelled |= bool(told.any())
        if told.any():
            columns = [stamps[first], np.round(seconds, _DIGITS + 3), kinds]
            _append(self._path("physioevents.tsv"), [column[told] for column in columns])

    def close(self, attrs: Mapping[Any, Any]) -> None:
        if self._showings:
            self._write_table("events", pd.DataFrame(self._showings), {})
            self._write_series("physio", self._about_samples())
        if self._labelled:
            sidecar = {"Columns": ["onset", "duration", "trial_type"], "OnsetSource": "timestamp"}
            self._write_series(
                "physioevents", sidecar | {"Description": "The tracker's own labels of the samples"}
            )
        if self._fixations:
            abouts, columns = zip(*self._fixations, strict=True)
            rows = pd.DataFrame(abouts).take(
                np.repeat(range(len(abouts)), [len(c["fixation_x"]) for c in columns])
            )
            rows = rows.assign(**{name: np.concatenate([c[name] for c in columns]) for name in columns[0]})
            found = {"FixationDetection": attrs["detection"]} if "detection" in attrs else {}
            self._write_table("beh", rows, found | self._own)

    def _about_samples(self) -> dict[str, Any]:
        sidecar = {
            "PhysioType": "eyetrack",
            "SamplingFrequency": round(1000 / float(np.median(self._steps or [1])), 3),
            "StartTime": self._start / 1000,
            "Columns": self._columns,
            "RecordedEye": "cyclopean",
            "RecordedEyeDescription": "The mean of the eyes that were read, which may be a single one",
            "SampleCoordinateSystem": "custom",
            "SampleCoordinateSystemDescription": f"Gaze {_FRAME}",
            "timestamp": {
                "Description": "Time on a clock on which the trials follow each other",
                "Units": "ms",
            },
            **{
                f"{axis}_coordinate": {"Description": f"Gaze {axis} {_FRAME}", "Units": "pixel"}
                for axis in "xy"
            },
        }
        if "pupil_size" in self._columns:
            pupil = schema.PUPILS[self._pupil or "size"]
            unit = {"mm": "mm", "px": "pixel"}.get(pupil.units, "arbitrary")
            sidecar["pupil_size"] = {"Description": f"The {pupil.description}", "Units": unit}
        if "one_eye" in self._columns:
            sidecar["one_eye"] = {
                "Description": "1 where there is no size because one of two pupils was lost"
            }
        return sidecar | self._own

    def _write_table(self, suffix: str, table: pd.DataFrame, sidecar: dict[str, Any]) -> None:
        write_tsv(self._path(f"{suffix}.tsv"), table)
        described = {name: _COLUMNS[name] for name in table if name in _COLUMNS}
        write_json(self._path(f"{suffix}.json"), self._about | described | sidecar)

    def _write_series(self, suffix: str, sidecar: dict[str, Any]) -> None:
        plain = self._path(f"{suffix}.tsv")
        # The gzip header gets neither a name nor a time, which BIDS counts as a leak.
        with (
            plain.open("rb") as source,
            self._path(f"{suffix}.tsv.gz").open("wb") as file,
            gzip.GzipFile("", "wb", 1, file, mtime=0) as packed,
        ):
            shutil.copyfileobj(source, packed)
        plain.unlink()
        write_json(self._path(f"{suffix}.json"), self._about | sidecar)


def _append(path: Path, columns: list[np.ndarray]) -> None:
    """Add rows to a table without a header. Numbers get the fewest digits that read back as the same."""
    texts = [pc.fill_null(pa.array(column, from_pandas=True).cast(pa.string()), "n/a") for column in columns]
    with path.open("a", encoding="utf-8", newline="") as file:
        file.write("\n".join([*pc.binary_join_element_wise(*texts, "\t").to_pylist(), ""]))


def as_cell(value: object) -> str:
    """Text on one line. What a spreadsheet would run as a formula gets a leading apostrophe."""
    return FORMULA.sub("'", " ".join(str(value).replace("\t", " ").splitlines()))


def write_tsv(path: Path, table: pd.DataFrame) -> None:
    texts = table.select_dtypes(exclude="number")
    table = table.assign(**{name: texts[name].map(as_cell, na_action="ignore") for name in texts})
    table = table.rename(columns=as_cell)
    table.to_csv(path, sep="\t", na_rep="n/a", index=False, lineterminator="\n")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2, ensure_ascii=False) + "\n", "utf-8")
