"""The error of gaze against targets whose places are known."""

from functools import partial

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, some
from msgaze.gaze.detect import sample_inputs, trial_at
from msgaze.gaze.saccades import with_degrees

_COLUMNS = ["x", "y", "onset", "duration"]
_LABELS = (
    *schema.TRIAL,
    "participant",
    "participant_id",
    "subject",
    "person",
    "image",
    "stimulus",
    "condition",
)
_ROUNDING_MS = 1e-5  # A sample at the very edge of a window must not fall out of it by rounding.
_MEASURES = ("error_px", "offset_x_px", "offset_y_px", "valid_share", "target_x_px", "target_y_px")


def accuracy(ds: xr.Dataset, targets: pd.DataFrame, *, settle_ms: float = 500) -> xr.Dataset:
    """How far gaze lay from each of the targets that observers were told to look at.

    Gaze on a target is the median x and y of the samples while it is shown, once the eye has had time to get there.

    Parameters
    ----------
    ds
        A dataset with gaze samples.
    targets
        A row per target: `x` and `y` in image pixels, and `onset` in ms from the image's onset. Without a `duration`,
        it stays until the next one or the end of the trial. It holds in all trials, or in those that the columns
        `scene`, `observer` and `task` name.
    settle_ms
        The time to leave out after each onset.

    Returns
    -------
    error_px, error_deg (scene, observer, task, target)
        The distance from the target to the gaze; NaN without a valid sample. Degrees are given where they are known.
        `target` counts each trial's targets from 0, by onset.
    offset_x_px, offset_y_px (scene, observer, task, target)
        The gaze less the target.
    valid_share (scene, observer, task, target)
        The share of those samples that have a position.
    target_x_px, target_y_px (scene, observer, task, target)
        The target's place.

    Examples
    --------
    >>> import msgaze as mg, pandas as pd
    >>> ds = mg.from_gaze(pd.DataFrame({"t": range(0, 1000, 10), "x": 33, "y": 24}), (60, 80))
    >>> mg.accuracy(ds, pd.DataFrame({"x": [30], "y": [20], "onset": [0]})).error_px.item()
    5.0
    """
    inputs = sample_inputs(ds)
    if not 0 <= settle_ms < np.inf:
        raise InputError(f"settle_ms must be 0 or more, not {settle_ms}.")
    shown = _by_trial(_checked(targets, settle_ms), ds)
    inputs["targets"] = blocks.Input(shown, ("target", "column"))
    out = {"measure": len(_MEASURES), "target": shown.sizes["target"]}
    table = blocks.per_scene(partial(_errors, settle_ms), inputs, ds, out, np.float64)
    table = table.assign_coords(target=np.arange(out["target"]))
    result = xr.Dataset({name: table.isel(measure=i) for i, name in enumerate(_MEASURES)})
    return with_degrees(result, ds, "error").assign_attrs({"settle_ms": settle_ms} | schema.marks(ds))


def _checked(targets: pd.DataFrame, settle_ms: float) -> pd.DataFrame:
    """The targets by onset, each with its number in its trial and a duration."""
    if not isinstance(targets, pd.DataFrame) or targets.empty or not set(_COLUMNS[:3]) <= set(targets):
        has = some(targets.columns) if isinstance(targets, pd.DataFrame) and len(targets) else "none"
        raise InputError(f"`targets` must be a DataFrame with rows of x, y and onset. It has {has}.")
    if others := [
        name for name in map(str, targets) if name not in schema.TRIAL and name.casefold() in _LABELS
    ]:
        raise InputError(
            f"`targets` has the column {others[0]}. Call it scene, observer or task, or remove it."
        )
    numbers = targets.reindex(columns=_COLUMNS).apply(pd.to_numeric, errors="coerce").astype(float)
    if not (known := np.isfinite(numbers[_COLUMNS[:3]]).all(axis=1)).all():
        raise InputError(
            f"`targets`, row {known.idxmin()}: x, y or onset is no number. Correct or remove the row."
        )
    labels = {dim: targets[dim].astype(str).to_numpy() for dim in schema.TRIAL if dim in targets}
    table = numbers.assign(**labels, all=0).reset_index(drop=True).sort_values("onset", kind="stable")
    trials = table.groupby([*labels, "all"])["onset"]
    room = -trials.diff(-1).fillna(-np.inf)
    if not room.all():
        raise InputError(
            f"`targets` has two targets at the onset {table['onset'][room == 0].iloc[0]:g}. Add the column scene, "
            "observer or task that tells their trials apart."
        )
    table = table.assign(target=trials.cumcount(), duration=table["duration"].fillna(room))
    if (lasting := table["duration"][table["duration"] < np.inf].median()) <= settle_ms:
        raise InputError(
            f"The targets last {lasting:g} ms, which leaves nothing after settle_ms = {settle_ms:g}. Give their times "
            "in ms, or lower settle_ms."
        )
    return table


def _by_trial(table: pd.DataFrame, ds: xr.Dataset) -> xr.DataArray:
    """The targets over the dims that they name, NaN-padded."""
    dims = [dim for dim in schema.TRIAL if dim in table]
    shown = table.set_index([*dims, "target"])[_COLUMNS].to_xarray().to_dataarray("column")
    shown = shown.drop_vars(["target", "column"])
    for dim in dims:
        labels = ds[
            "person" if dim == "observer" and "person" in ds.coords else dim
        ].variable.to_base_variable()
        at = shown.indexes[dim].get_indexer(labels.values.ravel()).reshape(labels.shape)
        unmatched = {_loosely(label) for label in labels.values[at < 0]}
        if (at < 0).all() or unmatched & set(
            map(_loosely, shown.indexes[dim].difference(labels.values.ravel()))
        ):
            raise InputError(
                f"`targets` names the {dim} {some(shown[dim].values, 3)}, but the dataset has "
                f"{some(np.unique(labels.values), 3)}. Use the same labels, as text."
            )
        place = xr.Variable(labels.dims, at)
        shown = shown.drop_vars(dim).isel({dim: place}).where(place >= 0)
    return shown


def _loosely(label: object) -> str:
    """pandas reads the label 01 as the number 1."""
    return str(label).casefold().removesuffix(".0").lstrip("0")


def _errors(
    settle: float, scene: blocks.Scene, out: np.ndarray, targets: np.ndarray, **samples: np.ndarray
) -> None:
    out[...] = np.nan
    for index in np.ndindex(out.shape[:-2]):
        x, y, t, _ = trial_at(scene, index, **samples)
        if len(t) == 0:
            continue
        target_x, target_y, onset, duration = blocks.at(targets, index).T
        if onset[0] > t[-1] + 3_600_000:
            raise InputError(
                f"The first target of scene {scene.label} is at {onset[0]:,.0f} ms, long after the trial's end at "
                f"{t[-1]:,.0f}. Count the onsets in ms from the image's onset."
            )
        own = out[index]
        own[4], own[5] = target_x, target_y
        bounds = t.searchsorted(np.stack([onset + settle, onset + duration], axis=1) - _ROUNDING_MS)
        for k, (a, b) in enumerate(bounds):
            if b > a:
                valid = a + np.flatnonzero(~np.isnan(x[a:b]))
                own[3, k] = len(valid) / (b - a)
                if len(valid):
                    own[1:3, k] = np.median(x[valid]) - target_x[k], np.median(y[valid]) - target_y[k]
        own[0] = np.hypot(own[1], own[2])
