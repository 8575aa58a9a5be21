"""Finding each scene's predicted map: in a folder, an NPZ archive, or an HDF5 file as pysaliency exports it."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from msgaze.core.errors import InputError, reading, some
from msgaze.core.names import PathLike
from msgaze.readers.folders import list_files, without_extension
from msgaze.readers.images import arrays, formats, planes
from msgaze.readers.images.header import Header

BUNDLES = {
    ".npz": ("a NumPy archive", arrays.in_npz),
    **dict.fromkeys((".hdf5", ".h5", ".hdf"), ("an HDF5 file", arrays.in_hdf5)),
}
"""Files that hold an array for each scene."""


@dataclass(frozen=True)
class MapFile:
    """One scene's map, not yet read. `name` is for messages, and `dtype` is the file's own."""

    name: str
    file: Path
    shape: tuple[int, int]
    dtype: np.dtype
    read: Callable[[], np.ndarray]


def find_maps(
    path: PathLike, labels: Sequence[str] | np.ndarray, variable: str | None = None
) -> list[MapFile]:
    """A map for each scene, in the order of `labels`. `variable` picks the array in a folder's MAT or NPZ files."""
    source = Path(path).expanduser().absolute()
    if not source.is_file():
        files = list_files(path)[0]
        return [own_file(files[name], variable) for name in _matched(list(labels), files, path)]
    if source.suffix.lower() not in BUNDLES:
        raise InputError(
            f"{path} does not hold a map for each scene. Give a folder, a store, or a {some(BUNDLES)} file."
        )
    kind, listing = BUNDLES[source.suffix.lower()]
    with reading(path, kind):
        held = listing(source)
    return [_in_bundle(source, name, kind, held[name]) for name in _matched(list(labels), held, path)]


def own_file(file: Path, variable: str | None = None) -> MapFile:
    header = formats.open_file(file, variable)
    read = partial(planes.read_map, file, variable)
    return MapFile(str(file), header.data_file or file, planes.plane_shape(header, file), header.dtype, read)


def _in_bundle(file: Path, key: str, kind: str, header: Header) -> MapFile:
    name = f"{key} in {file}"
    shape = planes.plane_shape(formats.checked(header, name), name)
    return MapFile(name, file, shape, header.dtype, partial(_read_array, name, kind, header))


def _read_array(name: str, kind: str, header: Header) -> np.ndarray:
    with reading(name, kind):
        plane = header.load().reshape(header.shape)
    return planes.as_map(planes.finite(plane, name))


Parts = tuple[str, ...]


def _parts(name: str) -> Parts:
    """A name's folders and stem. A map may carry its image's extension before its own, as 1001.jpg.npy does."""
    stem = without_extension(without_extension(name.replace("\\", "/")))
    return tuple(unicodedata.normalize("NFC", stem).casefold().split("/"))


def _by_tail(names: Iterable[str]) -> dict[Parts, list[str]]:
    tails = defaultdict(list)
    for name in names:
        parts = _parts(name)
        for i in range(len(parts)):
            tails[parts[i:]].append(name)
    return tails


def _matched(labels: list[str], names: Collection[str], source: object) -> list[str]:
    found = matches(labels, names, source)
    if missing := [label for label in labels if label not in found]:
        raise InputError(
            f"{source} has no map for scene {some(missing)} (it has {some(names, 3) or 'none'}). "
            "Name each map as its scene, or select the scenes that have one."
        )
    return [found[label] for label in labels]


def matches(labels: list[str], names: Collection[str], source: object) -> dict[str, str]:
    """Each label's own name; or else the one that ends most like it, if no other name or label ends so."""
    exact = defaultdict(list)
    for name in names:
        exact[without_extension(name)].append(name)
    maps, scenes = _by_tail(names), _by_tail(set(labels))
    map_folders, scene_folders = ({_parts(name)[-2:-1] for name in side} for side in (names, labels))

    def find(label: str) -> str | None:
        parts = _parts(label)
        tail = next((parts[i:] for i in range(len(parts)) if parts[i:] in maps), None)
        if tail is None:
            return None
        found = exact.get(label) or maps[tail]
        if len(found) > 1:
            raise InputError(f"{source}: {some(found)} could each be the map of scene {label}. Keep one.")
        if label in exact:
            return found[0]
        # Where the maps lie in folders named as the scenes' are, b/1 is not the map of a/1.
        own, other = parts[-2:-1], _parts(found[0])[-2:-1]
        if own and other and own != other and (own in map_folders or other in scene_folders):
            return None
        if len(scenes[tail]) > 1:
            raise InputError(
                f"{source}: {found[0]} could be the map of scene {' or '.join(sorted(scenes[tail])[:3])}. "
                "Give each scene a map, in a folder named as the scene's is."
            )
        return found[0]

    return {label: match for label in labels if (match := find(label)) is not None}
