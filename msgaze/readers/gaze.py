"""Gaze samples from any tracker: as a table, and such a table as a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import repeats, schema
from msgaze.core.errors import InputError, choose, some
from msgaze.core.names import PathLike, natural
from msgaze.gaze.screen import Screen
from msgaze.readers.folders import without_extension
from msgaze.readers.parts import Parts
from msgaze.readers.trackers import doubles, physio, pupils, units
from msgaze.readers.trackers import recording as rec
from msgaze.readers.trackers.hints import DecimalMark, Eyes, Options, TimeUnit, Unit
from msgaze.readers.trackers.placing import as_far_as_known
from msgaze.readers.trackers.reading import read, recordings_in, without_ignored
from msgaze.readers.trackers.registry import FormatName

Sizes = tuple[int, int] | Mapping[str, tuple[int, int]]


def read_gaze(
    path: PathLike,
    *,
    format: FormatName | None = None,
    screen: Screen | None = None,
    eyes: Eyes = "both",
    columns: Mapping[str, str] | None = None,
    time_unit: TimeUnit | None = None,
    unit: Unit | None = None,
    valid: Sequence[str | int] | None = None,
    lost: Sequence[float] | None = None,
    scene_variable: str | None = None,
    ignore: Sequence[str] = (),
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a tracker's export, or a BIDS folder, as a table with a row per sample.

    Parameters
    ----------
    path
        The file, or a BIDS folder.
    format
        Recognised from the file's name or columns by default; docs/readers.md lists the formats.
    screen
        Needed where the file gives shares of the screen, or degrees.
    eyes
        "both" needs every recorded eye and takes their mean; "any" makes do with one; or "left" or "right".
    columns
        The table's own names for t, x, y, left_x, valid, scene and so on, as in ``{"t": "clock"}``.
    time_unit
        The unit of the times. By default it is the header's, or else the format's.
    unit
        The unit of the positions: pixels, shares of the screen from 0 to 1 ("norm") or to 100 ("percent"),
        -1 to 1 from the centre with y up ("ndc"), or degrees from the centre.
    valid
        The validity values that are good.
    lost
        The (x, y) that stands for lost gaze. In a plain table without a validity column, it is (0, 0).
    scene_variable
        The trial variable of an EyeLink file or report, or the column of BIDS events, that names the image.
    ignore
        Images that are no scenes, such as ``["cross*"]``. Gaze on them is left out.
    sheet
        The sheet of a workbook, or a pattern such as "{observer}". By default all that hold the table are read.
    decimal
        The decimal mark, for a file that leaves it in doubt.
    encoding
        The text's encoding, where it is not UTF-8, UTF-16 or Windows-1252.

    Returns
    -------
    DataFrame
        The columns observer, task, scene, t, x, y and event, and `fixation` where the tracker numbers them.
        Pupil size is named by its unit: pupil_mm, pupil_px, pupil_diameter, pupil_area or pupil_size.
        `one_eye` marks the samples that have no size because only one of two pupils was found.
        t is in ms from the image's onset. x and y are NaN where gaze was lost, and are image pixels where the
        file says how the image was placed; otherwise they are screen pixels, for `from_gaze` to place. A file
        that names no observer or image lends its own name. A second viewing of an image gets the task "free#2".
    """
    options = Options(
        format,
        eyes,
        columns,
        time_unit,
        unit,
        None,
        None,
        valid,
        lost,
        scene_variable,
        decimal,
        encoding,
        sheet,
        ignore,
    )
    recordings = []
    found = recordings_in([Path(path)])
    for first, *others in [files for files in found if not physio.lists_fixations(files[0])] or found:
        recording = without_ignored(read(first, "samples", replace(options, companions=others)), ignore)
        units.check_positions(recording)
        recordings.append(as_far_as_known(recording, screen))
    doubles.refuse_doubled_trials(recordings)
    whole = rec.join(recordings)
    return replace(
        whole, trials=whole.trials.assign(scene=whole.trials["scene"].map(without_extension))
    ).to_table()


