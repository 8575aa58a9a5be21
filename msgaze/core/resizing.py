"""Resizing one plane."""

import numpy as np


def resized(plane: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Area means where a side shrinks and bilinear where it grows, so values stay within their range."""
    if plane.shape[:2] == shape:
        return plane
    from msgaze.core.opencv import cv2

    plane = plane.astype(np.promote_types(plane.dtype, np.float32), copy=False)
    smaller = (min(shape[0], plane.shape[0]), min(shape[1], plane.shape[1]))
    if smaller != plane.shape[:2]:
        plane = cv2.resize(plane, smaller[::-1], interpolation=cv2.INTER_AREA)
    return plane if smaller == shape else cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_LINEAR)
