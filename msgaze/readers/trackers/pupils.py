"""Pupil sizes on their way from a file's eyes to one column that is named by its unit."""

from collections.abc import Mapping, Sequence

import numpy as np

from msgaze.core import schema

COLUMNS = {f"pupil_{kind}": variable for kind, variable in schema.PUPILS.items()}
STORED = COLUMNS | {"one_eye": schema.ONE_EYE}
_EYES = ("first_pupil", "second_pupil")


def apart(sizes: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """One or two eyes' sizes, for `join`. Trackers write 0 or -1 for a pupil that they have lost."""
    clean = [np.where((size > 0) & (size < np.inf), size, np.nan).astype(np.float32) for size in sizes]
    return {_EYES[0]: clean[0], _EYES[1]: clean[-1]} if clean else {}


def join(
    samples: dict[str, np.ndarray], kinds: str | Sequence[str], starts: np.ndarray, groups: np.ndarray
) -> None:
    """Replace the eyes' sizes by the mean of those that each group has recorded at all.

    Each run of samples has a start, a group and a kind of size. A sample needs all those eyes, under any eye rule: two
    pupils differ, so going from one to the other would look like a dilation. `one_eye` marks those that lack one.
    """
    if _EYES[0] not in samples:
        return
    first, second = (samples.pop(name) for name in _EYES)
    counts = np.diff(starts, append=len(first))
    has_first, has_second = (
        np.repeat(np.bincount(groups, np.logical_or.reduceat(eye == eye, starts))[groups] > 0, counts)
        for eye in (first, second)
    )
    size = (np.where(has_first, first, second) + np.where(has_second, second, first)) / 2
    if (one_eye := np.isnan(size) & (np.isnan(first) != np.isnan(second))).any():
        samples["one_eye"] = one_eye
    for kind in dict.fromkeys(by_run := np.broadcast_to(kinds, len(starts))):
        own = np.where(np.repeat(by_run == kind, counts), size, np.nan)
        if not np.isnan(own).all():
            samples[f"pupil_{kind}"] = own


def fill_in(each: Sequence[dict[str, np.ndarray]]) -> None:
    """Give all these samples every column about pupils that any of them has."""
    for name in [name for name in STORED if any(name in samples for samples in each)]:
        for samples in each:
            if name not in samples:
                samples[name] = np.full(len(samples["x"]), STORED[name].fill, STORED[name].dtype)


def names(left: str, right: str, **templates: str) -> dict[str, str]:
    """A format's roles for pupil size, from each kind's column names with an {eye}."""
    sides = {"left": left, "right": right}
    return {
        f"{side}_pupil_{kind}": template.format(eye=eye)
        for kind, template in templates.items()
        for side, eye in sides.items()
    }


def chosen(units: Mapping[str, str], rule: str) -> tuple[list[str], str]:
    """The roles to read, of those whose columns have these units, and their kind. The most telling kind comes first."""
    sides = [f"{rule}_"] if rule in ("left", "right") else ["left_", "right_"]
    for kind in schema.PUPILS:
        roles = [role for side in sides if (role := f"{side}pupil_{kind}") in units]
        if roles := roles or [role for role in [f"pupil_{kind}"] if role in units]:
            unit = "px" if units[roles[0]].startswith("pixel") else units[roles[0]]
            return roles, unit if unit in ("mm", "px") and kind != "area" else kind
    return [], ""
