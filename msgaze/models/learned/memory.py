"""Which images a model has learnt from, known by their content.

An image is remembered as a tiny grey thumbnail, so it is known again under another label, size or compression. Under
its own label a looser likeness is enough, which also covers another gamma, a blur or a grey copy.
"""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xarray as xr

from msgaze.core import blocks, schema
from msgaze.core.resizing import resized
from msgaze.imaging.bands import stretch

_SIDE = 12
_ALIKE = 0.999  # The correlation of thumbnails from which two images are one.
_NAMESAKE = 0.94  # The same for their ranks, under one label. Simulated streets of two seeds reach 0.92.


def thumbnail(image: np.ndarray) -> np.ndarray:
    """Of an image (band, y, x), as a row of bytes."""
    small = resized(np.nan_to_num(image.mean(axis=0, dtype=np.float32)), (_SIDE, _SIDE))
    return np.rint(255 * stretch(small)).astype(np.uint8).reshape(-1)


def thumbnails(images: xr.DataArray) -> np.ndarray:
    """(scene, byte). This computes them."""
    return blocks.per_plane(thumbnail, blocks.planes(images, "band"), {"byte": _SIDE**2}, np.uint8).values


def as_text(rows: np.ndarray) -> str:
    return base64.b64encode(rows.tobytes()).decode()


def _directions(rows: np.ndarray) -> np.ndarray:
    centred = rows - rows.mean(axis=-1, keepdims=True, dtype=np.float32)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-6)


def _ranks(row: np.ndarray) -> np.ndarray:
    return _directions(np.sign(row[:, None].astype(int) - row).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Memory:
    """`labels` count whatever they show: models saved by 0.1.0 have no thumbnails. `name` is that of its coordinate."""

    directions: np.ndarray
    labels: dict[str, None]
    name: str
    namesakes: dict[str, list[np.ndarray]]

    @classmethod
    def read(cls, text: str | None, labels: Iterable[str] = (), seen: Sequence[str] = ()) -> "Memory":
        """`seen` are the labels of the thumbnails in `text`."""
        rows = np.frombuffer(base64.b64decode(text or ""), np.uint8).reshape(-1, _SIDE**2)
        digest, namesakes = hashlib.sha256((text or repr(seen)).encode()).hexdigest(), defaultdict(list)
        for label, row in zip(seen, rows, strict=False):
            namesakes[label.rpartition("/")[2]].append(row)
        return cls(_directions(rows), dict.fromkeys(labels), schema.LEARNT + digest[:6], dict(namesakes))

    def knows(self, small: np.ndarray, label: str = "") -> bool:
        both = _directions(
            np.array([small, small.reshape(_SIDE, _SIDE)[:, ::-1].ravel()])
        )  # And its mirror image.
        return bool((np.einsum("sb,mb->sm", self.directions, both) >= _ALIKE).any()) or any(
            _ranks(row) @ _ranks(small) >= _NAMESAKE
            for row in self.namesakes.get(label.rpartition("/")[2], [])
        )

    def has(self, scene: blocks.Scene, image: np.ndarray) -> bool:
        return scene.label in self.labels or self.knows(thumbnail(image), str(scene.label))

    def of(self, images: xr.DataArray) -> xr.DataArray:
        """For each scene, lazily, whether the model has learnt from it."""
        found = blocks.per_scene(
            partial(_learnt, self), {"images": blocks.planes(images, "band")}, images, {}, bool
        )
        return found.assign_attrs(long_name="whether the model learnt from this image")


def _learnt(memory: Memory, scene: blocks.Scene, out: np.ndarray, images: np.ndarray) -> None:
    for index in np.ndindex(out.shape):
        out[index] = memory.has(scene, images[index])
