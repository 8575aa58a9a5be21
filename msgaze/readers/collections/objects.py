"""The objects of pysaliency and pymovements as datasets. Neither package is imported here."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, choose, some
from msgaze.gaze.screen import Placement, Screen
from msgaze.imaging.bands import cube_of
from msgaze.readers.cubes import CubeOptions, lazy_scenes
from msgaze.readers.fixations import MS
from msgaze.readers.folders import by_label
from msgaze.readers.gaze import Sizes, from_gaze
from msgaze.readers.parts import Parts
from msgaze.store.chunks import to_unit


def from_pysaliency(
    stimuli: Any,
    fixations: Any,
    *,
    px_per_degree: float | None = None,
    time_unit: Literal["s", "ms", "us", "ns"] | None = None,
) -> xr.Dataset:
    """pysaliency's `Stimuli` and `Fixations` as a dataset, with the scenes in their order.

    Parameters
    ----------
    stimuli
        Scenes are named after their files, which are read lazily; or by their index, where they are arrays. The
        attributes become coordinates over `scene`, with `stimulus_` before a name that the dataset uses.
    fixations
        The attribute `task`, of these or else of the stimuli, names the tasks.
    px_per_degree
        Image pixels in a degree of visual angle.
    time_unit
        The unit of `t` and `duration`. pysaliency's collections differ in what `t` means, so both are dropped
        unless this is given.

    Returns
    -------
    Dataset
        `cube` (scene, band, y, x), the fixations over (scene, observer, task, fixation) in pixels and ms, and
        their `heatmap`.
    """
    attributes, shown = dict(getattr(stimuli, "attributes", None) or {}), np.asarray(fixations.n, int)
    parts = Parts(_images(stimuli).assign_coords(_coordinates(attributes)), px_per_degree=px_per_degree)
    task = getattr(fixations, "task", np.asarray(attributes["task"])[shown] if "task" in attributes else None)
    table = pd.DataFrame(
        {
            "scene": parts.scenes["scene"].values[shown],
            "observer": _texts(fixations.subjects, "unknown"),
            "task": schema.DEFAULT_TASK if task is None else _texts(task, schema.DEFAULT_TASK),
            "x": np.asarray(fixations.x, float),
            "y": np.asarray(fixations.y, float),
            "index": fixations.lengths,
        }
    )
    if hasattr(fixations, "scanpath_index"):
        table["trial"] = fixations.scanpath_index
    elif table.duplicated([*schema.TRIAL, "index"]).any():
        table, parts.settings["fixation_order"] = table.drop(columns="index"), "unknown"
    for ours, theirs in {"onset": "t", "duration": "duration"}.items() if time_unit else ():
        if hasattr(fixations, theirs):
            table[ours] = getattr(fixations, theirs) * MS[choose("time unit", time_unit, MS)]
    parts.add_fixations(table, "The fixations")
    return parts.assemble()


def _texts(values: Any, absent: str) -> np.ndarray:
    """Labels of what pysaliency keeps as integers, floats, text or, after HDF5, bytes."""
    codes, kinds = pd.factorize(np.asarray(values, object))
    texts = [
        v.decode() if isinstance(v, bytes) else str(v).removesuffix(".0" * isinstance(v, float))
        for v in kinds
    ]
    return schema.labels([*texts, absent])[codes]


def _coordinates(attributes: dict[str, Any]) -> dict[str, xr.Variable]:
    taken = {*schema.VARIABLES, *(dim for variable in schema.VARIABLES.values() for dim in variable.dims)}
    coords = {}
    for name, given in attributes.items():
        alike = len({np.shape(value) for value in given}) == 1
        values = np.asarray(given if alike else [str(value) for value in given])
        if values.dtype.kind not in "biuf":
            values = _texts(values.ravel(), "").reshape(values.shape)
        dims = ["scene", *(f"{name}_{axis}" for axis in range(1, values.ndim))]
        coords["stimulus_" * (name in taken) + name] = xr.Variable(dims, values)
    return coords


def _images(stimuli: Any) -> xr.Dataset:
    sizes = np.array(list(stimuli.sizes))
    if hasattr(stimuli, "filenames"):
        paths = [Path(name).absolute() for name in stimuli.filenames]
        root = os.path.commonpath([path.parent for path in paths])
        files = by_label({path.relative_to(root).as_posix(): path for path in paths})
        if len(files) < len(paths):
            raise InputError("The stimuli list a file twice. Give each image once.")
        scenes = lazy_scenes({label: [[path]] for label, path in files.items()}, CubeOptions(), None)
        if (turned := (scenes["height"] != sizes[:, 0]).values).any():
            raise InputError(
                f"{some(np.array(paths)[turned])} is rotated by its EXIF tag, which pysaliency ignores. Remove the tag."
            )
        return scenes.assign(cube=cube_of(scenes))
    like = schema.canvas(range(len(sizes)), sizes)  # type: ignore[arg-type]
    boxed = xr.DataArray(np.fromiter(stimuli.stimuli, object, len(sizes)), dims="scene")
    cube = blocks.per_scene(
        _as_rgb, {"image": blocks.Input(boxed)}, like, {"band": 3, **schema.canvas_of(like)}, np.float32
    )
    return like.assign(cube=schema.CUBE.make(cube.data)).assign_coords(band=schema.labels(schema.RGB))


def _as_rgb(_: blocks.Scene, out: np.ndarray, image: np.ndarray) -> None:
    pixels = np.moveaxis(np.atleast_3d(image.item())[..., :3], -1, 0)
    out[...] = to_unit(pixels, schema.bit_depth(xr.DataArray(pixels)) if pixels.dtype.kind in "iu" else None)


def from_pymovements(
    gaze: Any,
    *,
    scene: str | Sequence[str] | None = None,
    observer: str | Sequence[str] | None = None,
    task: str | Sequence[str] | None = None,
    size: Sizes | None = None,
    placement: Placement | None = None,
) -> xr.Dataset:
    """A pymovements `Gaze`, a list of them or a `Dataset`, as a dataset of samples without images.

    Time counts from each trial's first sample. Two tracked eyes give their mean. Fixation events label
    their samples, so that ``detect_fixations(ds, "recorded")`` gives them back. Degrees
    come from the `Experiment`.

    Parameters
    ----------
    gaze
        Loaded recordings with a `pixel` column.
    scene, observer, task
        The columns, or keys of `metadata`, that hold these labels. By default the trial columns name the scene, and
        each `Gaze` is an observer.
    size, placement
        The images' (height, width), and how they lay on the screen, as in `Screen`. By default they are the screen.

    Returns
    -------
    Dataset
        `gaze_x` and `gaze_y` in the image's pixels, and `gaze_t` in ms, over (scene, observer, task, sample).
    """
    recordings = getattr(gaze, "gaze", gaze)
    recordings = list(recordings) if isinstance(recordings, list | tuple) else [recordings]
    if not recordings or not all("pixel" in getattr(one, "samples", ()) for one in recordings):
        raise InputError("Give loaded pymovements Gaze objects with a `pixel` column; deg2pix() makes one.")
    screens = {_screen(one, placement) for one in recordings}
    if len(screens) > 1:
        raise InputError("The recordings were made on different screens. Convert them apart.")
    if (screen := screens.pop()).width_px and screen.height_px:
        whole = int(screen.height_px), int(screen.width_px)
        if not placement and size is not None and tuple(size) != whole:
            raise InputError(
                'Say how images of this size lay on the screen: placement="centered", "fit" or "stretch".'
            )
        size = size or whole
    if size is None:
        raise InputError(
            "The screen's size is unknown. Give the Gaze an Experiment, or pass the images' size."
        )
    tables = [
        _samples(
            one,
            number,
            {
                "scene": scene or one.trial_columns,
                "observer": observer,
                "task": task,
                "trial": one.trial_columns,
            },
        )
        for number, one in enumerate(recordings, 1)
    ]
    return from_gaze(pd.concat(tables, ignore_index=True), size, screen=screen, unit="px", time_unit="ms")


def _screen(gaze: Any, placement: Placement | None) -> Screen:
    known = getattr(gaze.experiment, "screen", None)
    values = {name: getattr(known, name, None) for name in ("width_px", "height_px")}
    if known is not None and known.distance_cm and known.width_cm:
        values |= {"width_mm": 10 * known.width_cm, "distance_mm": 10 * known.distance_cm}
    return Screen(placement=placement, **values)  # type: ignore[arg-type]


def _samples(gaze: Any, number: int, labels: dict[str, Any]) -> pd.DataFrame:
    rows, width = gaze.samples, gaze.n_components
    parts = np.stack(
        [rows["pixel"].list.get(i, null_on_oob=True).cast(float).to_numpy() for i in range(width)]
    )
    eyes = [eye for eye in parts.reshape(-1, 2, len(rows))[2 * (width == 6) :] if np.isfinite(eye).any()]
    x, y = np.mean(eyes or [parts[:2]], axis=0)
    if (screen := getattr(gaze.experiment, "screen", None)) is not None and screen.origin == "center":
        if screen.width_px is None:
            raise InputError("Positions from the screen's centre need the screen's size in the Experiment.")
        x, y = x + screen.width_px / 2, y + screen.height_px / 2
    table = pd.DataFrame(
        {"t": rows["time"].to_numpy().astype(float), "x": x, "y": y, "observer": str(number)}
    )
    if "pupil" in rows.columns and rows["pupil"].dtype.is_numeric():  # pymovements keeps no unit for it.
        table["pupil_size"] = rows["pupil"].cast(float).to_numpy()
    known = dict(gaze.metadata or {}) | {name: rows[name] for name in rows.columns}
    for role, names in labels.items():
        if names:
            columns = [known[choose("column", name, known)] for name in np.atleast_1d(names).tolist()]
            texts = [
                pd.Series(c.to_pandas() if hasattr(c, "to_pandas") else c, table.index).astype("string")
                for c in columns
            ]
            table[role] = texts[0].str.cat(texts[1:], "-") if texts[1:] else texts[0]
    events = gaze.events.frame.filter(gaze.events.frame["name"].str.starts_with("fixation"))
    if len(kinds := events["name"].unique().sort()) > 1:
        raise InputError(f"The events hold several kinds of fixation: {some(kinds)}. Keep one.")
    if len(events):
        table["fixation"] = _numbers(
            rows, events, [c for c in gaze.trial_columns or [] if c in events.columns]
        )
        table["event"] = np.where(table["fixation"] >= 0, "fixation", "other")
    table["trial"] = f"{number} " + table.get("trial", "")
    keys = [role for role in (*schema.TRIAL, "trial") if role in table]
    table = table.dropna(subset=keys)  # Samples between trials.
    return table.assign(t=table["t"] - table.groupby(keys)["t"].transform("first"))


def _numbers(samples: Any, events: Any, trial_columns: list[str]) -> np.ndarray:
    """The fixation that each sample lies in, or -1. Time may start anew in each trial."""
    times = (
        samples.select(*trial_columns, samples["time"].cast(float))
        .to_pandas()
        .sort_values("time", kind="stable")
    )
    spans = (
        events.select(*trial_columns, events["onset"].cast(float), "offset").to_pandas().sort_values("onset")
    )
    spans["number"] = np.arange(len(spans))
    found = pd.merge_asof(times, spans, left_on="time", right_on="onset", by=trial_columns or None)
    return found["number"].where(found["time"] <= found["offset"], -1).to_numpy(int)[times.index.argsort()]
