"""A study as a BIDS dataset: who took part, what was shown, and the files that describe the gaze."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import schema, settings
from msgaze.core.errors import InputError, some
from msgaze.core.names import PathLike
from msgaze.readers.trackers.physio import RECIPE
from msgaze.store.staging import staged
from msgaze.writers import stimuli
from msgaze.writers.bids_runs import Run, as_cell, write_json, write_tsv

_BIDS_VERSION = "1.11.0"
_BATCH_BYTES = 64 << 20
_RESERVED, _CODED = ("participant_id", "HED"), ("sex", "handedness")
_README = """\
# {title}

{mark}Eye tracking on images, exported by msgaze.

- Positions are pixels of the image that was shown, from its top-left corner, with y down.
- `*_physio.tsv.gz` has the gaze samples, where the study has any. The trials of each file lie end to end in the order
  of their images' names; the order in which they were shown, and the pauses between them, are not known.
- `*_events.tsv` says when each image begins on that clock, and `*_physioevents.tsv.gz` has the tracker's own events.
- `*_beh.tsv` lists the fixations that the study's results rest on.
- `{recipe}` has the study's settings. `msgaze ingest STORE --recipe {recipe}` reads it all back.
"""


def export_bids(ds: xr.Dataset, folder: PathLike) -> int:
    """Write a study to a new folder as a BIDS dataset, and return the number of trials in it.

    Samples, pupil sizes, fixations and images are written, as far as the study has them. Coordinates over `observer`
    go into participants.tsv. Ingesting the folder gives the same gaze; docs/bids.md lists the files.

    Parameters
    ----------
    ds
        A dataset with gaze samples or fixations. Drop its `cube` to share it without the images.
    folder
        The folder to make. It must not exist.

    Returns
    -------
    int
        The number of trials written.
    """
    if not isinstance(ds, xr.Dataset) or "gaze_x" not in ds:
        schema.FIXATION_X.of(ds)
    ds = _with_all_dims(ds)
    people = (
        ds.get("person", ds["observer"]).variable.set_dims({d: ds.sizes[d] for d in schema.TRIAL[:2]}).values
    )
    subjects, tasks = _labels(people[people != ""]), _entities(ds["task"].values)
    ordered = settings.of(ds)["fixation_order"] != "unknown"
    with staged(folder) as root:
        root.mkdir()
        shown = stimuli.write(ds["cube"], root / "stimuli") if "cube" in ds else None
        runs: dict[tuple[str, str], Run] = {}
        for (scene, slot, t), trial in _trials(ds):
            person, task = str(people[scene, slot]), str(ds["task"].values[t])
            if (person, task) not in runs:
                subject = f"sub-{subjects[person]}"
                runs[person, task] = Run(
                    root / subject / "beh" / f"{subject}_{tasks[task]}", person, task, ordered
                )
            runs[person, task].add(_about_scene(ds, scene, shown), trial)
        if not runs:
            raise InputError("The dataset has no recorded trial, so there is nothing to export.")
        for run in runs.values():
            run.close(ds.attrs)
        seen = {person for person, _ in runs}
        _write_participants(
            root, ds, people, {name: label for name, label in subjects.items() if name in seen}
        )
        _write_description(root, ds, shown is not None)
    return sum(run.trials for run in runs.values())


def _with_all_dims(ds: xr.Dataset) -> xr.Dataset:
    """The dataset with the dims that were selected away."""
    ds = ds.drop_vars("heatmap", errors="ignore")
    for dim in schema.TRIAL:
        if dim not in ds.coords:
            raise InputError(
                f"The dataset has no {dim} labels, which name BIDS's files. Select without drop=True."
            )
        if dim in ds.indexes and not ds.indexes[dim].is_unique:
            raise InputError(
                f"The dataset has a {dim} twice. Drop the copies, or give them labels of their own."
            )
        if dim not in ds.dims:
            with_it = {
                name: array.expand_dims(dim) for name, array in ds.items() if name != "cube" or dim == "scene"
            }
            ds = ds.drop_vars(list(with_it)).drop_vars(dim).assign(with_it)
    return ds


def _trials(ds: xr.Dataset) -> Iterator[tuple[tuple[int, int, int], dict[str, np.ndarray]]]:
    """Each trial's place and arrays, read a batch of scenes at a time."""
    wanted = [
        v
        for v in schema.VARIABLES.values()
        if v.name in ds and v.dims[:3] == schema.TRIAL and len(v.dims) < 5
    ]
    if extra := {dim for v in wanted for dim in v.of(ds).dims if dim not in v.dims}:
        raise InputError(f"The gaze has the further dim {some(extra)}. Select one of its labels.")
    gaze = xr.Dataset(
        {v.name: ds.variables[v.name].set_dims({d: ds.sizes[d] for d in v.dims}) for v in wanted}
    )
    step = max(1, _BATCH_BYTES * ds.sizes["scene"] // max(1, gaze.nbytes))
    for start in range(0, ds.sizes["scene"], step):
        arrays = {
            str(name): a.values for name, a in gaze.isel(scene=slice(start, start + step)).compute().items()
        }
        if "fixation_x" in arrays and (np.diff(np.isfinite(arrays["fixation_x"]).astype(int)) > 0).any():
            raise InputError(
                "Some trials have gaps between their fixations, as after `tile` or `where`. Read back, they would have "
                "saccades that nobody made. Export the whole scenes, with all their fixations."
            )
        if "recorded" in arrays:
            kept = arrays["recorded"] == 1
        else:
            kept = np.any(
                [np.isfinite(arrays[n]).any(axis=-1) for n in ("gaze_t", "fixation_x") if n in arrays], axis=0
            )
        if "excluded" in arrays and "exclusion" in ds.attrs:  # The recipe's rules take these out again.
            kept |= arrays["excluded"] == 1
        for scene, slot, task in np.argwhere(kept).tolist():
            yield (
                (start + scene, slot, task),
                {name: values[scene, slot, task] for name, values in arrays.items()},
            )


def _about_scene(ds: xr.Dataset, at: int, shown: list[str] | None) -> dict[str, Any]:
    about = {"scene": str(ds.variables["scene"].values[at])} | (
        {} if shown is None else {"stim_file": shown[at]}
    )
    for column, name in (
        ("image_width", "width"),
        ("image_height", "height"),
        ("px_per_degree", "px_per_degree"),
    ):
        if name in ds.variables:
            values = ds.variables[name].values
            about[column] = values[at] if values.ndim else values.item()
    return about


def _labels(names: Iterable[object]) -> dict[str, str]:
    """A label of letters and digits for each name. They differ in more than letter case, as some disks ignore that."""
    plain = {
        name: re.sub("[^0-9a-zA-Z]", "", unicodedata.normalize("NFKD", name)) or "x"
        for name in dict.fromkeys(map(str, names))
    }
    labels, taken = {}, set()
    for name in sorted(
        plain, key=lambda name: plain[name] != name
    ):  # A name that is a label already keeps it.
        label, n = plain[name], 1
        while label.lower() in taken:
            label = f"{plain[name]}x{(n := n + 1)}"
        labels[name] = label
        taken.add(label.lower())
    return {name: labels[name] for name in plain}


def _entities(tasks: np.ndarray) -> dict[str, str]:
    """The part of a file's name for each task. Repeated viewings, such as free#2, are runs."""
    split = {task: re.fullmatch(r"(?s)(.+)#([2-9]|[1-9]\d+)", task) for task in map(str, tasks)}
    runs = {task: (match[1], match[2]) if match else (task, "1") for task, match in split.items()}
    labels, repeated = (
        _labels(name for name, _ in runs.values()),
        {match[1] for match in split.values() if match},
    )
    return {
        task: f"task-{labels[name]}" + f"_run-{run}" * (name in repeated)
        for task, (name, run) in runs.items()
    }


def _write_participants(root: Path, ds: xr.Dataset, people: np.ndarray, subjects: Mapping[str, str]) -> None:
    table = pd.DataFrame({"participant_id": [f"sub-{label}" for label in subjects.values()]}, list(subjects))
    described = {}
    for name, coord in ds.coords.variables.items():
        if (
            name in ("observer", "person")
            or "observer" not in coord.dims
            or set(coord.dims) - set(schema.TRIAL[:2])
        ):
            continue
        values = pd.Series(coord.set_dims(dict(zip(schema.TRIAL, people.shape, strict=False))).values.ravel())
        each = values.mask(values == "").groupby(people.ravel())
        if (each.nunique().reindex(table.index) > 1).any():  # It is about trials, not about people.
            continue
        column = f"observer_{name}" if name in _RESERVED else str(name)
        table[column] = each.first().reindex(table.index)
        described[column] = _described(table[column], str(coord.attrs.get("long_name", name)))
    write_tsv(root / "participants.tsv", table)
    if described:
        write_json(root / "participants.json", described)


def _described(column: pd.Series, description: str) -> dict[str, Any]:
    """BIDS has its own codes for columns such as sex, which hold unless a dataset lists others."""
    if column.dtype.kind in "iuf":
        return {"Description": description, "Format": "number"}
    levels = sorted(map(as_cell, column.dropna().astype(str).unique())) if column.name in _CODED else []
    return {"Description": description, "Format": "string"} | (
        {"Levels": {n: n for n in levels}} if levels else {}
    )


def _write_description(root: Path, ds: xr.Dataset, with_images: bool) -> None:
    title, mark = str(ds.attrs.get("title", "Eye tracking on images")), "".join(schema.marks(ds))
    description = {
        "Name": title + (f" ({mark})" if mark not in title.lower() else ""),
        "BIDSVersion": _BIDS_VERSION,
    }
    made_by = [{"Name": "msgaze", "Version": version("msgaze")}]
    write_json(
        root / "dataset_description.json", description | {"DatasetType": "raw", "GeneratedBy": made_by}
    )
    warning = f"{mark.capitalize()} data: no evidence about people.\n\n" if mark else ""
    (root / "README.md").write_text(_README.format(title=title, mark=warning, recipe=RECIPE), "utf-8")

    sections: dict[str, Mapping[str, Any]] = {
        "": {name: ds.attrs[name] for name in ("title", "simulated") if name in ds.attrs},
        "[[gaze]]": {"path": ".."},
        "[heatmap]": {name: value for name, value in settings.given(ds).items() if name != "fixation_order"},
        "[exclude]": ds.attrs.get("exclusion", {}) if "excluded" in ds else {},
    }
    table = schema.scenes(ds)
    if with_images:
        sections["[images]"] = {"path": "../stimuli"} | stimuli.options(ds["cube"])
    elif not (np.ptp(table["height"]) or np.ptp(table["width"])):
        sections["[scenes]"] = {name: table[name][0] for name in ("height", "width")}
    (root / RECIPE).parent.mkdir()
    (root / RECIPE).write_text(
        "\n".join(_toml(*section) for section in sections.items() if section[1]), "utf-8"
    )


def _toml(heading: str, keys: Mapping[str, Any]) -> str:
    """Texts, finite numbers, flags and lists of them are written alike in JSON and TOML."""
    values = {key: np.asarray(value).tolist() for key, value in keys.items() if value is not None}
    lines = [f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in values.items()]
    return "\n".join([heading, *lines, ""]).lstrip()
