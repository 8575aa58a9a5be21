"""A tracker's table of samples, streamed into a Recording."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msgaze import schema
from msgaze.errors import InputError, choose
from msgaze.gaze.screen import Screen
from msgaze.readers import recording as rec
from msgaze.readers import trackers
from msgaze.readers.fixations import MS
from msgaze.readers.tables import Table, key

_LABELS = ("observer", "recording", "task", "scene", "trial")
_STARTS = ("imagestart", "imagestimulusstart")
_MARKER_MS = 100  # How far a start marker may lie from the first sample that names its image.


@dataclass(frozen=True)
class GazeOptions:
    """What a file does not say about itself. `read_gaze` describes each."""

    format: str | None = None
    screen: Screen | None = None
    eyes: str = "both"
    columns: Mapping[str, str] | None = None
    time_unit: str | None = None
    unit: str | None = None
    frame: str | None = None
    valid: Sequence[str | int] | None = None
    lost: Sequence[float] | None = None
    scene_variable: str | None = None
    decimal: str | None = None
    encoding: str | None = None


def read_export(path: Path, options: GazeOptions) -> rec.Recording:
    recognise = partial(trackers.recognise, format=options.format, mapped=options.columns or {})
    table = Table(path, recognise, decimal=options.decimal, encoding=options.encoding)
    names = ("time_unit", "unit", "frame", "valid", "lost")
    tracker = replace(table.found.tracker, **{n: v for n in names if (v := getattr(options, n)) is not None})
    at, eyes = table.found.at, _eyes(path, table.found, options.eyes)
    unused = {eye + axis for eye in trackers.EYES if eye not in eyes for axis in "xy"}
    numbers = {role: i for role, i in at.items() if role in trackers.NUMBERS and role not in unused}
    shares = tracker.unit == "norm" and tracker.frame == "screen"
    width, height = trackers.screen_size(path, options.screen) if shares else (1, 1)

    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    runs, markers = [], []
    for batch in table.batches(numbers, {role: i for role, i in at.items() if role in trackers.TEXTS}):
        if "marker" in batch:
            markers.append(
                batch.loc[
                    _is(batch["marker"], _STARTS), [n for n in ("t", "observer", "recording") if n in batch]
                ]
            )
        if len(batch := batch[_is_sample(batch)]):
            for row in batch.index[~np.isfinite(batch["t"])][:1]:
                raise InputError(
                    f"{path}, row {row}: {table.names[at['t']]} is empty. Correct or remove the row."
                )
            runs.append(_runs(batch))
            for name, values in _samples(batch, tracker, eyes).items():
                parts[name].append(values)
    if not runs:
        raise InputError(f"{path} holds no gaze samples, only events. Export it with the gaze data.")
    samples = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    notes = [f"{path.name}: read as {tracker.title}"]
    scale = MS[choose("time unit", tracker.time_unit or _time_unit(path, samples["t"], notes), MS)]
    samples["t"] *= scale
    _refuse_fixation_list(path, samples)
    if "event" in samples and "fixation" not in samples:
        samples["fixation"] = rec.number_runs(samples["event"])
    samples["x"] *= width
    samples["y"] *= height

    frame = "screen" if tracker.frame == "screen" else "image" if tracker.unit == "px" else "image-norm"
    recording = _into_trials(rec.Recording(str(path), samples, pd.concat(runs), frame, notes))
    starts = pd.concat(markers) if markers else pd.DataFrame({"t": []})
    recording = _on_media(_with_onsets(recording, starts.assign(t=starts["t"] * scale)), tracker)
    rec.apply_eye_rule(recording, options.eyes, recording.trials["session"].to_numpy())
    rec.from_onsets(recording, recording.trials["onset"].to_numpy(), recording.samples.pop("row"))
    for name in ("observer", "task"):
        for row in (
            recording.trials.index[recording.trials[name] == ""][:1] if name in recording.trials else ()
        ):
            raise InputError(
                f"{path}, row {row}: {table.names[at[name]]} is empty. Fill it in, or remove the row."
            )
    person = next(
        (row[1] for row in table.preamble if len(row) > 1 and key(row[0]) == "participant" and row[1]), None
    )
    if person and "observer" not in at:
        recording.trials["observer"] = person.strip()
    return recording


def _eyes(path: Path, layout: trackers.Layout, rule: str) -> list[str]:
    apart = [eye for eye in layout.eyes if eye]
    if rule in ("left", "right") and f"{rule}_" not in apart:
        raise InputError(f"{path} has no positions for the {rule} eye alone. Use eyes = 'both'.")
    return (
        [f"{rule}_"]
        if rule in ("left", "right")
        else apart
        if len(apart) == 2 or "" not in layout.eyes
        else [""]
    )


def _is(column: pd.Series, values: Sequence[Any]) -> np.ndarray:
    """Whether each label is one of `values`, in any spelling: 'Valid' or 'VALID', '0' or '0,0'."""

    def plain(label: Any) -> str:
        return (
            key(str(label).removesuffix(".0").removesuffix(",0"))
            if not str(label).startswith("-")
            else str(label)
        )

    wanted = set(map(plain, values))
    return np.array([plain(label) in wanted for label in column.cat.categories] + [False])[column.cat.codes]


def _is_sample(batch: pd.DataFrame) -> np.ndarray:
    """Event rows lie among the samples. They have another sensor, or no validity, or else a marker."""
    kept = _is(batch["sensor"], ["Eye Tracker"]) if "sensor" in batch else np.ones(len(batch), bool)
    if validity := [name for name in ("left_valid", "right_valid") if name in batch]:
        return kept & batch[validity].notna().any(axis=1).to_numpy()
    return kept & batch["marker"].isna().to_numpy() if "marker" in batch else kept


def _samples(batch: pd.DataFrame, tracker: trackers.Tracker, eyes: list[str]) -> dict[str, np.ndarray]:
    positions = []
    for eye in eyes:
        x, y = batch[f"{eye}x"].to_numpy(), batch[f"{eye}y"].to_numpy()
        columns = [n for n in (f"{eye}valid", "valid") if n in batch] or [
            n for n in batch if not eye and n in ("left_valid", "right_valid")
        ]
        good = (
            np.any([_is(batch[n], tracker.valid) for n in columns], axis=0)
            if columns
            else np.ones(len(x), bool)
        )
        if tracker.lost is not None:
            good &= (x != tracker.lost[0]) | (y != tracker.lost[1])
        positions.append((np.where(good, x, np.nan), y))
    samples = rec.join_eyes(positions) | {
        "t": batch["t"].to_numpy(copy=True),
        "row": batch.index.to_numpy(np.int32),
    }
    if "event" in batch:
        samples["event"] = rec.event_codes(batch["event"])
    if "fixation" in batch:
        resting = (batch["fixation"] >= 0).to_numpy() & (
            batch["fixation_valid"] == 1 if "fixation_valid" in batch else True
        )
        samples.setdefault(
            "event", np.where(resting, rec.FIXATION, schema.EVENTS.index("other")).astype(np.int8)
        )
        samples["fixation"] = np.where(
            resting & (samples["event"] == rec.FIXATION), batch["fixation"], -1
        ).astype(np.int32)
    return samples


def _runs(batch: pd.DataFrame) -> pd.DataFrame:
    """A row for each stretch of samples with the same labels, so that labels are not kept per sample."""
    labels = [name for name in _LABELS if name in batch]
    new = np.zeros(len(batch), bool)
    new[0] = True
    for name in labels:
        new[1:] |= np.diff(batch[name].cat.codes) != 0
    first = np.flatnonzero(new)
    runs = batch.iloc[first][labels].astype(object).fillna("")
    for name in set(trackers.PLACE) & set(batch):
        runs[name] = np.fmax.reduceat(batch[name].to_numpy(), first)  # Lost samples may leave it empty.
    return runs.assign(n=np.diff(first, append=len(batch)))


def _time_unit(path: Path, t: np.ndarray, notes: list[str]) -> str:
    """Trackers run at 20 to 2,500 Hz, so a usual step is at most 50 in ms and at least 400 in μs."""
    step = np.median(np.diff(t[:10_000])) if len(t) > 1 else 1
    if 50 < step < 400:
        raise InputError(f"{path} does not say whether its times are in ms or μs. Set `time_unit`.")
    unit = "ms" if step <= 50 else "us"
    notes[0] += f", with times in {unit}"
    return unit


def _refuse_fixation_list(path: Path, samples: dict[str, np.ndarray]) -> None:
    numbers = samples.get("fixation", np.empty(0))[:1000]
    if len(numbers) > 2 and np.diff(numbers).all() and np.median(np.diff(samples["t"][:1000])) > 100:
        raise InputError(
            f"{path} has a row per fixation, not per sample. Read the export of all gaze, or map this file's "
            "columns under [[fixations]] in a recipe."
        )


def _into_trials(recording: rec.Recording) -> rec.Recording:
    """Bring each session's runs together, and join those that only the end of a batch had split."""
    runs = recording.trials
    keys = [name for name in ("observer", "recording") if name in runs]
    runs = runs.assign(session=runs.groupby(keys, sort=False).ngroup() if keys else 0)
    if not runs["session"].is_monotonic_increasing:
        order = np.argsort(recording.per_sample(runs["session"].to_numpy()), kind="stable")
        for name, values in recording.samples.items():
            recording.samples[name] = values[order]
        runs = runs.sort_values("session", kind="stable")
    labels = runs[["session", *(name for name in _LABELS if name in runs)]]
    new = (labels != labels.shift()).any(axis=1).to_numpy()
    trials = runs.groupby(np.cumsum(new)).agg(dict.fromkeys(runs, "first") | {"n": "sum"})
    return replace(recording, trials=trials.set_axis(runs.index[new]))


