"""Tables whose rows are not one sample each: those with a row per eye, or with a mouse's rows among them."""

from pathlib import Path

import numpy as np
import pandas as pd

from msgaze.core.errors import InputError
from msgaze.readers.trackers import pupils
from msgaze.readers.trackers.recording import eye_sides

_PER_EYE = ["x", "y", "valid", "event", "fixation", *pupils.COLUMNS]


def eyes_side_by_side(rows: pd.DataFrame, labels: list[str], rule: str, path: Path) -> pd.DataFrame:
    """A row per sample, with left_x, right_x and so on where a trial has rows of both eyes."""
    eye = rows.pop("eye")
    eye = eye.mask(eye.str.fullmatch(r"(?i)[-.]|n/?an?", na=False))
    side = eye_sides(eye, rule, path)
    if rule in ("left", "right"):
        return rows[side == rule[0]]
    if eye.nunique() < 2:
        return rows

    def numbered(*keys: pd.Series | np.ndarray) -> pd.Series:
        return rows.groupby(list(keys), observed=True, sort=False, dropna=False).ngroup()

    trial = numbered(np.zeros(len(rows)), *(rows[name] for name in labels))
    if not (both := eye.groupby(trial).transform("nunique") > 1).any():
        return rows
    stamp = numbered(trial, rows["t"])
    sample = numbered(stamp, stamp.groupby(numbered(stamp, eye)).cumcount())
    alone = both & ~sample.duplicated(keep=False)
    scattered = alone.any() and not sample.is_monotonic_increasing
    if scattered or (rule == "both" and alone.sum() > both.sum() / 2) or side[rows["x"].notna()].isna().any():
        raise InputError(
            f"{path} has rows for each eye, but not in pairs of left and right at the same time. "
            'Set eyes = "left" or "right", or "any" if each sample has one row.'
        )
    wide = rows[~sample.duplicated()].drop(columns=_PER_EYE, errors="ignore")
    for prefix in ("left_", "right_"):
        own = rows[side == prefix[0]].filter(_PER_EYE).set_axis(sample[side == prefix[0]])
        wide = wide.join(own.reindex(range(len(wide))).set_axis(wide.index).add_prefix(prefix))
    return wide


def on_the_beat(t: np.ndarray, placed: np.ndarray) -> np.ndarray:
    """Which rows are samples, where a mouse's rows look like lost gaze. Only samples keep to the tracker's rate."""
    if placed.sum() < 3 or not (step := np.median(np.diff(t[placed]))) > 0:
        return np.ones(len(t), bool)
    times = pd.Series(t).where(placed)
    before = times.ffill()
    beat, room = ((t - before) / step).round(), ((times.bfill() - before) / step).round()
    if not (~placed & (room == 1)).any():  # No row lies between two successive samples.
        return np.ones(len(t), bool)
    taken = (beat == 0) | (beat == room) | (pd.concat([before, beat], axis=1).duplicated() & beat.notna())
    return placed | ~taken.to_numpy()
