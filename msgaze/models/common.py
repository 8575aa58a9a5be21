"""Steps that the classic models share. Images are float32 (band, y, x)."""

import numpy as np

from msgaze.imaging.resample import resized


def scaled(image: np.ndarray, factor: float) -> np.ndarray:
    height, width = (max(1, int(side * factor + 0.5)) for side in image.shape[1:])
    return np.array([resized(plane, (height, width)) for plane in image])


def principal_axes(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centred pixels (band, pixel), and their variances and axes (band, axis), the largest first."""
    pixels = image.reshape(len(image), -1).astype(np.float64)
    pixels -= pixels.mean(axis=1, keepdims=True)
    variances, axes = np.linalg.eigh(np.einsum("ip,jp->ij", pixels, pixels) / pixels.shape[1])
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])  # LAPACK leaves the signs open.
    return pixels, variances[::-1], axes[:, ::-1]


def project(pixels: np.ndarray, axes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`einsum`, as a matrix product would start BLAS threads inside a task."""
    return np.einsum("ia,ip->ap", axes, pixels).reshape(-1, *shape).astype(np.float32)
