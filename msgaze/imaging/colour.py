"""CIE Lab under D65, from sRGB."""

import numpy as np

_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_WHITE = np.array([0.95047, 1.0, 1.08883])


def _linear(values: np.ndarray) -> np.ndarray:
    return np.where(values > 0.04045, ((values + 0.055) / 1.055) ** 2.4, values / 12.92)


def lab(image: np.ndarray) -> np.ndarray:
    """(L, a, b) planes from (R, G, B) planes in 0..1, in the same float type."""
    r, g, b = _linear(np.clip(image, 0, 1))
    xyz = np.array([m[0] * r + m[1] * g + m[2] * b for m in (_TO_XYZ / _WHITE[:, None]).tolist()])
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def lab8(image: np.ndarray) -> np.ndarray:
    """Lab on whole levels from 0 to 255, as float32."""
    light, a, b = lab(image)
    return np.floor(np.array([2.55 * light, a + 128, b + 128]) + 0.5).astype(np.float32, copy=False)
