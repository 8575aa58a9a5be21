"""Gaze samples on their way from a file to the store, whatever the format."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import get_args

import numpy as np
import pandas as pd

from msgaze.core import schema
from msgaze.core.errors import InputError, some
from msgaze.gaze.screen import Screen
from msgaze.readers.tables import key
from msgaze.readers.trackers import pupils
from msgaze.readers.trackers.hints import Eyes
from msgaze.readers.trials import separate_repeats

COLUMNS = {
    "x": schema.GAZE_X,
    "y": schema.GAZE_Y,
    "t": schema.GAZE_T,
    "event": schema.GAZE_EVENT,
    "fixation": schema.GAZE_FIXATION,
    **pupils.STORED,
}
EYE_RULES = get_args(Eyes)
FIXATION, BLINK, OTHER = map(schema.EVENTS.index, ("fixation", "blink", "other"))
PLACE = ("media_x", "media_y", "media_width", "media_height", "image_width", "image_height")
ABOUT = "about_"
_MUCH_GAZE = 0.1  # From this share of the samples that have any eye, it is said that they lack the other.
_SIDE = re.compile(r"\b([lr])(?:eft|ight)?$")


@dataclass(frozen=True)
class Recording:
    """Samples in the order of their trials, and a row for each trial, indexed by where it starts in the file.

    `trials` has observer, task, scene and the number of samples `n`. Where the file says so, it also has:

    - the image's place on the screen and its own size (`PLACE`, and what else `placing` reads);
    - `path`, the image's name with its folders;
    - facts about the observer, under names that begin with `ABOUT`.

    A list of fixations is a recording with one sample, of x and y alone, in each row of `trials`. Where a
    tracker gives its own result for each sample's fixation, that is in own_x, own_y, own_onset and own_duration.
    """

    source: str
    samples: dict[str, np.ndarray]
    trials: pd.DataFrame
    frame: str = "screen"  # What positions refer to; or "image", or a marked "surface" that shows it.
    notes: list[str] = field(default_factory=list)
    unit: str | None = "px"  # None where nothing says it, and pixels are assumed.
    origin: str | None = "top-left"  # Likewise.
    screen: Screen | None = None  # As the file describes it.
    frame_assumed: bool = False  # Neither the format nor a key states it, so a placement has a say.

    @classmethod
    def of_fixations(cls, source: object, table: pd.DataFrame, frame: str = "screen") -> "Recording":
        positions = {axis: table[axis].to_numpy(float, copy=True) for axis in "xy"}
        return cls(str(source), positions, table.drop(columns=["x", "y"]).assign(n=1), frame)

    def to_fixations(self) -> pd.DataFrame:
        return self.trials.drop(columns="n").assign(**self.samples)

    def per_sample(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.trials["n"].to_numpy())

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.trials["n"].to_numpy()) - self.trials["n"].to_numpy()

    def scenes(self) -> pd.Series:
        """Each trial's scene, where no images can be asked. Those of one name in several folders keep the folders."""
        trials = self.trials
        if "path" not in trials or "media_fit" in trials:  # COCO's folders hold copies of one image.
            return trials["scene"]
        shared = trials.groupby("scene", observed=True)["path"].transform("nunique") > 1
        return trials["path"].str.replace("\\", "/").where(shared, trials["scene"])

    def where(self, kept: np.ndarray) -> "Recording":
        """Only these samples, and only the trials that still have any."""
        if kept.all():
            return self
        trials = self.trials.assign(n=np.add.reduceat(kept, self.starts, dtype=np.int64))
        samples = {name: self.samples.pop(name)[kept] for name in list(self.samples)}
        return replace(self, samples=samples, trials=trials[trials["n"] > 0])

    def reorder(self, order: np.ndarray) -> None:
        for name, values in self.samples.items():
            self.samples[name] = values[order]

    def move(self, corner: np.ndarray, factor: np.ndarray) -> None:
        """Map each trial's positions, in place, to (position - corner) * factor. Both are (trial, 2)."""
        for name in {"x", "y", "own_x", "own_y"} & set(self.samples):
            i = "xy".index(name[-1])
            self.samples[name] -= self.per_sample(corner[:, i])
            self.samples[name] *= self.per_sample(factor[:, i])

    def has_real_fixations(self) -> bool:
        """Whether the tracker grouped samples. Under Pro Lab's Raw filter each is a "fixation" of its own."""
        numbers = self.samples.get("fixation")
        if numbers is None or not (numbers >= 0).any():
            return False
        return bool(
            np.count_nonzero((numbers[1:] == numbers[:-1]) & (numbers[1:] >= 0))
            > np.count_nonzero(numbers >= 0) / 2
        )

    def to_table(self) -> pd.DataFrame:
        trials = separate_repeats(self.trials.assign(trial=np.arange(len(self.trials))))[0]
        labels = {
            name: pd.Categorical(trials[name].astype(str)).repeat(trials["n"])
            for name in ("observer", "task", "scene")
        }
        n = len(self.samples["t"])
        event = pd.Categorical.from_codes(self.samples.get("event", np.zeros(n, np.int8)), schema.EVENTS)
        numbers = {name: self.samples[name] for name in ("fixation", *pupils.STORED) if name in self.samples}
        return pd.DataFrame(
            labels | {name: self.samples[name] for name in "txy"} | {"event": event} | numbers, copy=False
        )


