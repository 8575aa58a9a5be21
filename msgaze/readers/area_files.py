"""Areas of interest from files."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.core.names import PathLike
from msgaze.readers.folders import Names
from msgaze.readers.mask_files import read_masks
from msgaze.readers.tables import Table, Unrecognised, name_and_unit

_BOX, _POINT, _LABELS = ("left", "top", "right", "bottom"), ("x", "y"), ("area", "scene", "part")


def read_areas(
    path: PathLike, *, like: xr.Dataset, pattern: str | None = None, resize: bool = False
) -> dict[str, Any]:
    """Areas for `aoi`, from a table or from a folder of masks.

    Parameters
    ----------
    path
        A table has the column `area`, and a row per box with left, top, right and bottom, or a row per corner of
        a polygon with x and y. Without the column `scene` its areas hold in every scene; `part` separates several
        polygons of one area. A folder holds masks as area/scene.png or as scene/area.png; with scene.png alone, it is
        one area. An area is in the scenes that it has a row or a mask for.
    like
        The dataset whose scenes the areas lie in.
    pattern
        How a folder's masks are named, where that is otherwise or in doubt, as in "{scene}_{area}.png".
    resize
        Scale masks of another size than their scenes.

    Returns
    -------
    dict
        By the area's name: a mask (scene, y, x), or a dict of each scene's boxes or polygons in pixels.
    """
    if Path(path).is_dir():
        return read_masks(Path(path), like, pattern, resize)
    table = Table(path, _recognise)
    shape = _BOX if "left" in table.found else _POINT
    labels = [name for name in _LABELS if name in table.found]
    rows = table.read(
        {name: table.found[name] for name in shape}, {name: table.found[name] for name in labels}
    )
    if len(empty := rows.index[rows.isna().any(axis=1)]):
        raise InputError(f"{path}, row {empty[0]}: a cell is empty. Fill it in, or remove the row.")
    scenes = list(schema.scenes(like)["label"])
    names, areas = Names(scenes), defaultdict[str, Any](lambda: defaultdict(list))
    for _, group in rows.groupby(labels, observed=True, sort=False):
        first, numbers = group.iloc[0], group[list(shape)].to_numpy().tolist()
        if "scene" in first and names.find(first["scene"], path) is None:
            raise InputError(
                f"{path}, row {group.index[0]}: the dataset has no scene {first['scene']!r}. Remove the row."
            )
        for scene in [names.find(first["scene"], path)] if "scene" in first else scenes:
            areas[first["area"]][scene] += numbers if shape == _BOX else [numbers]
    return {name: dict(by_scene) for name, by_scene in areas.items()}


def _recognise(names: list[str]) -> dict[str, int]:
    aliases = {"aoi": "area", "name": "area", "image": "scene", "stimulus": "scene"}
    at = {aliases.get(base, base): i for i, (base, _) in enumerate(map(name_and_unit, names))}
    for shape in (_BOX, _POINT):
        if {"area", *shape} <= set(at):
            return {name: at[name] for name in (*_LABELS, *shape) if name in at}
    likeness = len(set(at) & {*_BOX, *_POINT, *_LABELS})
    raise Unrecognised(
        "areas need the column area, with left, top, right and bottom, or with x and y.", likeness
    )
