"""BIDS eye tracking: samples without a header, and the sidecars, events and participants around them.

BIDS has no place for a list of fixations, nor for labels that are more than letters and digits. msgaze's own exports
keep the first in _beh.tsv and the second under `OWN_KEY` in their sidecars.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from msgaze.core.errors import InputError, choose, reading, some
from msgaze.core.names import natural
from msgaze.gaze.screen import Screen
from msgaze.readers.tables import Table, Unrecognised, key
from msgaze.readers.trackers import doubles, pupils, timeline, units
from msgaze.readers.trackers import recording as rec
from msgaze.readers.trackers.columns import Header, image_column
from msgaze.readers.trackers.hints import ListsFixations, Options

NAME = r".*_physio\.tsv"
OWN_KEY, RECIPE = "Msgaze", "code/msgaze.toml"
FIXATION_COLUMNS = {role: f"fixation_{role}" for role in ("x", "y", "onset", "duration")}
FORMULA = re.compile(
    r"^(?='* *[-=+@])"
)  # Where an export puts an apostrophe, so that no spreadsheet runs a cell.
_OF_TRIALS = {name: name for name in ("px_per_degree", "drift_x", "drift_y")}
_COLUMNS = {"t": "timestamp", "x": "x_coordinate", "y": "y_coordinate"}
_UNITS = dict.fromkeys(("px", "pixel", "pixels"), "px") | dict.fromkeys(("deg", "degree", "degrees"), "deg")
_TIME_UNITS = {"second": "s", "millisecond": "ms", "microsecond": "us", "nanosecond": "ns"}
_ORIGINS = {"left top": "top-left", "bottom left": "bottom-left", "center center": "center"}
_ANSWER = r"(?i).*(respon|button|press|click)|key"  # Events that leave the screen as it is.
_PAUSE = r"(?i)fix|cross|blank|i[st]i$"


def files_in(folder: Path) -> list[Path]:
    """The eye-tracking files of a dataset, or of a folder in one."""
    found = (
        file
        for file in folder.rglob("sub-*.tsv*")
        if re.search(r"_(physio\.tsv(\.gz)?|beh\.tsv)$", file.name)
    )
    raw = (file for file in found if not {"derivatives", "sourcedata"} & set(file.relative_to(folder).parts))
    if not (
        files := [
            f for f in raw if lists_fixations(f) or ("_physio." in f.name and _is_gaze(_sidecar(f, "physio")))
        ]
    ):
        raise InputError(
            f"{folder} is a folder without BIDS eye tracking (sub-*_physio.tsv.gz). Name a file, or several by a *."
        )
    return sorted(files, key=lambda file: natural(str(file)))


def lists_fixations(path: Path) -> bool:
    return path.name.endswith("_beh.tsv") and OWN_KEY in _sidecar(path, "beh")


def together(files: Iterable[Path]) -> list[list[Path]]:
    """Files by recording, as BIDS has one for each eye."""
    groups = defaultdict(list)
    for file in files:
        groups[file.parent, re.sub(r"_recording-[^_]+(?=_physio\.tsv)", "", file.name)].append(file)
    return list(groups.values())


def read_fixations(path: Path, options: Options) -> rec.Recording:
    if not lists_fixations(path):
        raise InputError(
            f"{path} is taken for BIDS, which has samples and no list of fixations. Read it with read_gaze, --gaze or "
            "[[gaze]]."
        )
    with reading(path, "a list of fixations with its sidecar"):
        own = _sidecar(path, "beh")[OWN_KEY]
        table = _table(path, FIXATION_COLUMNS | _OF_TRIALS, options)
        rows = table.read(table.found, {"scene": 0})
        rows = rows.assign(scene=_unguarded(rows["scene"]), **_labels(path, own))
        rows = rows if own["FixationsInOrder"] else rows.assign(unordered=True)
    return rec.Recording.of_fixations(path, rows, "image")


def read_samples(path: Path, options: Options) -> rec.Recording:
    if lists_fixations(path):
        raise ListsFixations(path)
    with reading(path, "BIDS eye tracking with its sidecars"):  # Their JSON may hold anything.
        return _recording(path, options)


def _recording(path: Path, options: Options) -> rec.Recording:
    sidecars = _chosen({file: _sidecar(file, "physio") for file in (path, *options.companions)}, options.eyes)
    eyes = [_eye(file, sidecar, options) for file, sidecar in sidecars.items()]
    path, sidecar = next(iter(sidecars.items()))
    notes = [f"{path.name}: read as BIDS", *(note for eye, _ in eyes for note in eye.notes)]
    t = eyes[0][0].samples["t"]
    samples = rec.join_eyes([(_at(t, eye.samples, "x"), _at(t, eye.samples, "y")) for eye, _ in eyes]) | {
        "t": t,
        "row": eyes[0][0].samples["row"],
    }
    whole = np.zeros(1, int), np.zeros(1, int)
    tracked, dropped = rec.apply_eye_rule(samples, options.eyes, *whole, [path.name])
    notes += dropped
    samples |= _pupils(t, [eye.samples for eye, _ in eyes])
    pupils.join(samples, _pupil_kind(sidecar, options), *whole)
    exported = sidecar.get(OWN_KEY, {})
    if exported and "one_eye" in eyes[0][0].samples:
        samples["one_eye"] = eyes[0][0].samples["one_eye"] == 1
    if events := [
        own for i, (_, own) in enumerate(eyes) if own is not None and (exported or tracked[0] >> i & 1)
    ]:
        samples |= timeline.label(t, pd.concat(events), len(events))
    display = sidecar.get("StimulusPresentation", {}) | _sidecar(path, "events").get(
        "StimulusPresentation", {}
    )
    recording = rec.Recording(str(path), samples, pd.DataFrame(), notes=notes, screen=_screen(display))
    recording = replace(recording, unit=options.unit or _unit(path, sidecar))
    recording = replace(recording, origin=options.origin or _origin(path, display))
    showings = _own_showings(path) if exported else _showings(path, t[0], options)
    if exported:
        recording = replace(recording, frame="image", origin="top-left")
    recording = timeline.cut_samples(recording, showings.assign(**_labels(path, exported)))
    rec.from_onsets(recording, recording.trials["onset"].to_numpy(), recording.samples.pop("row"))
    return recording


def _entities(path: Path) -> dict[str, str]:
    return dict(part.split("-", 1) for part in path.name.split("_")[:-1] if "-" in part)


def _folders(path: Path) -> list[Path]:
    """From the dataset's root down to the file's folder."""
    above = list(path.absolute().parents[:4])
    subject = next((i for i, folder in enumerate(above) if folder.name.startswith("sub-")), -1)
    return above[: subject + 2][::-1]


def _inherited(path: Path, ending: str) -> list[Path]:
    """The files that apply to `path`, the most specific last: those above it that have no entity against it."""
    own, found = _entities(path).items(), []
    for folder in _folders(path):
        near = [*folder.glob(f"*_{ending}"), *folder.glob(ending)]
        near = [file for file in near if not file.name.startswith(".") and _entities(file).items() <= own]
        found += sorted(near, key=lambda file: len(_entities(file)))
    return found


def _sidecar(path: Path, suffix: str) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for file in _inherited(path, f"{suffix}.json"):
        with reading(file, "JSON"):
            merged |= json.loads(file.read_bytes())
    return merged


def _is_gaze(sidecar: dict[str, Any]) -> bool:
    return sidecar.get("PhysioType") == "eyetrack" or "x_coordinate" in sidecar.get("Columns", ())


def _chosen(sidecars: dict[Path, dict[str, Any]], rule: str) -> dict[Path, dict[str, Any]]:
    """The files of the eyes that the rule wants. A cyclopean file serves where the two eyes are not both there."""
    first = next(iter(sidecars))
    sidecars = {file: sidecar for file, sidecar in sidecars.items() if _is_gaze(sidecar)} or sidecars
    wanted = [rule] if rule in ("left", "right") else ["left", "right"]
    apart = {file: s for file, s in sidecars.items() if key(s.get("RecordedEye")) in wanted}
    if len(wanted) == 1 and not apart:
        raise InputError(f"{first} has no positions for the {rule} eye alone. Use eyes = 'both'.")
    return (
        apart if len(apart) == len(wanted) else {f: s for f, s in sidecars.items() if f not in apart} or apart
    )


def _table(
    path: Path, wanted: dict[str, str], options: Options, names: list[str] | None = None
) -> Table[dict[str, int]]:
    """A table of which the first two `wanted` columns must be there."""

    def recognise(row: list[str]) -> dict[str, int]:
        header = Header(row)
        at = {role: found[0] for role, name in wanted.items() if (found := header.mapped(name))}
        if missing := [name for role, name in list(wanted.items())[:2] if role not in at]:
            raise Unrecognised(f"there is no column {some(missing)}.", len(at))
        return at

    return options.table(path, recognise, names)


def _eye(path: Path, sidecar: dict[str, Any], options: Options) -> tuple[rec.Recording, pd.DataFrame | None]:
    """One eye's samples and its tracker's events, both in ms on the clock of the task's events."""
    if not isinstance(sidecar.get("Columns"), list):
        raise InputError(f"{path} has no sidecar that names its Columns. Put its _physio.json beside it.")
    system = sidecar.get("SampleCoordinateSystem", "gaze-on-screen")
    if system != "gaze-on-screen" and not options.unit and OWN_KEY not in sidecar:
        raise InputError(
            f"{path} has {system} coordinates, not gaze-on-screen. Set `unit` if they are on the screen all the same."
        )
    names = _COLUMNS | dict(options.columns or {})
    pupil = next((names[role] for role in pupils.COLUMNS if role in names), "pupil_size")
    table = _table(
        path,
        {role: names[role] for role in "xyt"} | {"pupil": pupil, "one_eye": "one_eye"},
        options,
        sidecar["Columns"],
    )
    rows, rate = table.read(table.found, {}), sidecar.get("SamplingFrequency")
    rate = float(rate) if isinstance(rate, int | float) and rate > 0 else np.nan
    stamps = rows["t"].to_numpy() if "t" in rows else (rows.index - rows.index[0]).to_numpy() * 1000 / rate
    if np.isnan(stamps).any():
        raise InputError(
            f"{path}, row {rows.index[np.argmax(np.isnan(stamps))]} has no time. Correct or remove it."
        )
    stated = key(sidecar.get(names["t"], {}).get("Units", ""))
    stated = options.time_unit or _TIME_UNITS.get(stated.removesuffix("s"), stated)
    if stated:
        scale = units.MS[choose("time unit", stated, units.MS)]
    else:  # The unit that fits the rate.
        step = np.ptp(stamps) / max(len(stamps) - 1, 1) * rate / 1000
        scale = 1000.0 ** -np.round(np.log10(step) / 3) if step > 0 else 1.0
    start = 1000 * float(sidecar.get("StartTime", 0))

    def clock(times: np.ndarray) -> np.ndarray:
        """Rounded, or a sample may just miss its event's onset."""
        return np.round((times - stamps[0]) * scale + start, 6 if OWN_KEY in sidecar else 3)

    samples = {"t": clock(stamps), "row": rows.index.to_numpy(np.int32)}
    samples |= {
        axis: rows[axis].to_numpy(copy=True) for axis in ("x", "y", "pupil", "one_eye") if axis in rows
    }
    if options.lost is not None:
        samples["x"][(samples["x"] == options.lost[0]) & (samples["y"] == options.lost[1])] = np.nan
    eye = rec.Recording(str(path), samples, pd.DataFrame({"n": [len(rows)]}))
    if not options.time_unit:
        units.check_sample_times(eye)
    events = _tracker_events(path, stamps, scale, options, OWN_KEY in sidecar)
    events = (
        None if events is None else events.assign(start=clock(events["start"]), stop=clock(events["stop"]))
    )
    return eye if rate > 1000 else doubles.without_doubled_samples(eye), events


