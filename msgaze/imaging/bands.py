"""Operators on each band's plane, and the choice of three bands as a colour image."""

from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.errors import InputError, choose, some
from msgaze.core.parameters import as_dimension
from msgaze.maps import _draw
from msgaze.maps.blur import EDGES, Edge

RGB_NM, VISIBLE_NM = (680, 570, 482), (380, 780)
_RGB = {"band": pd.Index(schema.RGB)}


def cube_of(data: xr.Dataset | xr.DataArray) -> xr.DataArray:
    """A dataset's cube, or an array of planes as it is. Integers are scaled to 0..1."""
    cube = schema.CUBE.of(data) if isinstance(data, xr.Dataset) else schema.check_planes(data, "The images")
    cube = cube.isel({dim: slice(n) for dim, n in schema.canvas_of(cube).items() if n < cube.sizes[dim]})
    if cube.dtype.kind in "iu":
        depth = schema.bit_depth(cube)
        return (cube.astype(np.float32) / np.float32(2**depth - 1)).assign_attrs(cube.attrs, bit_depth=depth)
    return cube


def _map_planes(
    kernel: partial[np.ndarray], cube: xr.DataArray, cheap: bool, **attrs: object
) -> xr.DataArray:
    result = blocks.per_plane(kernel, blocks.planes(cube), schema.canvas_of(cube), np.float32, cheap)
    kept = {name: value for name, value in cube.attrs.items() if name != "bit_depth"}
    return result.rename(cube.name).assign_attrs(kept | attrs)


def rgb(data: xr.Dataset | xr.DataArray, *, bands: Sequence[str] | None = None) -> xr.DataArray:
    """A colour image for each scene, with the bands R, G and B.

    As in Martínez-Domingo et al. (2021), these are the bands nearest 680, 570 and 482 nm, each stretched to
    0..1 per scene. An RGB study's images pass through unchanged, and a single band becomes grey. A cube that
    has no three such bands in visible light is refused.

    Parameters
    ----------
    data
        A dataset with a `cube`, or images (scene, band, y, x). Integers are scaled to 0..1.
    bands
        Three other bands to show as red, green and blue.

    Returns
    -------
    rgb (scene, band, y, x)
        The images, with the bands "R", "G" and "B".

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.rgb(mg.simulate.study(scenes=2)).attrs["source_bands"]
    ['680', '570', '482']
    """
    cube = cube_of(data)
    cube = cube if "band" in cube.dims else cube.expand_dims("band", -3)
    chosen, stretched = rgb_bands(cube, bands)
    names = [str(cube["band"].values[i]) for i in chosen]
    if names == list(schema.RGB) and not stretched:
        return schema.match(cube, _RGB, "The cube").rename("rgb")
    picked = cube.isel(band=chosen).drop_vars(["wavelength_nm", "bandwidth_nm"], errors="ignore")
    picked = picked.assign_coords(band=schema.labels(schema.RGB))
    return (normalize(picked) if stretched else picked).rename("rgb").assign_attrs(source_bands=names)


def rgb_bands(cube: xr.DataArray, bands: Sequence[str] | None = None) -> tuple[list[int], bool]:
    """The positions of the bands that make the colour image, and whether they are stretched."""
    names = list(map(str, cube["band"].values))
    if bands is not None:
        if len(bands) != 3:
            raise InputError(f"bands must name three bands, for red, green and blue, not {bands!r}.")
        return [names.index(choose("band", str(band), names)) for band in bands], True
    if set(schema.RGB) <= set(names):
        return [names.index(band) for band in schema.RGB], False
    if len(names) == 1:
        return [0, 0, 0], False
    if "wavelength_nm" not in cube.coords:
        raise InputError(
            f"The wavelengths of {some(names)} are unknown, so there is no RGB image. Give them at ingest, name "
            "three `bands`, or use all bands together."
        )
    waves = cube["wavelength_nm"].values
    chosen = [int(np.nanargmin(np.abs(waves - nm))) for nm in RGB_NM]
    if len(set(chosen)) < 3 or not all(VISIBLE_NM[0] <= waves[i] <= VISIBLE_NM[1] for i in chosen):
        raise InputError(
            f"The bands nearest to red, green and blue are at {some(f'{waves[i]:g}' for i in chosen)} nm, so there "
            "is no RGB image. Name three `bands` for false colour, or use all bands together."
        )
    return chosen, True


