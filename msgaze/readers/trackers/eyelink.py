"""EyeLink recordings, cut into trials and images by the messages that SR Research's Data Viewer reads."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msgaze.core.errors import InputError, some
from msgaze.gaze.screen import Screen
from msgaze.readers.folders import is_ignored, without_extension
from msgaze.readers.trackers import doubles, pupils, timeline
from msgaze.readers.trackers import recording as rec
from msgaze.readers.trackers.asc import Asc, Message
from msgaze.readers.trackers.hints import ListsFixations, Options

_NUMBER = r"\s+(-?\d+(?:\.\d*)?)"
_LOAD = re.compile(
    rf'!V\s+IMGLOAD\s+(FILL|CENTER|TOP_LEFT)\s+"?(.+?)"?(?:{_NUMBER * 2}(?:{_NUMBER * 2})?)?', re.IGNORECASE
)
_AT_ONCE_MS = 2  # Images that are loaded within this time, at different places, are shown side by side.
_OVERLAY_MS = 20  # An ignored image that follows another within a frame is drawn on top of it.
_MARK_PX = 100  # An image up to this size hides no other.
_SYNC_MS = 100  # Messages within this time of a SYNCTIME describe the same screen.
_COORDS = re.compile(r"(GAZE|DISPLAY)_COORDS(?:\s+=)?" + _NUMBER * 4)


@dataclass
class _Trial:
    name: str
    row: int  # Its messages start here,
    claim: float  # the trial before ends at this time,
    begin: float  # and its own gaze begins at this one, or with an earlier image.


def read_samples(path: Path, options: Options) -> rec.Recording:
    asc = Asc(path, options, with_samples=True)
    events = _events(asc, "SAMPLES")
    if not asc.samples:
        if (events["kind"] == "fixation").any():
            raise ListsFixations(path)
        raise InputError(
            f"{path} holds no samples of the chosen eye. Convert the EDF file again, with samples."
        )
    counts = np.array([block.n for block in asc.blocks if block.n])
    runs = np.cumsum(counts) - counts, np.arange(len(counts))
    eyes, dropped = rec.apply_eye_rule(asc.samples, options.eyes, *runs, [path.name] * len(counts))
    pupils.join(asc.samples, [block.pupil for block in asc.blocks if block.n], *runs)
    samples = asc.samples | timeline.label(asc.samples["t"], events, np.bitwise_count(eyes))
    asc.samples.clear()
    screen, notes = _screen(asc), [f"{path.name}: read as EyeLink", *dropped]
    recording = rec.Recording(str(path), samples, pd.DataFrame(), notes=notes, screen=screen)
    recording = timeline.cut_samples(recording, _showings(asc, screen, options))
    if all(block.rate <= 1000 for block in asc.blocks):
        recording = doubles.without_doubled_samples(recording)
    rec.from_onsets(recording, recording.trials["onset"].to_numpy(), recording.samples.pop("row"))
    return recording


def read_fixations(path: Path, options: Options) -> rec.Recording:
    asc = Asc(path, options, with_samples=False)
    events = _events(asc, "EVENTS").query("kind == 'fixation'").rename(columns={"start": "onset"})
    if events.empty:
        raise InputError(
            f"{path} holds no fixations of the chosen eye. Convert the EDF file again, with events."
        )
    parts = []
    for number, own in events.groupby("block"):
        asc.refuse_other_space(asc.blocks[number], "EVENTS")
        parts.append(timeline.one_eye(own[["eye", "x", "y", "onset", "duration"]], options.eyes, path))
    screen = _screen(asc)
    table = timeline.cut_fixations(pd.concat(parts), _showings(asc, screen, options))
    return replace(
        rec.Recording.of_fixations(path, table), notes=[f"{path.name}: read as EyeLink"], screen=screen
    )


def _events(asc: Asc, what: str) -> pd.DataFrame:
    """The events of the eyes that are read."""
    own = [event for event in asc.events if event[3] in asc.chosen(asc.blocks[event[1]], what)]
    names = ["row", "block", "kind", "eye", "start", "stop", "duration", "x", "y"]
    return pd.DataFrame(own, columns=names).set_index("row").rename_axis(None).drop_duplicates()


def _screen(asc: Asc) -> Screen | None:
    found = {match[1]: match.groups()[1:] for m in asc.messages if (match := _COORDS.match(m.text))}
    if not found:
        return None
    left, top, right, bottom = map(float, found.get("GAZE") or found["DISPLAY"])
    # The last pixel is meant, 1023, but many scripts send the size, 1024.
    width, height = (2 * np.ceil(side / 2) for side in (right - left, bottom - top))
    return Screen(width_px=width, height_px=height) if width > 0 and height > 0 else None


def _trials(asc: Asc) -> list[_Trial]:
    """A trial begins at each TRIALID, or at each START where there are none."""
    marks = [m for m in asc.messages if re.match(r"TRIALID\b", m.text)]
    loads = [m for m in asc.messages if _LOAD.fullmatch(m.text)]
    starts, trials = [block.row for block in asc.blocks], []
    for n, mark in enumerate(marks):
        trials.append(
            _Trial(mark.text.removeprefix("TRIALID").strip() or str(n + 1), mark.row, mark.time, mark.time)
        )
        # The first TRIALID of a recording claims its start, unless the last one stood just before that.
        i = bisect_right(starts, mark.row) - 1
        if mark.recording and (n == 0 or (i and marks[n - 1].row < asc.blocks[i - 1].end_row)):
            trials[n].row, trials[n].claim = starts[i], min(asc.blocks[i].start, mark.time)
    if not marks:
        trials = [
            _Trial(str(n), block.row, block.start, block.start) for n, block in enumerate(asc.blocks, 1)
        ]
        loads = [load for load in loads if not load.recording]
    # Some scripts load each image before they announce its trial.
    rows = [mark.row for mark in marks] or starts
    for load in loads if loads and loads[0].row < rows[0] and loads[-1].row < rows[-1] else ():
        trial = trials[bisect_left(rows, load.row)]
        trial.row, trial.claim = min(trial.row, load.row), min(trial.claim, load.time)
    return trials


def _showings(asc: Asc, screen: Screen | None, options: Options) -> pd.DataFrame:
    rows, variable = [m.row for m in asc.messages], options.scene_variable
    blocks = np.array([(block.start, block.end + 1) for block in asc.blocks])
    showings = []
    for trial, following in pairwise([*_trials(asc), _Trial("", 2**62, np.inf, np.inf)]):
        said = asc.messages[bisect_left(rows, trial.row) : bisect_left(rows, following.row)]
        # A result that is sent after END may carry the time of the last sample.
        results = [m.time + (not m.recording) for m in said if _is_result(m)]
        end = min([following.claim, *results[-1:]])
        onsets = [m.time for m in said if _LOAD.fullmatch(m.text) or m.text.startswith("SYNCTIME")]
        recorded = np.clip(blocks, max(trial.claim, min([trial.begin, *onsets])), end)
        if len(recorded := recorded[recorded[:, 1] - recorded[:, 0] > 1]):
            where = f"{asc.path}, row {trial.row}"
            name = _variable(said, variable, where) if variable else None
            media = list(_media(said, recorded, screen, [*options.ignore, *_others(said, name)]))
            media = media or [_whole(said, recorded) | {"scene": trial.name}]
            showings += _named(media, name, where) if name else media
    if not showings:
        raise InputError(
            f"{asc.path} has no recording within a trial. Check its TRIALID and TRIAL_RESULT messages."
        )
    return pd.DataFrame(showings)


def _whole(said: list[Message], recorded: np.ndarray) -> dict[str, Any]:
    """A trial as one showing. `recorded` has the start and end of each of its stretches of recording."""
    onset = next((m.time for m in said if m.text.startswith("SYNCTIME")), recorded[0, 0])
    return {"begin": recorded[0, 0], "onset": onset, "end": recorded[-1, 1]}


def _changes(said: list[Message], ignore: Sequence[str]) -> list[Message]:
    """The messages that change what is on the screen, in their order. An overlay changes nothing."""
    found = [
        m for m in said if re.match(r"(?i)!V\s+(IMGLOAD|CLEAR)", m.text) or (m.recording and _is_result(m))
    ]
    found.sort(key=lambda m: m.time)
    changes = found[:1]
    for m in found[1:]:
        last = changes[-1]
        on_scene = _LOAD.fullmatch(last.text) and not _unwanted(last, ignore)
        if m.text != last.text and not (
            on_scene and m.time - last.time <= _OVERLAY_MS and _unwanted(m, ignore)
        ):
            changes.append(m)
    return changes


def _unwanted(message: Message, ignore: Sequence[str]) -> bool:
    load = _LOAD.fullmatch(message.text)
    return bool(load and any(is_ignored(name, ignore) for name in (load[2], timeline.file_name(load[2]))))


def _media(
    said: list[Message], recorded: np.ndarray, screen: Screen | None, ignore: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """A trial's images that were recorded. Each lasts until the next, or until the screen is cleared."""
    changes = _changes(said, ignore)
    loads = {i: match for i, m in enumerate(changes) if (match := _LOAD.fullmatch(m.text))}
    sent, onsets = [m.time for m in changes], dict[int, float]()
    beside = {
        i: [j for j in loads if abs(sent[j] - sent[i]) <= _AT_ONCE_MS and _beside(loads[i], loads[j], j > i)]
        + [i]
        for i in loads
    }

    def replaced(i: int, time: float) -> bool:
        return any(sent[i] + _AT_ONCE_MS < other < time for other in sent)

    announced = [i for i in loads if not changes[i].recording and not _unwanted(changes[i], ignore)]
    for sync in (m for m in said if loads and m.text.startswith("SYNCTIME")):
        apart, nearest = min((abs(sent[i] - sync.time), i) for i in loads)
        if announced and apart > _SYNC_MS and _unwanted(changes[nearest], ignore):
            nearest = min((abs(sent[i] - sync.time), i) for i in announced)[1]
        if not (changes[nearest].recording and replaced(nearest, sync.time)):
            onsets = dict.fromkeys(beside[nearest], sync.time) | onsets
    appears = [onsets.get(i, time) for i, time in enumerate(sent)]
    begins = [time if replaced(i, time) else min(time, sent[i]) for i, time in enumerate(appears)]
    shown = False
    for i, match in loads.items():
        later = (j for j, time in enumerate(appears) if time >= appears[i] + _SYNC_MS * (j < i))
        end = min([recorded[-1, 1], *(begins[j] for j in later if j not in beside[i])])
        own = recorded[(recorded[:, 0] < end) & (recorded[:, 1] - 1 > begins[i])]
        if len(own) and end > begins[i]:
            # An image that is announced before the recording starts is taken to appear with it.
            onset = onsets.get(i, begins[i] if changes[i].recording else max(begins[i], own[0, 0]))
            begin = begins[i] if shown else recorded[0, 0]
            yield {"begin": begin, "onset": onset, "end": end} | _image(match, screen)
            shown = True
    if loads and not shown:  # It was named afterwards, with the trial's variables.
        yield _whole(said, recorded) | _image(loads[max(loads)], screen)


