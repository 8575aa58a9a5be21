"""A tracker's table of samples, streamed into a Recording."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msgaze.core.errors import InputError, choose
from msgaze.readers.tables import Table, key
from msgaze.readers.tables.table import concat
from msgaze.readers.trackers import data_viewer, doubles, preamble, pupils, sample_rows, timeline, units
from msgaze.readers.trackers import recording as rec
from msgaze.readers.trackers.columns import Columns, Layout, columns_with, is_calibration, with_image_column
from msgaze.readers.trackers.hints import ListsFixations, Options
from msgaze.readers.trackers.sample_header import (
    BLINKS,
    EYES,
    NUMBERS,
    OWN,
    PUPILS,
    TEXTS,
    eyes_of,
    recognise,
)

_LABELS = ("observer", "recording", "task", "scene", "stimulus", "trial", "period")
_STARTS = ("imagestart", "imagestimulusstart")
_MARKER_MS = 100  # How far a start marker may lie from the first sample that names its image.
_LEAST_CONFIDENCE = 0.6  # Pupil Player's own default.


def read_samples(path: Path, options: Options, formats: Mapping[str, Columns]) -> rec.Recording:
    """`formats` are those that the table may have, by their titles."""
    find = partial(recognise, formats=formats, mapped=options.mapped)
    table = options.table(path, find)
    layout = with_image_column(table, options)
    given = {name: value for name in ("valid", "lost") if (value := getattr(options, name)) is not None}
    # Many trackers write lost gaze as (0, 0). Counted from the centre, that is also where people look most.
    unflagged = (
        layout.columns.plain and options.lost is None and not any("valid" in role for role in layout.at)
    )
    unit = options.unit or layout.unit
    centred = options.origin == "center" or unit == "ndc" or (unit == "deg" and not options.origin)
    given |= {"lost": (0, 0)} if unflagged and not centred else {}
    given |= {"eyes_change": True} if "eye" in layout.at and eyes_of(layout.at) == [""] else {}
    layout = replace(layout, columns=replace(layout.columns, **given))
    columns, (recording, markers) = layout.columns, _stream(table, layout, options.eyes)
    if unflagged and centred:
        _refuse_zeros(recording)

    stated = options.time_unit or layout.time_unit("t")
    scale = units.MS[choose("time unit", stated or columns.time_unit or _time_unit(recording), units.MS)]
    for name in {"t", "own_onset", "own_duration"} & set(recording.samples):
        recording.samples[name] *= scale
    markers["t"] *= scale
    _refuse_fixation_list(path, recording.samples)
    recording = _into_trials(recording, columns.unordered)
    if not stated:
        units.check_sample_times(recording)
    if "message" in layout.at and not _names_media(recording.trials, columns).any():
        recording = timeline.cut_at_messages(recording, markers)
    elif markers.empty or "message" in layout.at:
        recording = _with_own_onsets(recording, columns.plain, scale)
    else:
        recording = _with_marked_onsets(recording, markers)
    recording = doubles.without_doubled_samples(_on_media(recording, columns))
    trials, samples = recording.trials, recording.samples
    if columns.variables:
        data_viewer.check_trials(rec.with_labels(trials, options.labels), path)
    groups = np.arange(len(trials)) if columns.eyes_change else trials["session"].to_numpy()
    whose = f"{path.name}, " + trials["observer"] if "observer" in trials else [path.name] * len(trials)
    recording.notes.extend(rec.apply_eye_rule(samples, options.eyes, recording.starts, groups, whose)[1])
    pupils.join(samples, pupils.chosen(layout.units, options.eyes)[1], recording.starts, groups)
    if "own_onset" in samples:
        _label_from_own_onsets(recording)
    elif "event" in samples and "fixation" not in samples:
        samples["fixation"] = rec.number_runs(samples["event"], samples.pop("indices", None))
    rec.from_onsets(recording, trials["onset"].to_numpy(), samples.pop("row"))
    for name in {"observer", "task"} & set(trials):
        if len(empty := trials.index[trials[name] == ""]):
            raise InputError(
                f"{path}, row {empty[0]}: {table.names[layout.at[name]]} is empty. Fill it in, or remove the row."
            )
    return preamble.applied(table.preamble, layout.describe(recording))


def _stream(table: Table[Layout], layout: Layout, rule: str) -> tuple[rec.Recording, pd.DataFrame]:
    """The samples with a row for each run of labels, and the rows that mark or name an image's start."""
    path, at, columns = table.path, layout.at, layout.columns
    long = "eye" in at and eyes_of(at) == [""]
    eyes = [""] if long else _eyes(path, layout, rule)
    unused = {eye + axis for eye in EYES if eye not in eyes for axis in "xy"}
    sizes = pupils.chosen(layout.units, rule)[0]
    unused |= set(PUPILS) - set(sizes)
    unused |= {f"{eye}_blink" for eye in ("left", "right") if rule in ("left", "right") and eye != rule}
    numbers = {role: i for role, i in at.items() if role in NUMBERS and role not in unused}
    texts = {role: i for role, i in at.items() if role in TEXTS}
    if "message" in at:  # Its column may have been moved.
        texts["message"] = [*columns_with(table, lambda cell: cell.startswith("# Message")), at["message"]][0]
    only = {role: (at["kind"], columns.kind) for role in numbers if role != "t" and "message" in at}
    only |= {"message": (at["kind"], columns.message_kind)} if "message" in at else {}
    parts: dict[str, list[np.ndarray]] = defaultdict(list)
    runs, markers = [], []
    batches: Iterable[pd.DataFrame] = table.batches(numbers, texts, only)
    if long:  # A sample's other eye may be anywhere in the file.
        whole = sample_rows.eyes_side_by_side(
            concat(list(batches)), [n for n in _LABELS if n in at], rule, path
        )
        batches, eyes, sizes = [whole], eyes_of(whole), [role for role in PUPILS if role in whole]
    for batch in batches:
        if "marker" in batch or "message" in batch:
            marks = batch["message"].notna() if "message" in batch else _is(batch["marker"], _STARTS)
            markers.append(batch.loc[marks].filter(["t", "observer", "recording", "message"]))
        if len(batch := batch[_is_sample(batch, columns, eyes)]):
            if len(untimed := batch.index[~np.isfinite(batch["t"])]):
                raise InputError(
                    f"{path}, row {untimed[0]}: {table.names[at['t']]} is empty. Correct or remove the row."
                )
            runs.append(_runs(batch))
            events = _with_blinks(_events(batch, eyes), batch)
            for name, values in (
                _samples(batch, columns, eyes) | events | _pupils(batch, columns, sizes)
            ).items():
                parts[name].append(values)
    if not runs:
        raise InputError(f"{path} holds no gaze samples, only events. Export it with the gaze data.")
    samples = {name: np.concatenate(parts.pop(name)) for name in list(parts)}
    recording = rec.Recording(
        str(path), samples, pd.concat(runs), notes=[f"{path.name}: read as {layout.title}"]
    )
    return recording, pd.concat(markers) if markers else pd.DataFrame({"t": []})


