"""Gaze samples on their way from a file to the store, whatever the format."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from msgaze import schema
from msgaze.errors import InputError
from msgaze.readers.tables import key
from msgaze.readers.trials import separate_repeats

COLUMNS = {
    "x": schema.GAZE_X,
    "y": schema.GAZE_Y,
    "t": schema.GAZE_T,
    "event": schema.GAZE_EVENT,
    "fixation": schema.GAZE_FIXATION,
}
EYE_RULES = ("both", "any", "left", "right")
FIXATION = schema.EVENTS.index("fixation")


@dataclass(frozen=True)
class Recording:
    """Samples in the order of their trials, and a row for each trial, indexed by where it starts in the file.

    `trials` has observer, task, scene, the number of samples `n`, and where the file says so: the image's
    place on the screen (media_x, media_y, media_width, media_height) and its own size (image_width,
    image_height). `frame` is what positions refer to: "screen", "image" or "image-norm".
    """

    source: str
    samples: dict[str, np.ndarray]
    trials: pd.DataFrame
    frame: str = "screen"
    notes: list[str] = field(default_factory=list)

    def per_sample(self, values: np.ndarray) -> np.ndarray:
        return np.repeat(values, self.trials["n"].to_numpy())

    @property
    def starts(self) -> np.ndarray:
        return np.cumsum(self.trials["n"].to_numpy()) - self.trials["n"].to_numpy()

    def where(self, kept: np.ndarray) -> "Recording":
        """Only these samples, and only the trials that still have any."""
        if kept.all():
            return self
        trials = self.trials.assign(n=np.add.reduceat(kept, self.starts, dtype=np.int64))
        samples = {name: self.samples.pop(name)[kept] for name in list(self.samples)}
        return replace(self, samples=samples, trials=trials[trials["n"] > 0])

    def move(self, corner: np.ndarray, factor: np.ndarray) -> None:
        """Map each trial's positions, in place, to (position - corner) * factor. Both are (trial, 2)."""
        for i, axis in enumerate("xy"):
            self.samples[axis] -= self.per_sample(corner[:, i])
            self.samples[axis] *= self.per_sample(factor[:, i])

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
        numbers = {"fixation": self.samples["fixation"]} if "fixation" in self.samples else {}
        return pd.DataFrame(
            labels | {name: self.samples[name] for name in "txy"} | {"event": event} | numbers, copy=False
        )


def event_codes(labels: pd.Series) -> np.ndarray:
    """Positions in `schema.EVENTS` for a column of labels in any spelling."""
    labels = labels.astype("category")
    known = {name: i for i, name in enumerate(schema.EVENTS)}
    return np.array(
        [known.get(key(label), known["other"]) for label in labels.cat.categories] + [0], np.int8
    )[labels.cat.codes]


def number_runs(event: np.ndarray) -> np.ndarray:
    """Fixation numbers for samples that have only labels: one for each unbroken run."""
    resting = event == FIXATION
    return np.where(resting, np.cumsum(resting & ~np.append(False, resting[:-1])), -1).astype(np.int32)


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


def apply_eye_rule(recording: Recording, rule: str, groups: np.ndarray) -> None:
    """Under "both", lose the samples that lack an eye which their trial's group has recorded at all."""
    seen = recording.samples.pop("seen")
    if rule == "both":
        recorded = np.zeros(groups.max() + 1, np.uint8)
        np.bitwise_or.at(recorded, groups, np.bitwise_or.reduceat(seen, recording.starts))
        lost = seen != recording.per_sample(recorded[groups])
        recording.samples["x"][lost] = recording.samples["y"][lost] = np.nan


def from_onsets(recording: Recording, onsets: np.ndarray, rows: np.ndarray | None = None) -> None:
    """Count time from each trial's onset, in place, and space out stamps that repeat within a millisecond."""
    t = recording.samples["t"]
    t -= recording.per_sample(onsets)
    step = np.diff(t, prepend=t[0])
    step[recording.starts] = 1
    for i in np.flatnonzero(step < 0)[:1]:
        where = f", row {rows[i]}" if rows is not None else ""
        raise InputError(
            f"{recording.source}{where}: time runs backwards within a trial. Sort the rows by time, or name the "
            "column that tells the recordings apart (`columns` in a recipe)."
        )
    if not step.all():
        first = np.flatnonzero(step)
        count, room = np.diff(first, append=len(t)), np.minimum(np.append(step[first[1:]], 1), 1)
        t += (np.arange(len(t)) - np.repeat(first, count)) * np.repeat(room / count, count)
