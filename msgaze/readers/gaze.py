"""Gaze samples from any tracker: as a table, and such a table as a dataset."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

from msgaze import schema
from msgaze.errors import InputError, choose, reading, some
from msgaze.gaze.screen import Screen
from msgaze.names import PathLike, natural
from msgaze.readers import recording as rec
from msgaze.readers.exports import GazeOptions, read_export
from msgaze.readers.eyelink import read_eyelink
from msgaze.readers.folders import without_extension
from msgaze.readers.formats import load_structs
from msgaze.readers.parts import Parts
from msgaze.readers.placing import to_image_pixels
from msgaze.readers.trackers import TRACKERS

Sizes = tuple[int, int] | Mapping[str, tuple[int, int]]


def read_gaze(
    path: PathLike,
    *,
    format: str | None = None,
    screen: Screen | None = None,
    eyes: str = "both",
    columns: Mapping[str, str] | None = None,
    time_unit: str | None = None,
    unit: str | None = None,
    valid: Sequence[str | int] | None = None,
    lost: Sequence[float] | None = None,
    scene_variable: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Read a tracker's export as a table with a row per sample.

    The columns are observer, task, scene, t, x, y and event, and `fixation` where the tracker numbers them.
    t is in ms from the image's onset. x and y are NaN where gaze was lost, and are image pixels where the
    file says how the image was placed; otherwise they are screen pixels, for `from_gaze` to place. A file
    that names no observer or image lends its own name. A second viewing of an image gets the task "free#2".

    Parameters
    ----------
    format
        Recognised from the column names by default; docs/readers.md lists the formats.
    screen
        Needed where the file gives shares of the screen.
    eyes
        "both" needs every recorded eye and takes their mean; "any" makes do with one; or "left" or "right".
    columns, time_unit, unit, valid, lost
        For other tables: the columns for t, x, y, left_x, valid, scene and so on; "ms", "s" or "us"; "px" or
        "norm"; the validity values that are good; and the (x, y) that stands for lost gaze.
    scene_variable
        The TRIAL_VAR of an EyeLink file that names the image.
    decimal, encoding
        For a file that leaves them in doubt.
    """
    options = GazeOptions(
        format, screen, eyes, columns, time_unit, unit, None, valid, lost, scene_variable, decimal, encoding
    )
    recording = read_recording(Path(path), options)
    trials = recording.trials
    size = trials.reindex(columns=["image_width", "image_height"]).to_numpy(float)
    shown = trials.reindex(columns=["media_width", "media_height"]).to_numpy(float)
    if recording.frame != "screen" or "media_x" in trials:
        to_image_pixels(recording, np.where(size > 0, size, shown), None, keep_unplaced=True)
    return replace(recording, trials=trials.assign(scene=trials["scene"].map(without_extension))).to_table()


def read_recording(path: Path, options: GazeOptions) -> rec.Recording:
    """Any format's samples. Labels that the file lacks are its own name, and the default task."""
    choose("eye rule", options.eyes, rec.EYE_RULES)
    name = Path(path.name.removesuffix(".gz"))
    format = options.format or {".asc": "eyelink", ".mat": "lund"}.get(name.suffix.lower())
    if name.suffix.lower() == ".edf":
        raise InputError(f"{path} is EyeLink's binary format. Convert it to ASC with SR Research's edf2asc.")
    readers = {"eyelink": read_eyelink, "lund": _read_lund} | dict.fromkeys(TRACKERS, read_export)
    recording = (readers[choose("gaze format", format, readers)] if format else read_export)(path, options)
    defaults = {"observer": name.stem, "task": schema.DEFAULT_TASK, "scene": name.stem}
    return replace(
        recording,
        trials=recording.trials.assign(**{k: v for k, v in defaults.items() if k not in recording.trials}),
    )


def _read_lund(path: Path, options: GazeOptions) -> rec.Recording:
    """The recordings of Andersson et al. (2017), whose labels are an expert coder's."""
    with reading(path, "a Lund recording (a struct ETdata)"):
        t, _, _, x, y, label = np.array(load_structs(path)["ETdata"]["pos"], float).T.copy()
    lost = (x == 0) & (y == 0)
    x[lost] = y[lost] = np.nan
    event = rec.event_codes(pd.Series(label).map({1: "fixation", 2: "saccade", 5: "blink"}).fillna("other"))
    samples = {"t": t / 1000, "x": x, "y": y, "event": event, "fixation": rec.number_runs(event)}
    recording = rec.Recording(
        str(path), samples, pd.DataFrame({"n": [len(t)]}, [1]), options.frame or "screen"
    )
    rec.from_onsets(recording, t[:1] / 1000)
    return recording


def from_gaze(
    table: pd.DataFrame,
    size: Sizes,
    *,
    px_per_degree: float | None = None,
    screen: Screen | None = None,
) -> xr.Dataset:
    """A table of samples, such as `read_gaze` returns, as a dataset without images.

    It needs t, x and y; observer, task, scene, event and fixation are optional, as is trial,
    which tells two viewings of an image apart. `size` is the images'
    (height, width), or that for each scene. Positions are image pixels, unless `screen` has a placement.
    `px_per_degree` is in image pixels, and follows from the screen's geometry where that is given.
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
    if "event" in table and (event := rec.event_codes(table["event"])[order]).any():
        numbers = (
            table["fixation"].fillna(-1).to_numpy(np.int32)[order]
            if "fixation" in table
            else rec.number_runs(event)
        )
        samples |= {"event": event, "fixation": numbers}
    trials = labels.iloc[order[np.cumsum(counts) - counts]].astype(str).assign(n=counts)
    recording = rec.Recording(
        "The table", samples, trials, "screen" if screen and screen.placement else "image"
    )
    rec.from_onsets(recording, np.zeros(len(trials)), table.index.to_numpy()[order])
    scenes = sorted(set(trials["scene"]), key=natural)
    if isinstance(size, Mapping) and (missing := [scene for scene in scenes if scene not in size]):
        raise InputError(f"`size` lacks the scene {some(missing)}.")
    sizes = np.array([size[scene] for scene in scenes] if isinstance(size, Mapping) else size)
    if sizes.shape[-1:] != (2,) or (sizes < 1).any():
        raise InputError(f"size must be (height, width) in pixels, not {size!r}.")
    parts = Parts(schema.canvas(scenes, sizes), screen=screen, px_per_degree=px_per_degree)
    parts.add_recording(recording, from_onset=False)
    return parts.assemble()
