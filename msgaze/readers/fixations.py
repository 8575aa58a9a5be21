"""Fixation tables."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd

from msgaze import schema
from msgaze.errors import InputError, choose, some
from msgaze.names import PathLike
from msgaze.readers.tables import Table, Unrecognised, key, name_and_unit

MS = {"ms": 1.0, "msec": 1.0, "s": 1e3, "sec": 1e3, "us": 1e-3, "μs": 1e-3}
"""Milliseconds in each unit of time."""
_ALIASES = {
    "scene": ("scene", "image", "stimulus"),
    "observer": ("observer", "subject", "participant"),
    "task": ("task",),
    "trial": ("trial",),
    "x": ("x", "fixationx", "fixx"),
    "y": ("y", "fixationy", "fixy"),
    "onset": ("onset", "fixationonset"),
    "duration": ("duration", "fixationduration", "fixduration"),
    "index": ("index", "fixationindex", "order"),
}
_TEXTS = ("scene", "observer", "task", "trial")
_REQUIRED = ("scene", "observer", "x", "y")
_SUFFIXES = ("px", "pixels", "deg", "mm", "norm", *MS)


def read_fixations(
    path: PathLike,
    *,
    columns: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, XLSX or Parquet table with a row per fixation.

    Returns scene, observer, task, x and y, and trial, onset, duration (both in ms) and index where the
    table has them, indexed by row number. `columns` maps these names to the table's own. `labels`
    gives the scene, observer or task of all rows. `time_unit` is for columns that do not name theirs; it is
    ms by default.
    """
    mapped = {choose("fixation column", role, _ALIASES): name for role, name in (columns or {}).items()}
    table = Table(path, partial(_recognise, mapped, set(labels or ())), decimal=decimal, encoding=encoding)
    at = {role: position for role, (position, _) in table.found.items()}
    frame = table.read(
        {r: i for r, i in at.items() if r not in _TEXTS}, {r: at[r] for r in _TEXTS if r in at}
    )
    for role in set(_TEXTS) & set(at):
        for row in frame.index[frame[role].isna()][:1]:
            raise InputError(
                f"{path}, row {row}: {table.names[at[role]]} is empty. Fill it in, or remove the row."
            )
    for role in set(at) - set(_TEXTS):
        for row in frame.index[np.isinf(frame[role])][:1]:
            raise InputError(
                f"{path}, row {row}: {table.names[at[role]]} is infinite. Correct or remove the row."
            )
    for role in {"onset", "duration"} & set(at):
        frame[role] *= MS[choose("time unit", table.found[role][1] or time_unit or "ms", MS)]
    for row in frame.index[frame["duration"] < 0][:1] if "duration" in frame else ():
        raise InputError(f"{path}, row {row}: the duration is negative. Correct or remove the row.")
    for role, label in {
        **({} if "task" in frame else {"task": schema.DEFAULT_TASK}),
        **(labels or {}),
    }.items():
        frame[role] = pd.Categorical.from_codes(np.zeros(len(frame), int), [label])
    return frame[[role for role in _ALIASES if role in frame]]


def _recognise(mapped: Mapping[str, str], known: set[str], names: list[str]) -> dict[str, tuple[int, str]]:
    """The position and unit of each column that is there."""
    parsed = [name_and_unit(name) for name in names]
    found, twice = {}, []
    for role, aliases in _ALIASES.items():
        if role in mapped:
            options = [
                [
                    (i, parsed[i][1] if parsed[i][1] in MS else "")
                    for i, n in enumerate(names)
                    if key(n) == key(mapped[role])
                ]
            ]
        else:
            suffixes = ("",) if role in _TEXTS or role == "index" else ("", *_SUFFIXES)
            options = [
                [
                    (i, unit or s)
                    for i, (base, unit) in enumerate(parsed)
                    for s in suffixes
                    if base == alias + s
                ]
                for alias in aliases
            ]
        if hits := next(filter(None, options), None):
            found[role] = hits[0]
            twice += [f"{role} ({some(names[i] for i, _ in hits)})"] if len(hits) > 1 else []
    if missing := [role for role in dict.fromkeys([*_REQUIRED, *mapped]) if role not in {*found, *known}]:
        wanted = "; ".join(
            repr(mapped[r]) if r in mapped else " or ".join(_ALIASES[r][: 3 if r in _TEXTS else 1])
            for r in missing
        )
        raise Unrecognised(
            f"there is no column {wanted}. Rename a column, or map it under `columns` in a recipe.",
            len(found),
        )
    if twice:
        raise InputError(
            f"several columns could be {some(twice)}. Remove one, or map it under `columns` in a recipe."
        )
    for role in ("x", "y"):
        if role not in mapped and found[role][1] not in ("", "px", "pixels", "pixel"):
            raise InputError(
                f"{names[found[role][0]]} is not in pixels. Map it in a recipe, and give its unit there."
            )
    return found
