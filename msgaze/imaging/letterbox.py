"""Scenes of any shape in a network's frame: scaled to fit, centred, and padded with zeros."""

import numpy as np

from msgaze.core.resizing import resized

Size = tuple[int, int]


def _box(shape: tuple[int, ...], frame: Size) -> tuple[Size, tuple[slice, slice]]:
    factor = min(frame[0] / shape[0], frame[1] / shape[1])
    height, width = (max(1, int(side * factor + 0.5)) for side in shape)
    top, left = (frame[0] - height) // 2, (frame[1] - width) // 2
    return (height, width), np.s_[top : top + height, left : left + width]


def fitted(image: np.ndarray, frame: Size) -> np.ndarray:
    """An image (band, y, x) in the frame."""
    size, box = _box(image.shape[1:], frame)
    out = np.zeros((len(image), *frame), np.float32)
    for target, plane in zip(out, image, strict=True):
        target[box] = resized(plane, size)
    return out


def restored(plane: np.ndarray, frame: Size, shape: Size) -> np.ndarray:
    """A map that covers the frame, at any resolution, as a map of the scene."""
    size, box = _box(shape, frame)
    return resized(plane if size == frame else resized(plane, frame)[box], shape)


def in_patches(shape: tuple[int, ...], frame: Size, patch: int) -> Size:
    """The size in whole patches that has about the frame's area, and the proportions of `shape`."""
    most = max(1, frame[0] * frame[1] // patch**2)
    rows = int(np.clip(round((most * shape[0] / shape[1]) ** 0.5), 1, most))
    return rows * patch, max(1, round(most / rows)) * patch


def scaled(image: np.ndarray, size: Size) -> np.ndarray:
    """An image (band, y, x) at another size."""
    return np.array([resized(plane, size) for plane in image], np.float32)
