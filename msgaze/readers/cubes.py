"""Images and spectral cubes: one file, a file per band, or several frames of each."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, some
from msgaze.core.names import PathLike, natural
from msgaze.readers.folders import (
    LABELS_FILE,
    Names,
    by_label,
    compile_pattern,
    list_files,
    relabelled,
    without_extension,
)
from msgaze.readers.images import formats
from msgaze.readers.images.header import Header, scaled
from msgaze.store.chunks import full_scale, to_unit
from msgaze.store.location import stamp

Files = list[list[Path]]  # For each file of bands, its repeated frames.


@dataclass(frozen=True)
class CubeOptions:
    """What files do not say about themselves. Lists follow the order of the bands in the files."""

    bands: Sequence[str] | None = None
    wavelength_nm: Sequence[float] | None = None
    bandwidth_nm: Sequence[float] | None = None
    bit_depth: int | None = None
    bit_shift: int = 0
    band_axis: int | None = None
    variable: str | None = None


@dataclass(frozen=True)
class _Capture:
    """One scene's files, and what their headers say."""

    files: Files
    size: tuple[int, int]
    dtype: np.dtype
    bit_depth: int | None
    n_bands: int
    bands: dict[str, list[Any]]
    bad_bands: frozenset[int]
    as_floats: bool  # Its files have a scale or missing pixels, which integer levels cannot hold.
    stamp: str

    @property
    def kind(self) -> tuple[np.dtype, int | None]:
        """The type and bit depth that its pixels are read in."""
        if self.as_floats:
            return np.promote_types(self.dtype, np.float32), None
        return self.dtype, self.bit_depth


def read_cube(
    source: PathLike | Sequence[PathLike] | Sequence[Sequence[PathLike]],
    *,
    bands: Sequence[str] | None = None,
    wavelength_nm: Sequence[float] | None = None,
    bandwidth_nm: Sequence[float] | None = None,
    bit_depth: int | None = None,
    bit_shift: int = 0,
    band_axis: int | None = None,
    variable: str | None = None,
) -> xr.DataArray:
    """Read one scene as float32 (band, y, x), with integers scaled to 0..1.

    A scale that the file states is applied, its no-data pixels are NaN, and the bands that it calls bad are
    left out.

    Parameters
    ----------
    source
        A JPEG, PNG, TIFF, ENVI header, MAT, NPY or NPZ file. Or a file per band: a folder, or a list
        whose items may in turn be lists of repeated frames, which are averaged.
    bands, wavelength_nm, bandwidth_nm
        In the order of the files. They replace what the files say. Bands are sorted by wavelength where
        it is known.
    bit_depth, bit_shift
        The sensor's bits, where the file's type has more, and how many empty bits lie below them. They
        replace the file's own scale.
    band_axis
        The axis of a 3-D array that has the bands, where its shape leaves that open.
    variable
        The array in a MAT or NPZ file that holds several.

    Returns
    -------
    cube (band, y, x)
        The pixels, in memory, with the coordinates `wavelength_nm` and `bandwidth_nm` where they are known.
    """
    options = CubeOptions(bands, wavelength_nm, bandwidth_nm, bit_depth, bit_shift, band_axis, variable)
    if isinstance(source, str | os.PathLike):
        source = list(list_files(source)[0].values()) if Path(source).is_dir() else [source]
    files = [
        [Path(item)] if isinstance(item, str | os.PathLike) else list(map(Path, item)) for item in source
    ]
    if not files or not all(files):
        raise InputError("The list of files is empty.")
    cube = (
        lazy_scenes({"": files}, options, None)["cube"]
        .isel(scene=0, drop=True)
        .compute(scheduler="synchronous")
    )
    return cube.copy(data=to_unit(cube.values, cube.attrs.get("bit_depth")))