def _is_result(message: Message) -> bool:
    return message.text.startswith("TRIAL_RESULT")


def _beside(load: re.Match[str], other: re.Match[str], later: bool) -> bool:
    """Whether the other image leaves this one in sight: it lies elsewhere, or is a small mark on top."""
    places = [one.group(3, 4) for one in (load, other) if one[1].upper() != "FILL"]
    mark = later and other[5] is not None and max(map(float, other.group(5, 6))) <= _MARK_PX
    return len(set(places)) == 2 or mark


def _image(load: re.Match[str], screen: Screen | None) -> dict[str, Any]:
    """An image's name and place. FILL covers the screen, which not every file describes."""
    how, name, *numbers = load.groups()
    box = np.array(numbers, float)
    if how.upper() == "FILL":
        box = np.array([0, 0, screen.width_px, screen.height_px] if screen else [None] * 4, float)
    place = dict(zip(rec.PLACE[:4], box, strict=True)) | {"media_anchor": 0.5 * (how.upper() == "CENTER")}
    return {"scene": timeline.file_name(name), "path": name} | place


def _variable(said: list[Message], variable: str, where: str) -> str:
    found = (re.fullmatch(rf"!V\s+TRIAL_VAR\s+{re.escape(variable)}\s+(.+)", m.text) for m in said)
    if not (value := next(filter(None, found), None)):
        raise InputError(f"{where}: the trial has no TRIAL_VAR {variable}. Correct `scene_variable`.")
    return value[1]


def _stem(path: str) -> str:
    return without_extension(timeline.file_name(path))


def _others(said: list[Message], name: str | None) -> list[str]:
    """Where a variable names one of a trial's images, the others are no scenes."""
    loaded = [load[2] for m in said if name and (load := _LOAD.fullmatch(m.text))]
    others = [path for path in loaded if name and _stem(path) != _stem(name)]
    return others if others != loaded else []


def _named(media: list[dict[str, Any]], name: str, where: str) -> list[dict[str, Any]]:
    """The trial's image under the name that a variable gives it."""
    same = [medium for medium in media if _stem(medium["scene"]) == _stem(name)]
    if len(media) > 1 and not same:
        raise InputError(
            f"{where}: the trial shows {some(medium['scene'] for medium in media)}, and its variable says {name}. "
            "Leave `scene_variable` out, so that the images name the scenes."
        )
    return [medium | {"scene": timeline.file_name(name), "path": name} for medium in same or media]
