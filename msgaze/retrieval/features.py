"""Local features of each image."""

from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr

from msgaze.core import blocks
from msgaze.core.names import PathLike
from msgaze.imaging.bands import rgb
from msgaze.imaging.letterbox import scaled
from msgaze.models.learned.saved import BACKBONE, check_image
from msgaze.retrieval.locations import CELLS, STRIDE, input_size
from msgaze.store.location import stamp

DIMS = ("row", "column", "channel")
WHOLE = "whole_tokens"
"""Marks features that are not to be interpolated: blends of tokens make words that occur in one image only."""


def local_features(
    images: xr.Dataset | xr.DataArray, *, backbone: PathLike = BACKBONE, device: str = "cpu"
) -> xr.DataArray:
    """A backbone's features of each `rgb` image at a longer side of 340: (scene, row, column, channel), NaN-padded.

    Parameters
    ----------
    images
        A dataset with a `cube`, or images (scene, band, y, x).
    backbone, device
        As in `train`. VGG-16 gives its conv5_1, and a DINOv2 such as "facebook/dinov2-small" its last tokens.

    Returns
    -------
    features (scene, row, column, channel)
        Lazy float32 activations, on a grid of 21 x 21 that is NaN past the image's shorter side.
    """
    from msgaze.models.learned.networks import devices, dino, vgg

    colour, file = rgb(images), vgg.weights_file(backbone)
    file = dino.dino_file(backbone) if dino.is_dino(file) else file
    channels = devices.local_features(
        file, stamp([file]), device, np.zeros((3, STRIDE, STRIDE), np.float32)
    ).shape[-1]
    out = dict(zip(DIMS, (CELLS, CELLS, channels), strict=True))
    kernel = partial(_features, file, stamp([file]), device)
    inputs = {"image": blocks.planes(colour, "band")}
    features = blocks.per_scene(kernel, inputs, colour, out, np.float32, most_scenes=4, lazy=True).rename(
        "features"
    )
    return features.assign_coords({WHOLE: True}) if dino.is_dino(file) else features


def _features(
    file: Path, known: str, device: str, scene: blocks.Scene, out: np.ndarray, image: np.ndarray
) -> None:
    from msgaze.models.learned.networks import devices

    small = scaled(image, input_size(scene.shape))
    features = devices.local_features(file, known, device, check_image(small, scene.label, True))
    out.fill(np.nan)
    out[: len(features), : features.shape[1]] = features
