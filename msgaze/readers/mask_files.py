"""A folder of masks: which area and which scene each file belongs to."""

from collections import defaultdict
from pathlib import Path

import xarray as xr

from msgaze.core import schema
from msgaze.core.errors import InputError, some
from msgaze.core.names import natural
from msgaze.readers.folders import compile_pattern, list_files, without_extension
from msgaze.readers.map_files import matches, own_file
from msgaze.readers.predictions import maps_of, read_maps

Files = dict[str, dict[str, Path]]  # By area, and by what the path says of the scene.


def read_masks(folder: Path, like: xr.Dataset, pattern: str | None, resize: bool) -> dict[str, xr.DataArray]:
    """Each area's masks, over the scenes that it has one for."""
    stores = [p for p in (folder, *folder.iterdir()) if p.suffix == ".zarr" or (p / "zarr.json").exists()]
    if stores and not pattern:
        areas = (
            [folder] if folder in stores else [p for p in folder.iterdir() if p.is_dir() and p.name[0] != "."]
        )
        areas.sort(key=lambda area: natural(area.name))
        return {area.resolve().name: read_maps(area, like=like, resize=resize) for area in areas}
    files, labels = list_files(folder)[0], list(map(str, schema.scenes(like)["label"]))
    grouped = _by_pattern(folder, files, pattern) if pattern else _by_layout(folder, files, labels)
    masks = {}
    for area in sorted(grouped, key=natural):
        own, found = grouped[area], matches(labels, grouped[area], folder)
        # A misspelt name must not pass for a scene without the area.
        if len(found) < len(labels) and (stray := sorted(own[name] for name in own.keys() - found.values())):
            raise InputError(
                f"{some(stray, 3)} is the mask of no scene, and the area {area} has none for "
                f"{some((label for label in labels if label not in found), 3)}. Name each mask as its scene, or remove "
                "it. If the dataset is a selection, read the areas for the whole study."
            )
        scenes = like if len(found) == len(labels) else like.sel(scene=list(found))
        masks[area] = maps_of([own_file(own[name]) for name in found.values()], scenes, resize).rename(area)
    return masks


def _by_pattern(folder: Path, files: dict[str, Path], pattern: str) -> Files:
    expression = compile_pattern(pattern, ("scene", "area"), "scene")
    named = [(match, file) for name, file in files.items() if (match := expression.fullmatch(name))]
    if not named:
        raise InputError(
            f"No mask in {folder} matches {pattern!r}: it has {some(files, 3)}. Correct `pattern`."
        )
    return _grouped(
        [(m.groupdict().get("area", folder.resolve().name), m["scene"], file) for m, file in named]
    )


def _by_layout(folder: Path, files: dict[str, Path], labels: list[str]) -> Files:
    """The layout under which the most files belong to a scene."""
    if not (nested := {name: file for name, file in files.items() if "/" in name}):
        return {folder.resolve().name: files}
    first, second = (_named_as_scenes([name.split("/")[at] for name in nested], labels) for at in (-1, -2))
    if first == second > 0:
        raise InputError(
            f"In {folder}, both the folders and the files are named as scenes are. Set `pattern` to "
            '"{area}/{scene}.*" or "{scene}/{area}.*".'
        )
    if first >= second:
        return _grouped([(*name.split("/", 1), file) for name, file in nested.items()])
    parts = [(name.rpartition("/"), file) for name, file in nested.items()]
    return _grouped([(without_extension(area), scene, file) for (scene, _, area), file in parts])


def _named_as_scenes(names: list[str], labels: list[str]) -> int:
    ends = {label.casefold().rpartition("/")[2] for label in labels}
    return sum(without_extension(without_extension(name)).casefold() in ends for name in names)


def _grouped(entries: list[tuple]) -> Files:
    grouped: Files = defaultdict(dict)
    for area, scene, file in entries:
        if (other := grouped[area].setdefault(scene, file)) != file:
            raise InputError(f"{other} and {file} are both the mask of {area} in scene {scene}. Keep one.")
    return grouped
