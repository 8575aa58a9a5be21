"""Steps that the classic models share. Images are float32 (band, y, x)."""

import numpy as np

from msgaze.core.compiling import kernel
from msgaze.core.resizing import resized


def scaled(image: np.ndarray, factor: float) -> np.ndarray:
    height, width = (max(1, int(side * factor + 0.5)) for side in image.shape[1:])
    return np.array([resized(plane, (height, width)) for plane in image])


def principal_axes(image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The centred pixels (band, pixel), and their variances and axes (band, axis), the largest first."""
    pixels = image.reshape(len(image), -1)
    pixels = pixels - pixels.mean(axis=1, dtype=np.float64, keepdims=True)
    variances, axes = np.linalg.eigh(_gram(pixels) / pixels.shape[1])
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(axes))])  # LAPACK leaves the signs open.
    return pixels, variances[::-1], axes[:, ::-1]


@kernel
def _gram(rows: np.ndarray) -> np.ndarray:
    """The lower triangle of `rows @ rows.T`, which would start BLAS threads inside a task."""
    # Three rows meet three at a time, over a stretch of pixels that stays in the cache.
    n, length = rows.shape
    sums = np.zeros((n + 2, n + 2))
    for start in range(0, length, 256):
        span = slice(start, min(start + 256, length))
        for i in range(0, n, 3):
            a0, a1, a2 = rows[i, span], rows[min(i + 1, n - 1), span], rows[min(i + 2, n - 1), span]
            for j in range(0, i + 1, 3):
                b0, b1, b2 = rows[j, span], rows[min(j + 1, n - 1), span], rows[min(j + 2, n - 1), span]
                s0 = s1 = s2 = s3 = s4 = s5 = s6 = s7 = s8 = 0.0
                for p in range(len(a0)):
                    s0, s1, s2 = s0 + a0[p] * b0[p], s1 + a0[p] * b1[p], s2 + a0[p] * b2[p]
                    s3, s4, s5 = s3 + a1[p] * b0[p], s4 + a1[p] * b1[p], s5 + a1[p] * b2[p]
                    s6, s7, s8 = s6 + a2[p] * b0[p], s7 + a2[p] * b1[p], s8 + a2[p] * b2[p]
                for k, total in enumerate((s0, s1, s2, s3, s4, s5, s6, s7, s8)):
                    sums[i + k // 3, j + k % 3] += total
    return sums[:n, :n]


def project(pixels: np.ndarray, axes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """`einsum`, as a matrix product would start BLAS threads inside a task."""
    return np.einsum("ia,ip->ap", axes, pixels).reshape(-1, *shape).astype(np.float32)