def with_labels(table: pd.DataFrame, labels: Mapping[str, str]) -> pd.DataFrame:
    return table.assign(**{name: pd.Categorical([text]).repeat(len(table)) for name, text in labels.items()})


def join(recordings: Sequence[Recording]) -> Recording:
    """Recordings in one frame as one, with the columns that all have."""
    if len(recordings) == 1:
        return recordings[0]
    pupils.fill_in([r.samples for r in recordings])
    names = [name for name in recordings[0].samples if all(name in r.samples for r in recordings)]
    samples = {name: np.concatenate([r.samples.pop(name) for r in recordings]) for name in names}
    return replace(recordings[0], samples=samples, trials=pd.concat([r.trials for r in recordings]))


def in_trial_order(recording: Recording) -> Recording:
    """Put the viewings of each image in the order of their trials' numbers. All else keeps its place."""
    trials = recording.trials
    if "trial" not in trials:
        return recording
    trial = trials["trial"].astype("category").cat.remove_unused_categories()
    numbers = (
        trial.cat.categories.astype(str).str.extract(r"^\D*(\d+)$", expand=False).astype(float).to_numpy()
    )
    viewing = trials.groupby(list(schema.TRIAL), observed=True, sort=False).ngroup().to_numpy()
    order = np.empty(len(trials), int)
    order[np.argsort(viewing, kind="stable")] = np.lexsort([numbers[trial.cat.codes], viewing])
    if np.isnan(numbers).any() or (np.diff(order) > 0).all():
        return recording
    # Numbers that start again in each block tell no order.
    if trials.groupby(["observer", "task", "trial"], observed=True)["scene"].nunique().max() > 1:
        return recording
    recording.reorder(np.argsort(recording.per_sample(np.argsort(order)), kind="stable"))
    return replace(recording, trials=trials.iloc[order])


def eye_sides(eye: pd.Series, rule: str, source: object) -> pd.Series:
    """A column that names each row's eye, as "l", "r" or NaN.

    Two codes, such as 0 and 1, serve to join the eyes. They cannot choose one, as makers differ on which is which.
    """
    codes, side = eye.dropna().unique(), eye.str.normalize("NFKC").str.casefold()
    side = side.map({text: match[1] for text in side.dropna().unique() if (match := _SIDE.search(text))})
    if rule in ("both", "any"):
        return eye.astype(object).map(dict(zip(codes, "lr", strict=True))) if len(codes) == 2 else side
    if not (side == rule[0]).any():
        raise InputError(
            f"{source} has no rows of the {rule} eye: its eyes are called {some(codes)}. Write them as left and "
            "right, or use eyes = 'both'."
        )
    return side