def _eyes(path: Path, layout: Layout, rule: str) -> list[str]:
    apart = [eye for eye in eyes_of(layout.at) if eye]
    if rule in ("left", "right") and f"{rule}_" not in apart:
        raise InputError(f"{path} has no positions for the {rule} eye alone. Use eyes = 'both'.")
    if rule in ("left", "right"):
        return [f"{rule}_"]
    return apart if len(apart) == 2 or "" not in eyes_of(layout.at) else [""]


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


def _is_sample(batch: pd.DataFrame, columns: Columns, eyes: list[str]) -> np.ndarray:
    """Event rows lie among the samples. They are of another kind, or have no validity, or else a marker."""
    kept = _is(batch["kind"], [columns.kind]) if "kind" in batch else np.ones(len(batch), bool)
    if validity := [name for name in ("left_valid", "right_valid") if name in batch]:
        return kept & batch[validity].notna().any(axis=1).to_numpy()
    if "marker" in batch:
        kept &= batch["marker"].isna().to_numpy()
    if columns.kind and "kind" not in batch and columns.lost is None:
        placed = batch[[f"{eye}x" for eye in eyes]].notna().any(axis=1).to_numpy()
        kept[kept] = sample_rows.on_the_beat(batch["t"].to_numpy()[kept], placed[kept])
    return kept


def _samples(batch: pd.DataFrame, tracker: Columns, eyes: list[str]) -> dict[str, np.ndarray]:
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
        if "confidence" in batch:
            good &= batch["confidence"].to_numpy() >= _LEAST_CONFIDENCE
        positions.append((np.where(good, x, np.nan), y))
    own = [name for name in OWN if set(OWN) <= set(batch)]
    copied = {name: batch[name].to_numpy(copy=True) for name in ("t", *own)}
    return rec.join_eyes(positions) | copied | {"row": batch.index.to_numpy(np.int32)}


