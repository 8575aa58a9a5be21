"""A RARE2012-style model (after Riche et al. 2013): what is rare in colour or in texture is salient.

The original is published only as obfuscated code. This follows its known parameters and does not give the
authors' output; docs/models.md says which choices are msgaze's.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import scipy.fft

from msgaze.core.compiling import kernel
from msgaze.core.opencv import cv2
from msgaze.core.resizing import resized
from msgaze.imaging.bands import blurred, stretch
from msgaze.models.classic.common import principal_axes, project, scaled

_SIDE, _PAD, _LEVELS, _BINS = 200, 32, 4, 8
_ORIENTATIONS, _FREQUENCIES = 8, 0.3 / np.sqrt(2) ** np.arange(3)


def rare(image: np.ndarray, colour: bool) -> np.ndarray:
    small = scaled(image, _SIDE / max(image.shape[1:]))
    pixels, variances, axes = principal_axes(small)
    kept = variances[:3] >= 1e-8 * variances[0]
    maps = []
    for component in map(stretch, project(pixels, axes[:, :3][:, kept], small.shape[1:])):
        tone, texture = _rarity(component), _rarity(_texture(component))
        maps.append(tone * _efficiency(tone) + texture * _efficiency(texture))
    return blurred(_fuse(maps), 0.02 * _SIDE)


def _efficiency(plane: np.ndarray) -> float:
    return float(plane.max() - cv2.mean(plane)[0]) ** 2


def _fuse(maps: Sequence[np.ndarray]) -> np.ndarray:
    """Maps with a peak far above their mean count most, and the flattest not at all."""
    efficiencies = np.array([_efficiency(plane) for plane in maps])
    fused = np.zeros_like(maps[0])
    for rank, i in enumerate(np.argsort(efficiencies, kind="stable"), 1):
        if efficiencies[i] >= 0.3 * efficiencies.max():
            cv2.scaleAdd(maps[i], rank / len(maps), fused, fused)
    return fused


def _rarity(plane: np.ndarray) -> np.ndarray:
    level, total = stretch(plane), np.zeros_like(plane)
    for _ in range(_LEVELS):
        bins = np.minimum(level * _BINS, _BINS - 1).astype(np.uint8)
        counts = cv2.calcHist([bins], [0], None, [256], [0, 256])
        total += resized(cv2.LUT(bins, -np.log(np.maximum(counts, 1) / np.float32(bins.size))), plane.shape)
        level = cv2.pyrDown(level)
    return stretch(total)


@lru_cache(maxsize=8)
def _gabors(height: int, width: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each orientation and scale: the columns of the spectrum that the filter passes, and its gains there."""
    v, u = np.fft.fftfreq(height)[:, None], np.fft.fftfreq(width)
    bank = []
    for angle in np.arange(_ORIENTATIONS) * np.pi / _ORIENTATIONS:
        along, across = u * np.cos(angle) + v * np.sin(angle), v * np.cos(angle) - u * np.sin(angle)
        for f in _FREQUENCIES:
            gain = np.exp(-((np.pi / f) ** 2) * (1.544594**2 * (along - f) ** 2 + 1.349687**2 * across**2))
            columns = np.flatnonzero(gain.max(axis=0) > 1e-6)
            bank.append(
                (columns, np.where(gain > 1e-12, gain, 0)[:, columns].T.astype(np.float32, order="C"))
            )
    return bank


@kernel
def _moduli(pairs: np.ndarray) -> np.ndarray:
    """Of rows of (real, imaginary), less their padding. `np.abs` guards against an overflow that cannot occur here."""
    out = np.empty((len(pairs), pairs.shape[1] // 2 - 2 * _PAD), np.float32)
    for y in range(len(out)):
        row = pairs[y, 2 * _PAD :]
        for x in range(out.shape[1]):
            out[y, x] = np.sqrt(row[2 * x] * row[2 * x] + row[2 * x + 1] * row[2 * x + 1])
    return out


def _texture(plane: np.ndarray) -> np.ndarray:
    # Each filter passes a narrow band of columns, and the padding's rows are not needed afterwards, so
    # most of both halves of each inverse transform can be left out.
    padded = np.pad(plane - plane.mean(), _PAD, "symmetric")
    spectrum = np.ascontiguousarray(scipy.fft.fft2(padded).T)
    rows, moduli = np.empty((len(plane), padded.shape[1]), np.complex64), []
    for columns, gains in _gabors(*padded.shape):
        rows.fill(0)
        rows[:, columns] = scipy.fft.ifft(spectrum[columns] * gains, overwrite_x=True)[:, _PAD:-_PAD].T
        moduli.append(_moduli(scipy.fft.ifft(rows, overwrite_x=True).view(np.float32)))
    n = len(_FREQUENCIES)
    return _fuse([_fuse(moduli[i : i + n]) for i in range(0, len(moduli), n)])
