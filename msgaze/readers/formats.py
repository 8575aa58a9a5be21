"""Image and array files. Each format gives a header at once, and its pixels when asked."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from msgaze import schema
from msgaze.errors import InputError, reading, some


@dataclass(frozen=True)
class Header:
    """What a file holds. `band_axis` is None where a 3-D array does not say which axis has the bands."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], np.ndarray]
    band_axis: int | None = None
    bit_depth: int | None = None
    bands: dict[str, Any] = field(default_factory=dict)  # Any of band, wavelength_nm, bandwidth_nm.
    data_file: Path | None = None  # Where the pixels are, if not in the file itself.


def open_file(path: Path, variable: str | None = None) -> Header:
    kind, opener = FORMATS.get(path.suffix.lower(), (None, None))
    if opener is None or kind is None:
        raise InputError(f"{path} is not of a known image type. Use one of: {some(FORMATS, 20)}.")
    with reading(path, kind):
        header = opener(path, variable)
    if len(header.shape) not in (2, 3) or 0 in header.shape or header.dtype.kind not in "biuf":
        raise InputError(
            f"{path} holds a {header.dtype} array of shape {header.shape}, which is not an image."
        )
    return header


def load(path: Path, header: Header) -> np.ndarray:
    with reading(path, FORMATS[path.suffix.lower()][0]):
        return header.load().reshape(header.shape)


def _picture(path: Path, _: str | None) -> Header:
    """Pillow reads headers without decoding. OpenCV decodes, as it keeps 16-bit colour."""
    from PIL import Image

    with Image.open(path) as image:
        width, height = image.size
        grey = image.mode in ("1", "L", "LA", "I", "I;16")
        raw_mode = str(image.tile[0].args) if image.format == "PNG" else ""
        grey |= raw_mode.startswith("LA")
        # PNG's `getexif` would decode the whole image, in case the tags follow the pixels.
        orientation = Image.Image.getexif(image).get(0x0112, 1)
    dtype = np.dtype(np.uint16 if "16" in raw_mode else np.uint8)

    def pixels() -> np.ndarray:
        from msgaze.opencv import cv2

        colour = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB
        flags = colour | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
        array = cv2.imdecode(np.fromfile(path, np.uint8), flags)
        if array is None:
            raise ValueError("the pixels cannot be decoded")
        array = array[:, ::-1] if orientation in (2, 3, 7, 8) else array
        array = array[::-1] if orientation in (3, 4, 6, 7) else array
        return array.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else array

    size = (width, height) if orientation in (5, 6, 7, 8) else (height, width)
    return (
        Header(size, dtype, pixels)
        if grey
        else Header((*size, 3), dtype, pixels, 2, bands={"band": schema.RGB})
    )


def _tiff(path: Path, _: str | None) -> Header:
    import tifffile

    with tifffile.TiffFile(path) as file:
        # tifffile only logs a broken chain of pages, and would return the bands before the break.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError("its list of pages breaks off")
        first = file.series[0]
        alike = [i for i, series in enumerate(file.series) if series.shape == first.shape]
        kept = [(n, axis) for n, axis in zip(first.shape, first.axes, strict=True) if n > 1 or axis in "YX"]
        page, shape, axes = first.keyframe, tuple(n for n, _ in kept), "".join(axis for _, axis in kept)
        xmp, palette = page.tags.valueof(700, b""), page.colormap if page.photometric == 3 else None
        coloured = page.photometric in (2, 6) and "S" in axes and first.shape[first.axes.index("S")] <= 4
    if len(alike) > 1:  # Pages that were appended one by one.
        shape, axes = (len(alike), *shape), "I" + axes

    def pixels() -> np.ndarray:
        array = np.stack([tifffile.imread(path, series=i, maxworkers=1) for i in alike]).reshape(shape)
        return array if palette is None else palette.T[array]

    if palette is not None:
        return Header((*shape, 3), palette.dtype, pixels, 2, bands={"band": schema.RGB})
    bands: dict[str, Any] = {"band": schema.RGB} if coloured and shape[axes.index("S")] == 3 else {}
    for name, tag in (("wavelength_nm", b"CentralWavelength"), ("bandwidth_nm", b"WavelengthFWHM")):
        if len(shape) == 2 and (found := re.search(rb"Camera:" + tag + rb">([\d.]+)<", bytes(xmp))):
            bands[name] = [float(found[1])]
    depth = page.bitspersample if first.dtype.kind == "u" else None
    return Header(tuple(shape), first.dtype, pixels, 2 if axes.endswith("S") else 0, depth, bands)