def read_images(
    folder: PathLike,
    pattern: str | None = None,
    options: CubeOptions | None = None,
    only: set[str] | None = None,
) -> tuple[xr.Dataset, list[str]]:
    """A dataset with the lazy cube of a folder, in the files' own type; and the files that were left out.

    `pattern` names the parts of a relative path, such as "{scene}/{band}_{frame}.tif". Without it, each
    file is a scene, and `only` may name those that are wanted, with or without their folders.
    """
    options = options or CubeOptions()
    files, others = list_files(folder)
    headers = {without_extension(name) for name in files if name.lower().endswith(".hdr")}
    others = [name for name in others if name.rpartition(".")[0] not in headers and name not in headers]
    if pattern is None:
        labelled, others = (
            relabelled(by_label(files), folder),
            [name for name in others if name != LABELS_FILE],
        )
        if only and (wanted := set(map(partial(Names(labelled).find, source=folder), only)) - {None}):
            others += [label for label in labelled if label not in wanted]
            labelled = {label: path for label, path in labelled.items() if label in wanted}
        return lazy_scenes({label: [[path]] for label, path in labelled.items()}, options, None), others
    expression = compile_pattern(pattern, ("scene", "band", "frame"), "scene")
    found: dict[str, dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for name, path in files.items():
        if match := expression.fullmatch(name):
            found[match["scene"]][match.groupdict().get("band", "")].append(path)
        else:
            others.append(name)
    if not found:
        raise InputError(f"No file in {folder} matches {pattern!r}. It holds {some(files, 3)}.")
    keys = sorted({band for scene in found.values() for band in scene}, key=natural)
    if options.bands and set(options.bands) == set(keys):
        keys = list(options.bands)
    for label, scene in found.items():
        if missing := [band for band in keys if band not in scene]:
            raise InputError(
                f"{folder} has no file for band {some(missing)} of scene {label}. Add it, or remove the scene."
            )
        if "{frame}" not in pattern and (same := [paths for paths in scene.values() if len(paths) > 1]):
            raise InputError(
                f"{some(same[0])} are the same scene and band. To average them, put {{frame}} in the pattern."
            )
    captures = {label: [found[label][band] for band in keys] for label in sorted(found, key=natural)}
    return lazy_scenes(captures, options, keys if "{band}" in pattern else None), others


def _open(path: Path, options: CubeOptions) -> Header:
    """A file's header, with the options in place of what it says."""
    header = formats.open_file(path, options.variable)
    four = any(len(listed) == 4 for listed in (options.wavelength_nm, options.bands) if listed is not None)
    if four and header.with_alpha and header.bands.get("band") == schema.RGB:
        header = header.with_alpha  # Programs call a fourth band alpha unless they are told otherwise.
    if header.dtype.kind == "f":
        return header
    if options.bit_depth:
        return replace(header, bit_depth=options.bit_depth, scale=None)
    bits = 1 if header.dtype == bool else 8 * header.dtype.itemsize - (header.dtype.kind == "i")
    return replace(header, bit_depth=header.bit_depth or bits)


def _band_axis(path: Path, header: Header, options: CubeOptions) -> int:
    if options.band_axis is not None:
        return options.band_axis % 3
    if header.band_axis is not None:
        return header.band_axis
    shape = header.shape
    listed = next(
        (v for v in (options.wavelength_nm, options.bands, *header.bands.values()) if v is not None), None
    )
    if listed is not None:
        axes = [axis for axis in range(3) if shape[axis] == len(listed)]
    else:
        # An end axis has the bands only if it is far too short to be a side of the image.
        ratio = [min(np.delete(shape, axis)) / shape[axis] for axis in range(3)]
        axes = [axis for axis in (0, 2) if ratio[axis] >= (2 if shape[axis] <= 16 else 8)]
    if len(axes) != 1:
        raise InputError(
            f"{path} has the shape {shape}, which leaves the bands' axis open. Set `band_axis` to 0, 1 or 2."
        )
    return axes[0]


def _probe(files: Files, options: CubeOptions) -> _Capture:
    parts: list[_Capture] = []
    for path in (path for frames in files for path in frames):
        header = _open(path, options)
        shape = list(header.shape)
        n_bands = shape.pop(_band_axis(path, header, options)) if len(shape) == 3 else 1
        schema.check_limits({"y": shape[0], "x": shape[1], "band": n_bands * len(files)}, path)
        dtype = header.dtype.newbyteorder("=") if header.dtype != bool else np.dtype(np.uint8)
        part = _Capture(
            [[path]],
            (shape[0], shape[1]),
            dtype,
            header.bit_depth,
            n_bands,
            header.bands,
            frozenset(header.bad_bands),
            header.scale is not None or header.no_data is not None,
            stamp([path, header.data_file or path]),
        )
        first = parts[0] if parts else part
        if (part.size, part.dtype, n_bands) != (first.size, first.dtype, first.n_bands):
            told = [
                f"{p.files[0][0]} is {p.n_bands}x{p.size[0]}x{p.size[1]} {p.dtype}" for p in (part, first)
            ]
            raise InputError(f"{told[0]}, but {told[1]}. The files of one scene must agree.")
        parts.append(part)
    leads = [parts[i] for i in np.cumsum([0] + [len(frames) for frames in files[:-1]])]
    bands = {
        name: [v for p in leads for v in p.bands[name]]
        for name in first.bands
        if all(name in p.bands for p in leads)
    }
    if len(files) > 1:
        bands.pop("band", None)
    return replace(
        first,
        files=files,
        n_bands=first.n_bands * len(files),
        bands=bands,
        bad_bands=frozenset(i * first.n_bands + band for i, p in enumerate(leads) for band in p.bad_bands),
        as_floats=any(p.as_floats or p.bit_depth != first.bit_depth for p in parts),
        stamp="".join(p.stamp for p in parts),
    )


def lazy_scenes(scenes: dict[str, Files], options: CubeOptions, keys: list[str] | None) -> xr.Dataset:
    """Each scene's files, by band and then by frame, as a lazy cube. `keys` are the bands' names in the paths."""
    captures = [_probe(files, options) for files in scenes.values()]
    lead = max(captures, key=lambda capture: capture.n_bands)
    for capture in captures:
        grey_among_colour = capture.n_bands == 1 and lead.bands.get("band") == list(schema.RGB)
        waves = [c.bands.get("wavelength_nm") for c in (capture, lead)]
        if (capture.n_bands != lead.n_bands and not grey_among_colour) or (
            waves[0] != waves[1] and options.wavelength_nm is None
        ):
            raise InputError(
                f"{capture.files[0][0]} ({capture.n_bands} bands) and {lead.files[0][0]} ({lead.n_bands}) differ in "
                "their bands or wavelengths. All scenes of a store share them."
            )
    # A band that is bad in every scene is left out. One that is bad in some is missing in those.
    bad = frozenset.intersection(*(capture.bad_bands for capture in captures))
    if len(bad) == lead.n_bands:
        raise InputError(f"{lead.files[0][0]} calls all its bands bad. Correct or remove its `bbl`.")
    captures = [c if c.bad_bands == bad else replace(c, as_floats=True) for c in captures]
    coords, places = _bands(lead, options, keys, bad)
    kinds = {capture.kind for capture in captures}
    dtype: np.dtype
    if any(len(frames) > 1 for capture in captures for frames in capture.files):
        dtype, depth = np.dtype(np.float32), None
    elif kinds == {(np.dtype(np.uint8), 8), (np.dtype(np.uint16), 16)}:
        dtype, depth = np.dtype(np.uint16), 16  # 257 x 255 = 65,535, so this is exact.
    elif len(kinds) > 1:
        dtype, depth = np.result_type(np.float32, *(kind for kind, _ in kinds)), None
    else:
        ((dtype, depth),) = kinds
    like = schema.canvas(list(scenes), [capture.size for capture in captures])
    boxed = np.empty(len(captures), object)
    boxed[:] = captures
    inputs = {"capture": blocks.Input(xr.DataArray(boxed, dims="scene"))}
    kernel = partial(_read_capture, options, places, depth)
    sizes = {"band": len(coords["band"]), **schema.canvas_of(like)}
    cube = blocks.per_scene(kernel, inputs, like, sizes, dtype, lazy=True)
    attrs = {"bit_depth": depth, "bad_bands": [band + 1 for band in sorted(bad)]}
    return like.assign(
        cube=schema.CUBE.make(cube.data, **{k: v for k, v in attrs.items() if v})
    ).assign_coords(coords)


def _bands(
    lead: _Capture, options: CubeOptions, keys: list[str] | None, bad: frozenset[int]
) -> tuple[dict[str, Any], np.ndarray]:
    """The bands' coordinates in their final order, and the place there of each band of the files, or -1."""
    known: dict[str, Any] = dict(lead.bands) | ({"band": keys} if keys and len(keys) == lead.n_bands else {})
    given = {
        "band": options.bands,
        "wavelength_nm": options.wavelength_nm,
        "bandwidth_nm": options.bandwidth_nm,
    }
    for name, values in given.items():
        if values is not None and len(values) != lead.n_bands:
            raise InputError(
                f"{len(values)} values of {name} are given, but {lead.files[0][0]} has {lead.n_bands} bands."
            )
        known |= {} if values is None else {name: values}
    waves = known.get("wavelength_nm")
    if "band" not in known:
        names = [] if waves is None else [f"{wave:g}" for wave in waves]
        known["band"] = names if len(set(names)) == lead.n_bands else range(1, lead.n_bands + 1)
    order = np.arange(lead.n_bands) if waves is None else np.argsort(waves, kind="stable")
    order, places = order[~np.isin(order, list(bad))], np.full(lead.n_bands, -1)
    places[order] = np.arange(len(order))
    coords: dict[str, Any] = {"band": schema.labels(known.pop("band"))[order]}
    return coords | {
        n: schema.VARIABLES[n].make(np.asarray(v, float)[order]) for n, v in known.items()
    }, places


def _read_capture(
    options: CubeOptions,
    places: np.ndarray,
    depth: int | None,
    _: blocks.Scene,
    out: np.ndarray,
    capture: np.ndarray,
) -> None:
    files, own_depth = capture.item().files, capture.item().kind[1]
    read = partial(_read_file, options, capture.item().as_floats)
    for frames, place in zip(files, places.reshape(len(files), -1), strict=True):
        pixels = read(frames[0])
        if len(frames) > 1:
            pixels = pixels.astype(np.float64)
            for path in frames[1:]:
                pixels += read(path)
        if depth is None and (own_depth or len(frames) > 1):
            pixels = pixels / (len(frames) * (full_scale(own_depth) if own_depth else 1))
        elif depth != own_depth:
            pixels = pixels * np.uint16(257)
        out[place[place >= 0]] = pixels if place.min() >= 0 else pixels[place >= 0]


def _read_file(options: CubeOptions, as_floats: bool, path: Path) -> np.ndarray:
    header = _open(path, options)
    pixels = formats.load(path, header)
    pixels = pixels[None] if pixels.ndim == 2 else np.moveaxis(pixels, _band_axis(path, header, options), 0)
    if not as_floats:
        return _levels(path, pixels, options)
    missing = np.zeros(pixels.shape, bool) if header.no_data is None else pixels == header.no_data
    missing[list(header.bad_bands)] = True
    pixels[missing] = 0
    unit = 1 / full_scale(header.bit_depth) if header.bit_depth else 1
    values = scaled(_levels(path, pixels, options), *(header.scale or (unit, 0)))
    values[missing] = np.nan
    return values


def _levels(path: Path, pixels: np.ndarray, options: CubeOptions) -> np.ndarray:
    """Integers as the sensor gave them."""
    if pixels.dtype.kind == "f":
        return pixels
    if options.bit_shift:
        if (pixels & (2**options.bit_shift - 1)).any():
            raise InputError(
                f"{path} uses its lowest {options.bit_shift} bits, which `bit_shift` would drop. Remove it."
            )
        pixels = pixels >> options.bit_shift
    if (depth := options.bit_depth) and (top := pixels.max()) > full_scale(depth):
        spare = 8 * pixels.itemsize - depth
        raise InputError(
            f"{path} holds the value {top}, more than {depth} bits can. Correct `bit_depth`, or set "
            f"`bit_shift = {spare}` if the camera stores its bits at the top."
        )
    return pixels