def _with_onsets(recording: rec.Recording, markers: pd.DataFrame) -> rec.Recording:
    """A trial begins at its start marker, or else its first sample. A marker in mid-trial begins another."""
    t, trials = recording.samples["t"], recording.trials
    if markers.empty:
        return replace(recording, trials=trials.assign(onset=t[recording.starts]))
    keys = [name for name in ("observer", "recording") if name in trials]
    times = defaultdict(list)
    for time, *who in markers[["t", *keys]].astype(object).to_numpy(na_value="").tolist():
        times[tuple(who)].append(time)
    sorted_times = {
        who: np.sort(np.array([v for v in values if v != ""], float)) for who, values in times.items()
    }
    source, counts, onsets = [], [], []
    for i, (start, n, who) in enumerate(
        zip(recording.starts, trials["n"], trials[keys].to_numpy().tolist(), strict=True)
    ):
        own, marks = t[start : start + n], sorted_times.get(tuple(who), np.empty(0))
        near = marks[np.abs(marks - own[0]) <= _MARKER_MS]
        later = marks[(marks > own[0] + _MARKER_MS) & (marks < own[-1] - _MARKER_MS)]
        onsets += [min(near[-1], own[0]) if len(near) else own[0], *later]
        counts += [b - a for a, b in pairwise([0, *np.searchsorted(own, later).tolist(), n])]
        source += [i] * (1 + len(later))
    trials = trials.iloc[source].assign(n=counts, onset=onsets)
    return replace(recording, trials=trials[trials["n"] > 0])


def _on_media(recording: rec.Recording, tracker: trackers.Tracker) -> rec.Recording:
    """Leave out the samples between images. A file that names no image at all is one scene."""
    if "scene" not in recording.trials:
        return recording
    shown = ~recording.trials["scene"].str.casefold().isin(["", *tracker.not_media]).to_numpy()
    if not shown.any():
        return replace(recording, trials=recording.trials.drop(columns="scene"))
    if between := recording.trials["n"][~shown].sum():
        recording.notes[0] += f"; left out {between:,} samples without an image on the screen"
    return recording.where(recording.per_sample(shown))