def event_codes(labels: pd.Series) -> np.ndarray:
    """Positions in `schema.EVENTS` for a column of labels in any spelling."""
    labels = labels.astype("category")
    known = {name: i for i, name in enumerate(schema.EVENTS)}
    return np.array(
        [known.get(key(label), known["other"]) for label in labels.cat.categories] + [0], np.int8
    )[labels.cat.codes]


def number_runs(event: np.ndarray, indices: np.ndarray | None = None) -> np.ndarray:
    """Fixation numbers for labelled samples: one for each run that is unbroken, and has one of `indices`."""
    resting = event == FIXATION
    goes_on = resting[:-1] if indices is None else resting[:-1] & (np.diff(indices) == 0)
    return np.where(resting, np.cumsum(resting & ~np.append(False, goes_on)), -1).astype(np.int32)


def join_eyes(eyes: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, np.ndarray]:
    """The mean position of the eyes that are not NaN, and a bit for each of those in `seen`."""
    valid = [np.isfinite(x + y) for x, y in eyes]
    count = np.sum(valid, axis=0, dtype=float)
    count[count == 0] = np.nan
    mean = {
        axis: sum(np.where(ok, eye[i], 0) for ok, eye in zip(valid, eyes, strict=True)) / count
        for i, axis in enumerate("xy")
    }
    return mean | {"seen": np.packbits(valid, axis=0, bitorder="little")[0]}


def apply_eye_rule(
    samples: dict[str, np.ndarray], rule: str, starts: np.ndarray, groups: np.ndarray, whose: Sequence[str]
) -> tuple[np.ndarray, list[str]]:
    """Under "both", lose the samples that lack an eye which their group has recorded at all.

    Each run of samples has a start and a group, and `whose` names it in a note. Returns the bits of those eyes for each
    sample, and a note for each name that loses much gaze.
    """
    seen, recorded = samples.pop("seen"), np.zeros(groups.max() + 1, np.uint8)
    np.bitwise_or.at(recorded, groups, np.bitwise_or.reduceat(seen, starts))
    counts = np.diff(starts, append=len(seen))
    expected = np.repeat(recorded[groups], counts)
    if rule != "both":
        return expected, []
    halves = (seen != expected) & (seen != 0)
    samples["x"][halves] = samples["y"][halves] = np.nan
    who, names = pd.factorize(np.asarray(whose, object))
    one, any_eye = (np.bincount(who, np.add.reduceat(v, starts, dtype=np.int64)) for v in (halves, seen != 0))
    return expected, [
        f"{name}: {(valid - dropped) / n:.1%} of the samples are valid in both eyes, but {valid / n:.1%} in at least "
        'one. To keep those, set eyes = "any" under [[gaze]] in a recipe.'
        for name, dropped, valid, n in zip(names, one, any_eye, np.bincount(who, counts), strict=True)
        if dropped > _MUCH_GAZE * valid
    ]


def backwards(source: object, row: object = None) -> InputError:
    return InputError(
        f"{source}{'' if row is None else f', row {row}'}: time runs backwards within a trial. Remove rows that were "
        "pasted twice, sort the rows by time, or name the column that tells the recordings apart (`columns` in a "
        "recipe)."
    )


def from_onsets(recording: Recording, onsets: np.ndarray, rows: np.ndarray | None = None) -> None:
    """Count time from each trial's onset, in place, and space out stamps that repeat within a millisecond."""
    t = recording.samples["t"]
    t -= recording.per_sample(onsets)
    if "own_onset" in recording.samples:
        recording.samples["own_onset"] -= recording.per_sample(onsets)
    step = np.diff(t, prepend=t[0])
    step[recording.starts] = 1
    if (step < 0).any():
        raise backwards(recording.source, None if rows is None else rows[np.argmax(step < 0)])
    if not step.all():
        first = np.flatnonzero(step)
        count, room = np.diff(first, append=len(t)), np.minimum(np.append(step[first[1:]], 1), 1)
        t += (np.arange(len(t)) - np.repeat(first, count)) * np.repeat(room / count, count)