def shown_bands(cube: xr.DataArray) -> tuple[list[int], bool]:
    """`rgb_bands`, or where those are not defined the last, middle and first band as false colour."""
    try:
        return rgb_bands(cube)
    except InputError:
        return [cube.sizes["band"] - 1, cube.sizes["band"] // 2, 0], True


def shown(data: xr.Dataset | xr.DataArray) -> xr.DataArray:
    cube = cube_of(data)
    chosen, stretched = shown_bands(cube) if "band" in cube.dims else ([], False)
    return rgb(data, bands=cube["band"].values[chosen].tolist() if stretched else None)


def in_rgb_order(cube: xr.DataArray) -> tuple[xr.DataArray, bool]:
    """The cube, and whether it is a colour image: three bands that are labelled R, G and B, or not at all."""
    colour = cube.sizes["band"] == 3 and (
        "band" not in cube.indexes or set(cube.indexes["band"]) == set(schema.RGB)
    )
    return (schema.match(cube, _RGB, "The images") if colour else cube), colour


def _known(plane: np.ndarray) -> np.ndarray:
    """The pixels that are not missing; all of them where there are no others."""
    if not np.isnan(plane.min()) or (missing := np.isnan(plane)).all():
        return plane
    return plane[~missing]


def stretch(plane: np.ndarray) -> np.ndarray:
    """A plane scaled to 0..1; zeros where it is constant. Missing pixels stay so."""
    low, high = plane.min(), plane.max()
    if np.isnan(low):
        low, high = np.fmin.reduce(plane, None), np.fmax.reduce(plane, None)
    return (plane - low) / ((high - low) or 1)


def _z_scores(plane: np.ndarray) -> np.ndarray:
    known = _known(plane)
    return (plane - known.mean(dtype=np.float64)) / (known.std(dtype=np.float64) or 1)


Scaling = Literal["minmax", "max", "sum", "zscore"]
_SCALINGS = {
    "minmax": stretch,
    "max": lambda plane: plane / (np.abs(_known(plane)).max() or 1),
    "sum": lambda plane: plane / (_known(plane).sum(dtype=np.float64) or 1),
    "zscore": _z_scores,
}


def normalize(data: xr.Dataset | xr.DataArray, method: Scaling = "minmax") -> xr.DataArray:
    """Scale each plane to 0..1 ("minmax"), to a "max" or "sum" of 1, or to mean 0 and deviation 1 ("zscore").

    Parameters
    ----------
    data
        A dataset with a `cube`, or images or maps (..., y, x). Integers are first scaled to 0..1.
    method
        The scaling. "max" divides by the largest absolute value. Missing pixels are left out, and stay NaN.

    Returns
    -------
    DataArray (..., y, x)
        The scaled planes, as float32.

    Examples
    --------
    >>> import msgaze as mg
    >>> float(mg.normalize(mg.simulate.study(scenes=1, size=(60, 80)), "max").max())
    1.0
    """
    return _map_planes(
        partial(_scaled, choose("normalisation", method, _SCALINGS)), cube_of(data), True, normalized=method
    )


def _scaled(method: str, plane: np.ndarray) -> np.ndarray:
    return _SCALINGS[method](plane)


def gaussian_filter(
    data: xr.Dataset | xr.DataArray,
    sigma_px: float | Sequence[float],
    *,
    radius_px: int | None = None,
    edge: Edge = "reflect",
) -> xr.DataArray:
    """Blur each plane, with the Gaussian and the edges of `heatmap`. A list of sigmas adds a dim.

    Parameters
    ----------
    data
        As in `normalize`.
    sigma_px
        The Gaussian's width.
    radius_px
        Where the Gaussian is cut; by default at 4 sigma.
    edge
        What lies past the edge: the image's reflection, or zeros.

    Returns
    -------
    DataArray (..., y, x)
        The blurred planes, as float32. Missing pixels stay NaN.

    Examples
    --------
    >>> import msgaze as mg
    >>> mg.gaussian_filter(mg.simulate.study(scenes=2), [1, 2]).dims
    ('scene', 'band', 'sigma_px', 'y', 'x')
    """
    cube, sigma = cube_of(data), as_dimension("sigma_px", sigma_px)
    if sigma.ndim:
        each = [gaussian_filter(cube, value, radius_px=radius_px, edge=edge) for value in sigma.values]
        return (
            xr.concat(each, sigma["sigma_px"])
            .transpose(..., "sigma_px", *schema.PLANE)
            .assign_attrs(sigma_px=list(sigma.values))
        )
    kernel = partial(
        _blurred_around_missing,
        sigma=float(sigma),
        radius=None if radius_px is None else int(as_dimension("radius_px", radius_px)),
        reflect=choose("edge", edge, EDGES) == "reflect",
    )
    return _map_planes(kernel, cube, False, sigma_px=float(sigma), edge=edge)


def blurred(
    plane: np.ndarray, sigma: float, radius: int | None = None, reflect: bool = True, dtype: type = np.float32
) -> np.ndarray:
    from msgaze.core.opencv import cv2

    taps = _draw.gaussian_taps(sigma, int(4 * sigma + 0.5) if radius is None else radius, np.dtype(dtype))
    border = cv2.BORDER_REFLECT if reflect else cv2.BORDER_CONSTANT
    return cv2.sepFilter2D(np.ascontiguousarray(plane, dtype), -1, taps, taps, borderType=border)


def _blurred_around_missing(plane: np.ndarray, sigma: float, radius: int | None, reflect: bool) -> np.ndarray:
    """Missing pixels stay missing, and their share of the Gaussian goes to the others."""
    blur = partial(blurred, sigma=sigma, radius=radius, reflect=reflect)
    if not np.isnan(plane.min()):
        return blur(plane)
    missing = np.isnan(plane)
    share = 1 - blur(
        missing, dtype=np.float64
    )  # In float32, a pixel amid missing ones would lose its digits.
    return blur(np.where(missing, 0, plane)) / np.where(missing, np.nan, share)