def _tracker_events(
    path: Path, stamps: np.ndarray, scale: float, options: Options, exported: bool
) -> pd.DataFrame | None:
    """The kind, start and stop of each event of a physioevents file, on the samples' own clock."""
    file = path.with_name(path.name.replace("_physio.", "_physioevents."))
    sidecar = _sidecar(file, "physioevents") if file.exists() else {}
    if not {"onset", "duration", "trial_type"} <= set(sidecar.get("Columns", ())):
        return None
    table = _table(
        file, {"start": "onset", "duration": "duration", "kind": "trial_type"}, options, sidecar["Columns"]
    )
    if table.head().empty:
        return None
    at = dict(table.found)
    kind = {"kind": at.pop("kind")}
    rows = table.read(at, kind).dropna()
    rows["kind"] = rows["kind"].astype(str).map(key)
    if exported:
        return rows.assign(stop=rows["start"] + rows["duration"] * 1000)
    if (lasting := rows["duration"][rows["kind"] == "fixation"]).empty:
        return None
    step = 1.0
    if (
        sidecar.get("OnsetSource", sidecar.get("ForeignIndexColumn", "n/a")) == "n/a"
    ):  # Onsets are row numbers.
        step = np.median(np.diff(stamps))
        nearest = np.clip(rows["start"], 0, len(stamps) - 1).astype(int)
        rows["start"] = stamps[nearest] + (rows["start"] - nearest) * step
    # Durations are seconds by the standard, but in the onsets' unit in its own example.
    return rows.assign(
        stop=rows["start"] + rows["duration"] * (1000 / scale if lasting.median() < 10 else step)
    )