def _pupils(batch: pd.DataFrame, tracker: Columns, roles: list[str]) -> dict[str, np.ndarray]:
    """Each eye's pupil where its own flag is good, or else that of its gaze. Trackers repeat or guess a lost one."""
    sizes = []
    for role in roles:
        eye, size = role.partition("pupil")[0], batch[role].to_numpy()
        flag = next((name for name in (f"{eye}pupil_found", f"{eye}valid", "valid") if name in batch), None)
        sizes.append(size if flag is None else np.where(_is(batch[flag], tracker.valid), size, np.nan))
    return pupils.apart(sizes)


def _with_blinks(events: dict[str, np.ndarray], batch: pd.DataFrame) -> dict[str, np.ndarray]:
    """Some trackers flag or number their blinks in a column of their own."""
    if "event" in events and (flags := [name for name in BLINKS if name in batch]):
        events["event"][(batch[flags].to_numpy() > 0).any(axis=1) & (events["event"] != rec.FIXATION)] = (
            rec.BLINK
        )
    return events


def _events(batch: pd.DataFrame, eyes: list[str]) -> dict[str, np.ndarray]:
    """The tracker's label of each sample, and its fixation's number or a number that changes with it."""
    events = {"event": rec.event_codes(batch["event"])} if "event" in batch else {}
    if "fixation" in batch:
        resting = (batch["fixation"] >= 0).to_numpy() & (
            batch["fixation_valid"] == 1 if "fixation_valid" in batch else True
        )
        event = events.setdefault("event", np.where(resting, rec.FIXATION, rec.OTHER).astype(np.int8))
        events["fixation"] = np.where(resting & (event == rec.FIXATION), batch["fixation"], -1).astype(
            np.int32
        )
    sides = [eye for eye in eyes if f"{eye}event" in batch or f"{eye}fixation" in batch]
    if events or not sides:
        return events
    # Each eye has its own events. A sample rests where every eye that has a position does.
    indices = batch.reindex(columns=[f"{eye}fixation" for eye in sides]).to_numpy()
    codes = np.where(indices >= 0, rec.FIXATION, rec.OTHER)
    if all(f"{eye}event" in batch for eye in sides):
        codes = np.column_stack([rec.event_codes(batch[f"{eye}event"]) for eye in sides])
    seen = np.nan_to_num(batch[[f"{eye}x" for eye in sides]].to_numpy()) != 0
    counted = seen | ~seen.any(axis=1, keepdims=True)
    return {"event": (codes * counted).max(axis=1).astype(np.int8), "indices": np.nansum(indices, axis=1)}


def _label_from_own_onsets(recording: rec.Recording) -> None:
    """Gazepoint flags a fixation only once it is sure of it. The samples since its onset belong to it too."""
    samples, n = recording.samples, len(recording.samples["t"])
    if "fixation" not in samples:
        return
    following = np.minimum.accumulate(np.where(samples["fixation"] >= 0, np.arange(n), n - 1)[::-1])[::-1]
    trial = recording.per_sample(np.arange(len(recording.trials)))
    early = (samples["t"] > samples["own_onset"][following] + 0.1) & (trial == trial[following])
    for name in ("fixation", "event"):
        samples[name][early] = samples[name][following[early]]


def _runs(batch: pd.DataFrame) -> pd.DataFrame:
    """A row for each stretch of samples with the same labels, so that labels are not kept per sample."""
    labels = [name for name in _LABELS if name in batch]
    new = np.zeros(len(batch), bool)
    new[0] = True
    for name in labels:
        new[1:] |= np.diff(batch[name].astype("category").cat.codes) != 0
    first = np.flatnonzero(new)
    runs = batch.iloc[first][labels].astype(object).fillna("")
    for name in set(rec.PLACE) & set(batch):
        runs[name] = np.fmax.reduceat(batch[name].to_numpy(), first)  # Lost samples may leave it empty.
    if "sync" in batch:
        runs["sync"] = np.fmin.reduceat(data_viewer.sync_times(batch), first)
    return runs.assign(n=np.diff(first, append=len(batch)))


def _time_unit(recording: rec.Recording) -> str:
    """Trackers run at 20 to 2,500 Hz, so a usual step is at most 50 in ms and at least 400 in μs."""
    steps = np.diff(recording.samples["t"][:10_000])
    step = np.median(steps[steps > 0]) if (steps > 0).any() else 1
    if 50 < step < 400:
        raise InputError(
            f"{recording.source} does not say whether its times are in ms or μs. Set `time_unit`."
        )
    unit = "ms" if step <= 50 else "us"
    recording.notes[0] += f", with times in {unit}"
    return unit


