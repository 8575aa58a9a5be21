"""A stored array as a source that tasks read their own part of."""

import itertools
import math
from dataclasses import dataclass, field
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from msgaze.core import blocks, graphs, schema
from msgaze.core.sources import Index, Part, Reading, Source, as_key, outer
from msgaze.store.chunks import FINGERPRINT, StoredArray


@dataclass(eq=False)
class Reader(Source):
    stored: StoredArray
    dtype: np.dtype
    scenes: np.ndarray | None
    _last: tuple[int, Any] = field(default=(-1, None), repr=False)

    def __post_init__(self) -> None:
        self.shape, self.path = self.stored.shape, self.stored.path
        self._labels = None if self.scenes is None else self.scenes["label"]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.stored, self.dtype, self.scenes)

    def to_dask(self, budget: int) -> da.Array:
        """Chunks of whole stored chunks, joined along the first dim up to `budget` bytes."""
        steps = list(self.stored.chunks)
        steps[0] *= max(1, budget // (math.prod(steps) * self.dtype.itemsize))
        scenes = None if self.scenes is None else schema.fingerprint(self.scenes)
        token = graphs.tokenize(self.path, self.stored.attrs[FINGERPRINT], scenes, steps)
        return graphs.from_source(self, steps, f"read-{self.path.rpartition('/')[2]}-{token}")

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        out = np.empty([len(part) for part in index], self.dtype)
        if out.size:
            if self.path not in (checked := set() if reading.checked is None else reading.checked):
                self.stored.check_unchanged()
                checked.add(self.path)
            (self._fill_planes if self.stored.dims[-2:] == schema.PLANE else self._fill_table)(index, out)
        return out

    def _fill_planes(self, index: Index, out: np.ndarray) -> None:
        if not all(map(_is_run, index[-2:])):
            whole = self.take((*index[:-2], *self.whole()[-2:]), Reading())
            out[...] = outer(whole, (*map(range, out.shape[:-2]), *index[-2:]))
            return
        box = tuple(slice(part[0], part[-1] + 1) for part in index[-2:])
        for runs in itertools.product(*map(_runs, index[:-2])):
            target = out[tuple(place for _, place in runs)]
            self.stored.read((*(region for region, _ in runs), *box), target, self._labels)
        if out.dtype.kind == "f" and self.scenes is not None and self.stored.dims[0] == "scene":
            for planes, (_, height, width) in zip(out, self.scenes[as_key(index[0])].tolist(), strict=True):
                if height < box[0].stop or width < box[1].stop:
                    planes[..., max(height - box[0].start, 0) :, :] = np.nan
                    planes[..., max(width - box[1].start, 0) :] = np.nan

    def _fill_table(self, index: Index, out: np.ndarray) -> None:
        """Neighbouring tasks want a few scenes each of one chunk, so the last such chunk is kept."""
        step, rows = self.stored.chunks[0], np.asarray(index[0])
        for number in np.unique(rows // step).tolist():
            span = slice(number * step, min((number + 1) * step, self.shape[0]))
            region = (span, *(slice(0, n) for n in self.shape[1:]))
            at = np.flatnonzero(rows // step == number)
            if _is_run(index[0]) and len(at) == span.stop - span.start and all(map(_is_run, index[1:])):
                own = tuple(slice(part[0], part[-1] + 1) for part in index[1:])
                self.stored.read((span, *own), out[at[0] : at[-1] + 1], self._labels)
                continue
            last, chunk = self._last
            if last != number:
                chunk = np.empty([part.stop - part.start for part in region], self.dtype)
                self.stored.read(region, chunk, self._labels)
                self._last = number, chunk
            out[at] = outer(chunk, (rows[at] - span.start, *index[1:]))


def _is_run(part: Part) -> bool:
    return isinstance(part, range) and (part.step == 1 or len(part) == 1)


def _runs(part: Part) -> list[tuple[slice, slice]]:
    """Each stretch of consecutive positions, and its place among them all."""
    if len(part) == 1 or _is_run(part):
        return [(slice(int(part[0]), int(part[-1]) + 1), slice(len(part)))]
    breaks = (np.flatnonzero(np.diff(part) != 1) + 1).tolist()
    return [
        (slice(int(part[a]), int(part[b - 1]) + 1), slice(a, b))
        for a, b in itertools.pairwise([0, *breaks, len(part)])
    ]


def fingerprint_of(array: xr.DataArray) -> tuple[str, Any] | None:
    """What identifies the values of an array that is just as it was opened; else None."""
    source = blocks.source_of(array)
    if not isinstance(source, Reader):
        return None
    return source.stored.attrs[FINGERPRINT], source.stored.attrs.get("bit_depth")
