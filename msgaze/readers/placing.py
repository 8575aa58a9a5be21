"""From positions on the screen to pixels of the image."""

from typing import Any

import numpy as np

from msgaze.errors import InputError
from msgaze.gaze.screen import Screen
from msgaze.readers.recording import Recording


def to_image_pixels(
    recording: Recording, size: np.ndarray, screen: Screen | None, keep_unplaced: bool = False
) -> np.ndarray:
    """Move the samples, in place, onto images of `size` (trial, (width, height)).

    The file's own word on where an image was comes before the screen's placement. Returns each trial's
    image pixels per screen pixel, NaN where that is unknown.
    """
    trials = recording.trials
    box = trials.reindex(columns=["media_x", "media_y", "media_width", "media_height"]).to_numpy(
        float, copy=True
    )
    box[:, 2:][~(box[:, 2:] > 0)] = np.nan
    if screen is not None and screen.placement:
        box = np.where(np.isnan(box), screen.place(size), box)
    factor = size / box[:, 2:]
    if recording.frame == "screen":
        unplaced = np.isnan(box).any(axis=1)
        if unplaced.any() and not keep_unplaced:
            raise InputError(
                f"{recording.source}, row {trials.index[unplaced][0]}: the file does not say where on the screen "
                "the image was. In a recipe, give the screen size and a placement under [screen], or set "
                'frame = "image" if positions are image pixels already.'
            )
        recording.move(np.nan_to_num(box[:, :2]), np.where(np.isnan(factor), 1, factor))
    elif recording.frame == "image-norm":
        if np.isnan(size).any():
            raise InputError(
                f"{recording.source} gives gaze as shares of images of unknown size. Ingest it with them."
            )
        recording.move(np.zeros_like(factor), size)
    elif "media_width" in trials:  # Tobii's media coordinates count the pixels as shown.
        recording.move(np.zeros_like(factor), np.where(np.isnan(factor), 1, factor))
    return np.sqrt(factor.prod(axis=1))


def from_origin(recording: Recording, origin: str, size: np.ndarray, screen: Screen | None) -> None:
    """Move positions, in place, from an origin at the "bottom-left" or "center", with y up, to the top-left."""
    if origin == "top-left":
        return
    extent: Any = size if recording.frame == "image" else (1, 1)
    if recording.frame == "screen":
        if screen is None or screen.width_px is None:
            raise InputError(
                f"{recording.source}: the origin {origin!r} needs the screen size, under [screen]."
            )
        extent = (screen.width_px, screen.height_px)
    corner = np.multiply(extent, (-0.5, 0.5) if origin == "center" else (0, 1))
    recording.move(np.broadcast_to(corner, size.shape), np.broadcast_to((1, -1), size.shape))