def from_gaze(
    table: pd.DataFrame,
    size: Sizes,
    *,
    px_per_degree: float | None = None,
    screen: Screen | None = None,
    unit: Unit | None = None,
    time_unit: TimeUnit | None = None,
) -> xr.Dataset:
    """A table of samples, such as `read_gaze` returns, as a dataset without images.

    Parameters
    ----------
    table
        Needs the columns t, x and y, with NaN for lost gaze. observer, task, scene, event and fixation are
        optional, as is trial, which tells two viewings of an image apart, and pupil size as `read_gaze` names it.
    size
        The images' (height, width) in pixels, or that for each scene.
    px_per_degree
        In image pixels. It follows from the screen's geometry where that is given.
    screen
        With a placement, positions are taken to be on the screen. Otherwise they are on the image.
    unit
        The unit of x and y, as in `read_gaze`. Without it, values that cannot be pixels are refused.
    time_unit
        The unit of t. Without it, values that cannot be ms are refused.

    Returns
    -------
    Dataset
        gaze_x and gaze_y in image pixels and gaze_t in ms, over (scene, observer, task, sample) and padded with
        NaN; gaze_event and gaze_fixation likewise, where the table has events, and gaze_pupil_mm or its
        like; and `recorded` over (scene, observer, task).
    """
    if missing := [name for name in "txy" if name not in table]:
        raise InputError(f"The table has no column {some(missing)}. It has {some(table.columns, 12)}.")
    defaults = {"scene": "scene", "observer": "observer", "task": schema.DEFAULT_TASK, "trial": ""}
    labels = pd.DataFrame(
        {
            name: table[name].astype("category")
            if name in table
            else pd.Categorical.from_codes(np.zeros(len(table), np.int8), [value])
            for name, value in defaults.items()
        }
    )
    if len(table) == 0 or labels.isna().any(axis=None) or table["t"].isna().any():
        raise InputError(
            "The table is empty, or has rows without a time, scene, observer or task. Remove those rows."
        )
    trial = labels.groupby(list(defaults), observed=True, sort=False).ngroup().to_numpy()
    order, counts = np.argsort(trial, kind="stable"), np.bincount(trial)
    samples = {name: table[name].to_numpy(float, na_value=np.nan)[order] for name in "txy"}
    samples["t"] *= units.MS[choose("time unit", time_unit or "ms", units.MS)]
    samples["row"] = table.index.to_numpy()[order]
    for name in table.columns.intersection(list(pupils.COLUMNS)):
        sizes = table[name].to_numpy(np.float32, na_value=np.nan)[order]
        samples[name] = np.where(sizes > 0, sizes, np.nan)
    if "one_eye" in table:
        samples["one_eye"] = table["one_eye"].eq(1).to_numpy(bool, na_value=False)[order]
    if "event" in table and (event := rec.event_codes(table["event"])[order]).any():
        numbers = (
            table["fixation"].fillna(-1).to_numpy(np.int32)[order]
            if "fixation" in table
            else rec.number_runs(event)
        )
        samples |= {"event": event, "fixation": numbers}
    trials = labels.iloc[order[np.cumsum(counts) - counts]].astype(str).assign(n=counts)
    frame = "screen" if screen and screen.placement else "image"
    recording = rec.Recording(
        "The table", samples, trials, frame, unit=unit, origin=None if unit == "deg" else "top-left"
    )
    if not time_unit:
        units.check_sample_times(recording)
    recording = doubles.without_doubled_samples(recording)
    rec.from_onsets(recording, np.zeros(len(trials)), recording.samples.pop("row"))
    scenes = sorted(set(trials["scene"]), key=natural)
    if isinstance(size, Mapping) and (missing := [scene for scene in scenes if scene not in size]):
        raise InputError(f"`size` lacks the scene {some(missing)}.")
    sizes = np.array([size[scene] for scene in scenes] if isinstance(size, Mapping) else size)
    if sizes.shape[-1:] != (2,) or (sizes < 1).any():
        raise InputError(f"size must be (height, width) in pixels, not {size!r}.")
    parts = Parts(schema.canvas(scenes, sizes), screen=screen, px_per_degree=px_per_degree)
    parts.add_recording(recording, from_onset=False)
    return repeats.with_repeats(parts.assemble())