def _pupils(t: np.ndarray, eyes: list[dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
    return pupils.apart([_at(t, samples, "pupil") for samples in eyes if "pupil" in samples])


def _pupil_kind(sidecar: dict[str, Any], options: Options) -> str:
    """BIDS leaves it to the column's unit and description whether it is a diameter or an area."""
    if stated := [role for role in pupils.COLUMNS if role in (options.columns or ())]:
        return stated[0].removeprefix("pupil_")
    about = sidecar.get("pupil_size", {})
    unit, text = key(about.get("Units", "")), str(about.get("Description", "")).casefold()
    said = [kind for kind in ("diameter", "area") if kind in text]
    if said == ["area"] or unit.endswith("2"):
        return "area"
    if unit in ("mm", "millimeter", "millimeters"):
        return "mm"
    return "size" if said != ["diameter"] else "px" if _UNITS.get(unit) == "px" else "diameter"


def _at(t: np.ndarray, samples: dict[str, np.ndarray], name: str) -> np.ndarray:
    """An eye's values at the times of the first eye. Where it has no sample then, it is lost."""
    if np.array_equal(t, samples["t"]):
        return samples[name]
    half = np.median(np.diff(t)) / 2
    at = np.minimum(np.searchsorted(samples["t"], t - half), len(samples["t"]) - 1)
    return np.where(np.abs(samples["t"][at] - t) <= half, samples[name][at], np.nan)


def _showings(path: Path, first: float, options: Options) -> pd.DataFrame:
    """The events that name a stimulus. Where none does, the whole recording is one scene."""
    whole = pd.DataFrame({"begin": [first], "onset": first, "end": np.inf})
    if not (files := _inherited(path, "events.tsv")):
        return whole
    table = _table(
        files[-1],
        {
            "onset": "onset",
            "duration": "duration",
            "scene": options.scene_variable or "stim_file",
            "kind": "trial_type",
        },
        options,
    )
    at = dict(table.found)
    if options.scene_variable and "scene" not in at:
        raise InputError(f"{files[-1]} has no column {options.scene_variable}. Correct `scene_variable`.")
    column = at.pop("scene") if "scene" in at else image_column(table)
    if column is None or table.head().empty:
        return whole
    texts = {"scene": column} | ({"kind": at.pop("kind")} if "kind" in at else {})
    rows = table.read(at, texts).dropna(subset="onset").drop_duplicates().sort_values("onset", kind="stable")
    onset, end = (np.round(1000 * times, 3) for times in (rows["onset"], rows["onset"] + rows["duration"]))
    rows = rows.assign(
        onset=onset, end=end.where(end > onset), scene=rows["scene"].mask(rows["scene"] == "n/a")
    )
    shown, answers = _roles(rows)
    if not shown.any():
        return whole
    # Without a duration, an image lasts until the next event that changes the screen.
    changes = np.append(onset[shown | ~answers], np.inf)
    end = rows["end"].where(rows["end"].notna(), changes[np.searchsorted(changes, onset, "right")])
    return pd.DataFrame({"begin": onset, "onset": onset, "end": end, "scene": rows["scene"].astype(str)})[
        shown
    ]


def _own_showings(path: Path) -> pd.DataFrame:
    """An export has a row for each trial, with its image in the third column."""
    file = path.with_name(re.sub(r"_recording-.*", "_events.tsv", path.name))
    table = _table(file, {"onset": "onset", "duration": "duration"} | _OF_TRIALS, Options())
    rows = table.read(table.found, {"scene": 2})
    onset = np.round(1000 * rows["onset"], 6)
    end = np.round(onset + 1000 * rows.pop("duration"), 6)
    return rows.assign(begin=onset, onset=onset, end=end, scene=_unguarded(rows["scene"]))


def _unguarded(texts: pd.Series) -> pd.Series:
    return texts.astype(object).str.replace("^'" + FORMULA.pattern[1:], "", regex=True)


def _roles(events: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Which events show an image, and which are answers. Any row of a trial may repeat its image's name."""
    scene, end = events["scene"].astype(object), events["end"]
    kind = events.get("kind", pd.Series("", events.index)).astype(object).fillna("")
    answers = kind.str.match(_ANSWER)
    pause = kind.str.match(_PAUSE)
    scene = scene.mask(pause & ~pause.groupby((scene != scene.shift()).cumsum()).transform("all"))
    run = (scene != scene.shift()).cumsum()
    during = events["onset"] < end.groupby(scene).ffill().groupby(scene).cummax().groupby(scene).shift()
    moment = end.isna() & (kind != kind.groupby(run).transform("first"))
    return scene.notna() & ~(during | moment | (answers & (scene == scene.ffill().shift()))), answers


def _labels(path: Path, exported: dict[str, Any]) -> dict[str, str]:
    """The observer and task of a file's name, and what participants.tsv says about that observer."""
    entities, file = _entities(path), _folders(path)[0] / "participants.tsv"
    labels = {
        ours: entities[theirs]
        for ours, theirs in (("observer", "sub"), ("task", "task"))
        if theirs in entities
    }
    labels |= {"observer": exported["Observer"], "task": exported["Task"]} if exported else {}
    if "sub" not in entities or not file.exists():
        return labels
    table = _table(file, {"id": "participant_id"}, Options())
    rows = table.read({}, {name: i for i, name in enumerate(table.names) if name}).astype(object)
    ids = rows.pop(table.names[table.found["id"]])
    own = rows[ids.isin([entities["sub"], f"sub-{entities['sub']}"])]
    if own.empty or (facts := own.iloc[0].dropna()).empty:
        return labels
    facts = _unguarded(facts) if exported else facts
    return labels | {rec.ABOUT + name: value for name, value in facts.items() if value != "n/a"}


def _unit(path: Path, sidecar: dict[str, Any]) -> str | None:
    stated = sidecar.get("x_coordinate", {}).get("Units")
    if stated and key(stated) not in _UNITS:
        raise InputError(f"{path} gives gaze in {stated!r}. Convert it to pixels, or set `unit`.")
    return _UNITS.get(key(stated))


def _origin(path: Path, display: dict[str, Any]) -> str | None:
    stated: Sequence[str] = display.get("ScreenOrigin", ())
    origin = _ORIGINS.get(" ".join(sorted(map(key, stated))))
    if stated and not origin and stated != "n/a":
        raise InputError(
            f"{path} counts from {stated}, which is not read. Convert it, and set `origin` in a recipe."
        )
    return origin


def _screen(display: dict[str, Any]) -> Screen | None:
    """As much of the screen as is given in a usable way. Lengths are in metres; "n/a" may stand for any."""
    screen = None
    with suppress(KeyError, TypeError, ValueError):
        width, height = display["ScreenResolution"]
        screen = Screen(width_px=width, height_px=height)
        distance = float(np.linalg.norm(display["ScreenDistance"]))
        if max(distance, (wide := display["ScreenSize"][0])) < 10:
            screen = Screen(
                width_px=width, height_px=height, width_mm=1000 * wide, distance_mm=1000 * distance
            )
    return screen