def _refuse_fixation_list(path: Path, samples: dict[str, np.ndarray]) -> None:
    numbers = samples.get("fixation", np.empty(0))[:1000]
    if len(numbers) > 2 and np.diff(numbers).all() and np.median(np.diff(samples["t"][:1000])) > 51:
        raise ListsFixations(path)


def _refuse_zeros(recording: rec.Recording) -> None:
    zero = (recording.samples["x"] == 0) & (recording.samples["y"] == 0)
    if (runs := np.convolve(zero, np.ones(5, np.int8))[4:] == 5).any():
        raise InputError(
            f"{recording.source}, row {recording.samples['row'][np.argmax(runs)]}: gaze stays at exactly (0, 0), which "
            "may be the centre or lost gaze. Set `lost` to [0, 0], or else to a position that never occurs."
        )


def _into_trials(recording: rec.Recording, unordered: bool) -> rec.Recording:
    """Bring each session's runs together, and join those that only the end of a batch had split."""
    runs = recording.trials
    if "stimulus" in runs:  # An empty cell must not split an image's trial.
        image = (runs["scene"] != runs["scene"].shift()).cumsum()
        named = runs["stimulus"].mask((runs["stimulus"] == "") & (runs["scene"] != "")).astype("category")
        named = named.groupby(image).ffill().groupby(image).bfill()
        runs = runs.assign(stimulus=named.astype(object).fillna(""))
    keys = [name for name in ("observer", "recording") if name in runs]
    runs = runs.assign(session=runs.groupby(keys, sort=False).ngroup() if keys else 0)
    if not runs["session"].is_monotonic_increasing:
        recording.reorder(np.argsort(recording.per_sample(runs["session"].to_numpy()), kind="stable"))
        runs = runs.sort_values("session", kind="stable")
    labels = runs[["session", *(name for name in _LABELS if name in runs)]]
    new = (labels != labels.shift()).any(axis=1).to_numpy()
    trials = runs.groupby(np.cumsum(new)).agg(dict.fromkeys(runs, "first") | {"n": "sum"})
    recording = replace(recording, trials=trials.set_axis(runs.index[new]))
    if unordered:
        recording.reorder(np.lexsort([recording.samples["t"], recording.per_sample(np.arange(len(trials)))]))
    return recording


def _with_own_onsets(recording: rec.Recording, plain: bool, scale: float) -> rec.Recording:
    """A trial begins at its SYNCTIME or interest period, at a plain table's own zero, or with its samples."""
    t, trials = recording.samples["t"], recording.trials
    first, last = t[recording.starts], t[recording.starts + trials["n"].to_numpy() - 1]
    onset = np.where(plain & (first < 0) & (last >= 0), 0, first)
    for name in trials.filter(["period", "sync"]):
        stated = pd.to_numeric(trials[name], errors="coerce").to_numpy(float) * scale
        onset = np.where(stated <= last, stated, onset)
    return replace(recording, trials=trials.assign(onset=onset))


def _with_marked_onsets(recording: rec.Recording, markers: pd.DataFrame) -> rec.Recording:
    """A trial begins at its start marker, or else its first sample. A marker in mid-trial begins another."""
    t, trials = recording.samples["t"], recording.trials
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


def _names_media(trials: pd.DataFrame, columns: Columns) -> np.ndarray:
    scene = trials.get("scene", pd.Series("", trials.index))
    return ~scene.str.casefold().isin(["", *columns.not_media]).to_numpy()


def _on_media(recording: rec.Recording, columns: Columns) -> rec.Recording:
    """Leave out calibration and the samples between images. A file that names no image at all is one scene."""
    trials = recording.trials
    names = trials.reindex(columns=["scene", "stimulus"], fill_value="")
    calibrating = is_calibration(names["scene"]) | is_calibration(names["stimulus"])
    shown = _names_media(trials, columns) & ~calibrating
    if calibrating.all():
        raise InputError(f"{recording.source} holds only a calibration. Export the recording itself.")
    if not shown.any():
        recording, shown = (
            replace(recording, trials=trials.drop(columns="scene", errors="ignore")),
            ~calibrating,
        )
    if between := trials["n"][~shown].sum():
        recording.notes[0] += f"; left out {between:,} samples without an image on the screen"
    return recording.where(recording.per_sample(shown))
