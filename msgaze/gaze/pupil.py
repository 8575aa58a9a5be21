"""Pupil size against a baseline, with blinks left out."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError
from msgaze.core.parameters import rising
from msgaze.gaze.detect import sample_inputs, trial_at
from msgaze.maps.weights import window_coords

_BLINK_MS = 50, 500  # A shorter gap is the tracker's noise, and a longer one a look away.
_BLINK = schema.EVENTS.index("blink")
_SHARED = ("dilation", "valid_share", "blinks")


def pupil(
    ds: xr.Dataset,
    edges_ms: Sequence[float] | None = None,
    *,
    baseline_ms: tuple[float, float] = (0, 200),
    margin_ms: float = 50,
) -> xr.Dataset:
    """Each trial's pupil size, its change from a baseline, and its blinks.

    A blink is 50 to 500 ms within a trial in which no eye has a pupil, or what the tracker calls one. Samples near a
    blink or any other gap of 50 ms are left out, as the lid covers part of the pupil. Nothing is interpolated.

    Parameters
    ----------
    ds
        A dataset with pupil sizes.
    edges_ms
        Rising times from the image's onset. The windows between them add the dim `window`. By default there is one
        window, from the end of the baseline on.
    baseline_ms
        When the baseline is taken. The default is before the pupil can have responded to the image.
    margin_ms
        How much to leave out on each side of a gap.

    Returns
    -------
    baseline_mm, mean_mm, change_mm (scene, observer, task)
        The mean size in the baseline and in the window, and their difference. The names end as the dataset's
        `gaze_pupil_` variable does: in mm, px, diameter, area or size. NaN without a sample.
    dilation (scene, observer, task)
        The change in diameter as a share of the baseline, which is alike for all trackers. An area counts by its root.
        NaN where the file does not say whether its sizes are diameters or areas.
    valid_share (scene, observer, task)
        The share of the window's samples that were used.
    blinks (scene, observer, task)
        The number of blinks that begin in the window; without `edges_ms`, in the whole trial.

    Examples
    --------
    >>> import msgaze as mg, pandas as pd
    >>> table = pd.DataFrame({"t": [0, 100, 200, 300], "x": 5, "y": 5, "pupil_mm": [4, 4, 5, 5]})
    >>> mg.pupil(mg.from_gaze(table, (60, 80))).dilation.item()
    0.25
    """
    inputs = sample_inputs(ds)
    if not (kinds := [kind for kind, variable in schema.PUPILS.items() if variable.name in ds]):
        raise InputError("The dataset has no pupil sizes. Ingest a tracker's export that includes them.")
    rising("baseline_ms", baseline_ms, "two rising times", 2)
    edges = (
        np.array([baseline_ms[1], np.inf])
        if edges_ms is None
        else rising("edges_ms", edges_ms, "rising times")
    )
    if not 0 <= margin_ms < np.inf:
        raise InputError(f"margin_ms must be 0 or more, not {margin_ms}.")
    inputs |= {kind: blocks.Input(schema.PUPILS[kind].of(ds), ("sample",)) for kind in kinds}
    flags = {"event": schema.GAZE_EVENT, "one_eye": schema.ONE_EYE}
    inputs |= {name: blocks.Input(v.of(ds), ("sample",)) for name, v in flags.items() if v.name in ds}
    if (recorded := schema.recorded(ds)) is not None:
        inputs["recorded"] = blocks.Input(recorded)
    names = [*_SHARED, *(f"{name}_{kind}" for kind in kinds for name in ("baseline", "mean", "change"))]
    counted = np.array([-np.inf, np.inf]) if edges_ms is None else edges
    kernel = partial(_pupil, tuple(kinds), edges, counted, np.array(baseline_ms, float), margin_ms)
    table = blocks.per_scene(
        kernel, inputs, ds, {"measure": len(names), "window": len(edges) - 1}, np.float64
    )
    table = (
        table.isel(window=0)
        if edges_ms is None
        else table.assign_coords(window_coords(edges[:-1], edges[1:], "ms"))
    )
    attrs = {"baseline_ms": "{:g} to {:g}".format(*baseline_ms), "margin_ms": margin_ms} | schema.marks(ds)
    return xr.Dataset({name: table.isel(measure=i) for i, name in enumerate(names)}, attrs=attrs)


def _pupil(
    kinds: tuple[str, ...],
    edges: np.ndarray,
    counted: np.ndarray,
    baseline: np.ndarray,
    margin: float,
    scene: blocks.Scene,
    out: np.ndarray,
    x: np.ndarray,
    y: np.ndarray,
    t: np.ndarray,
    event: np.ndarray | None = None,
    one_eye: np.ndarray | None = None,
    recorded: np.ndarray | None = None,
    **sizes: np.ndarray,
) -> None:
    out[...] = np.nan
    for index in np.ndindex(out.shape[:-2]):
        *_, times, used = trial_at(scene, index, x, y, t)
        each = (blocks.at(sizes[kind], index)[used].astype(float) for kind in kinds)
        at, size = next(((i, size) for i, size in enumerate(each) if (size > 0).any()), (0, None))
        if size is None or (recorded is not None and not blocks.at(recorded, index)):
            continue
        called = np.zeros(len(times), bool) if event is None else blocks.at(event, index)[used] == _BLINK
        halves = np.zeros(len(times), bool) if one_eye is None else blocks.at(one_eye, index)[used] == 1
        good, blinks = _without_blinks(times, (size > 0) & ~called, called, halves, margin)
        diameter = (
            np.sqrt(np.abs(size)) if kinds[at] == "area" else size * (np.nan if kinds[at] == "size" else 1)
        )
        before, during, wide_before, wide_during = (
            _means(times[good], values[good], window)
            for values in (size, diameter)
            for window in (baseline, edges)
        )
        out[index][0], out[index][1] = wide_during / wide_before - 1, _means(times, good, edges)
        out[index][2] = np.where(
            np.isnan(_means(times, good, counted)), np.nan, np.diff(blinks.searchsorted(counted))
        )
        out[index][len(_SHARED) + 3 * at :][:3] = np.broadcast_arrays(before, during, during - before)


def _without_blinks(
    t: np.ndarray, good: np.ndarray, called: np.ndarray, one_eye: np.ndarray, margin: float
) -> tuple[np.ndarray, np.ndarray]:
    """The samples to use, and when each blink begins. `called` are those that the tracker calls a blink."""
    begins, ends, long, _ = _gaps(t, good, called)
    near = np.searchsorted(begins[long] - margin, t, "right") > np.searchsorted(
        ends[long] + margin, t, "right"
    )
    begins, _, _, blink = _gaps(t, good | (one_eye & ~called), called)
    return good & ~near, begins[blink]


def _gaps(t: np.ndarray, seen: np.ndarray, called: np.ndarray) -> tuple[np.ndarray, ...]:
    """Before each seen sample, and after the last: when the gap begins and ends, if it counts, and if it is a blink.

    Gaps are found between the seen samples, as some trackers write no rows while the eye is lost.
    """
    step = np.median(np.diff(t)) if len(t) > 1 else 0.0
    begins, ends = np.append(t[0], t[seen] + step), np.append(t[seen], t[-1] + step)
    lasts, place = np.round(ends - begins, 6), np.arange(len(begins))
    labelled = np.isin(place, np.cumsum(seen)[called])
    long, inner = lasts >= _BLINK_MS[0], (place > 0) & (place < place[-1])
    return begins, ends, labelled | long, labelled | (long & inner & (lasts <= _BLINK_MS[1]))


def _means(t: np.ndarray, values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    at = np.searchsorted(t, edges)
    with np.errstate(invalid="ignore"):
        return np.diff(np.append(0, np.cumsum(values))[at]) / np.diff(at)
