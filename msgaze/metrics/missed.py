"""The gain that a density misses at each pixel."""

from typing import Any

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.maps import points as pt
from msgaze.maps.gold_standard import Standard
from msgaze.maps.values import ABSENT, is_absent
from msgaze.metrics import densities


def missed(maps: xr.DataArray, parts: Standard, ds: xr.Dataset) -> xr.DataArray:
    inputs = parts.inputs() | {"maps": blocks.planes(blocks.unshared(maps))}
    bits = blocks.per_scene(_missed, inputs, ds, schema.canvas_of(ds), np.float32, lazy=True)
    return bits.rename("missed_gain").assign_attrs(ABSENT, units="bit per pixel")


def _missed(
    scene: blocks.Scene,
    out: np.ndarray,
    points: np.ndarray,
    baseline: np.ndarray,
    scale: np.ndarray,
    gold: np.ndarray,
    maps: np.ndarray,
) -> None:
    for index in np.ndindex(out.shape[:-2]):
        fit, plane = blocks.at(gold, index), blocks.at(maps, index)
        pixels, weights = pt.to_pixels(blocks.at(points, index), scene.width)
        if fit is None or len(pixels) == 0 or is_absent(plane):
            out[index] = np.nan
            continue
        heat = np.zeros(scene.shape, np.float32)
        pt.draw(heat, pixels, weights / pt.unit(weights), fit.gaussian(blocks.at(scale, index)))
        truth = densities.mixed(heat, blocks.at(baseline, index), fit.shares, heat)
        expected: Any = densities.as_density(plane, True, f"The map of scene {scene.label}")
        out[index] = truth * np.log2(truth / (expected + 2.0**-52))