def _envi(path: Path, _: str | None) -> Header:
    from spectral.io import envi

    fields = _quietly(envi.read_envi_header, str(path))
    fields = {"byte order": "0", "interleave": "bsq", "header offset": "0", "bands": "1"} | fields
    params = envi.gen_params(fields)
    order = {"bsq": "byx", "bil": "ybx", "bip": "yxb"}[fields["interleave"].lower()]
    sizes = {"b": params.nbands, "y": params.nrows, "x": params.ncols}
    shape, dtype = tuple(sizes[axis] for axis in order), np.dtype(params.dtype)
    endings = ("", ".raw", ".img", ".dat", ".bin", ".bsq", ".bil", ".bip", ".cube")
    candidates = [
        Path(f"{path.with_suffix('')}{spelt}") for ending in endings for spelt in (ending, ending.upper())
    ]
    data = next((candidate for candidate in candidates if candidate.is_file()), None)
    if data is None:
        raise InputError(
            f"{path} has no data file beside it, such as {path.with_suffix('.raw').name}. Copy both."
        )
    needed = params.offset + int(np.prod(shape)) * dtype.itemsize
    if data.stat().st_size < needed:
        raise InputError(
            f"{data} has {data.stat().st_size:,} bytes, but {path.name} describes {needed:,}: it is cut short. "
            "Copy it again."
        )
    bands: dict[str, Any] = {}
    unit = str(fields.get("wavelength units", "unknown")).lower()
    scale = 1000 if unit in ("micrometers", "micrometres", "microns", "um", "µm") else 1
    if scale > 1 or unit in ("nm", "nanometers", "nanometres", "unknown", "<unspecified>"):
        for name, entry in (("wavelength_nm", "wavelength"), ("bandwidth_nm", "fwhm")):
            if len(values := [v for v in fields.get(entry, []) if v]) == params.nbands:
                bands[name] = [float(value) * scale for value in values]
    if unit in ("unknown", "<unspecified>") and max(bands.get("wavelength_nm", [100])) < 100:
        bands = {}  # Micrometres or band numbers: the header does not say.
    if len(names := fields.get("band names", [])) == params.nbands == len(set(names)):
        bands["band"] = names
    count = int(np.prod(shape))
    return Header(
        shape,
        dtype,
        lambda: np.fromfile(data, dtype, count, offset=params.offset),
        order.index("b"),
        bands=bands,
        data_file=data,
    )


def _quietly(function: Callable[..., Any], *args: Any) -> Any:
    import warnings

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parameters with non-lowercase names")
        return function(*args)


def _npy(path: Path, _: str | None) -> Header:
    mapped = np.load(path, mmap_mode="r")
    return Header(_squeezed(mapped.shape), mapped.dtype, lambda: np.load(path))


def _mat(path: Path, variable: str | None) -> Header:
    import pymatreader
    from scipy.sparse import issparse

    content = {name: v.toarray() if issparse(v) else v for name, v in pymatreader.read_mat(path).items()}
    arrays = {name: v for name, v in content.items() if isinstance(v, np.ndarray) and v.dtype.kind in "biuf"}
    images = [name for name, array in arrays.items() if array.ndim > 1 and variable in (None, name)]
    if len(images) != 1:
        held = some(name for name in content if not name.startswith("__"))
        raise InputError(f"{path} holds {held or 'nothing'}. Set `variable` to the one that is the image.")
    array = arrays[images[0]]
    waves = [v for name, v in arrays.items() if name.lower().startswith("wavelength") and v.ndim == 1]
    bands = (
        {"wavelength_nm": waves[0].tolist()}
        if waves and len(waves[0]) in array.shape and waves[0].min() > 100
        else {}
    )
    return Header(array.shape, array.dtype, lambda: array, bands=bands)


def load_structs(path: Path) -> dict[str, Any]:
    """A MATLAB v5 file, with its structs as dicts and its cells as lists."""
    from scipy.io import loadmat

    with path.open("rb") as file:
        return loadmat(file, simplify_cells=True)


def _squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Without the axes of length 1 that networks leave around a map."""
    kept = tuple(n for n in shape if n != 1)
    return kept if len(shape) > 2 and len(kept) >= 2 else shape


FORMATS: dict[str, tuple[str, Callable[[Path, str | None], Header]]] = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), ("an image", _picture)),
    **dict.fromkeys((".tif", ".tiff"), ("a TIFF image", _tiff)),
    ".hdr": ("an ENVI header", _envi),
    ".npy": ("a NumPy array", _npy),
    ".mat": ("a MATLAB file", _mat),
}
