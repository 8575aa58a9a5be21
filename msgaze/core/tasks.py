"""What runs inside a task: fetching its inputs, and calling a kernel on each scene of its batch."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from msgaze.core import schema
from msgaze.core.sources import Index, Part, Reading, Source, as_key, outer

_PIXELS_AT_ONCE = 1 << 18


class Scene(NamedTuple):
    label: str
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width


class Layout(NamedTuple):
    """An input as a kernel sees it. Without a `source`, it arrives from other tasks."""

    present: tuple[bool, ...]  # Over scene and the free dims.
    core: tuple[str, ...]
    source: Source | None

    @property
    def planes(self) -> bool:
        return self.core[-2:] == schema.PLANE

    def depth(self, region: Index) -> int:
        """The number of planes that `fetch` gives for a scene."""
        assert self.source is not None
        free = (min(len(part), n) for part, n in zip(region[1:], self.source.shape[1:], strict=False))
        return math.prod([*free, *self.source.shape[len(region) : -2]])

    def fetch(self, region: Index, sizes: Mapping[str, int], reading: Reading) -> np.ndarray:
        """The input for a region of the scenes and free dims, with its core dims cut to `sizes`."""
        assert self.source is not None
        shape = self.source.shape
        free = (part if n > 1 else range(1) for part, n in zip(region, shape, strict=False))
        core = (range(min(n, sizes.get(d, n))) for d, n in zip(self.core, shape[len(region) :], strict=True))
        return self.source.take((*free, *core), reading)


@dataclass(eq=False)
class Job(Source):
    """An operator's kernel with its inputs. Where all of them are sources, it is one too."""

    kernel: Callable[..., None]
    scenes: np.ndarray
    inputs: Mapping[str, Layout]
    out: Mapping[str, int]
    shape: tuple[int, ...]
    dtype: np.dtype
    in_order: bool = False  # Whether the first n fixations of the result need only the first n of each input.

    def parents(self) -> Iterable[Source]:
        return [layout.source for layout in self.inputs.values() if layout.source is not None]

    def take(self, index: Index, reading: Reading) -> np.ndarray:
        n, sizes = len(index) - len(self.out), dict(self.out)
        wanted = {dim: _reach(part) for dim, part in zip(self.out, index[n:], strict=True)}
        if self._draws:
            scenes = self.scenes[as_key(index[0])]
            sizes["y"] = max(wanted["y"], scenes["height"].max(initial=0))
            sizes["x"] = max(wanted["x"], scenes["width"].max(initial=0))
        if self.in_order:
            sizes["fixation"] = wanted["fixation"]
        result = self.run(index[:n], {}, reading, sizes)
        return outer(result, (*map(range, result.shape[:n]), *index[n:]))

    def run(
        self, region: Index, arrived: Mapping[str, np.ndarray], reading: Reading, sizes: Mapping[str, int]
    ) -> np.ndarray:
        """The result for a region of the scenes and free dims, with its own dims of these `sizes`."""
        batches = {
            name: np.expand_dims(block, [i for i, has in enumerate(self.inputs[name].present) if not has])
            for name, block in arrived.items()
        }
        inner = Reading(
            reading.folds, "fixation" not in self.out, set() if reading.checked is None else reading.checked
        )
        cut = {"fixation": sizes["fixation"]} if self.in_order else {}
        if reading.trim and self.in_order and "x" in self.inputs:  # The fixations' x says where they end.
            x = self.inputs["x"].fetch(region, cut, inner)
            used = np.flatnonzero(np.isfinite(x).any(axis=tuple(range(x.ndim - 1))))
            cut = {"fixation": int(used.max(initial=0)) + 1}
            batches["x"] = x[..., : cut["fixation"]]
        apart = [
            n for n, layout in self.inputs.items() if n not in batches and layout.planes and layout.present[0]
        ]
        for name in self.inputs.keys() - {*batches, *apart}:
            batches[name] = self.inputs[name].fetch(region, cut, inner)
        result = np.zeros([*map(len, region), *({**sizes, **cut}).values()], self.dtype)
        scenes = self.scenes[as_key(region[0])]
        # Pixels come scene by scene, or for as many small scenes as the processor's cache holds.
        depth = sum(self.inputs[name].depth(region) for name in apart)
        step = max(1, _PIXELS_AT_ONCE // max(1, depth * (scenes["height"] * scenes["width"]).max(initial=0)))
        for i, record in enumerate(scenes.tolist()):
            scene = Scene(*record)
            if apart and i % step == 0:
                size = {"y": scenes["height"][i : i + step].max(), "x": scenes["width"][i : i + step].max()}
                for name in apart:
                    batches[name] = self.inputs[name].fetch(
                        (region[0][i : i + step], *region[1:]), size, inner
                    )
            crop, inputs = (..., slice(scene.height), slice(scene.width)), {}
            for name, layout in self.inputs.items():
                view = batches[name][i % step if name in apart else i % len(batches[name]), ...]
                inputs[name] = view[crop] if layout.planes else view
            self.kernel(scene, result[i][crop] if self._draws else result[i, ...], **inputs)
            if self._draws and self.dtype.kind == "f":
                result[i, ..., scene.height :, :] = result[i, ..., scene.width :] = np.nan
        return result

    @property
    def _draws(self) -> bool:
        return tuple(self.out)[-2:] == schema.PLANE


def _reach(part: Part) -> int:
    """The length from 0 that holds all these positions."""
    return 1 + (max(part[0], part[-1]) if isinstance(part, range) and part else int(np.max(part, initial=0)))
