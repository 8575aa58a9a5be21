"""What runs inside a task: reading its inputs, and calling a kernel on each scene of its batch."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from msgaze import schema

Region = tuple[slice, ...]  # Over scene and the free dims.


class Scene(NamedTuple):
    label: str
    height: int
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width


class Layout(NamedTuple):
    name: str
    present: tuple[bool, ...]  # Over scene and the free dims.
    core: tuple[str, ...]

    def widened(self, block: np.ndarray) -> np.ndarray:
        return np.expand_dims(block, [i for i, has in enumerate(self.present) if not has])


class Held(NamedTuple):
    """An input that a task reads itself, so that it never waits in memory or crosses the network in pieces."""

    source: Any  # Whatever slices to a NumPy array.
    axes: tuple[int, ...]  # The transposition into the kernel's order.

    def read(self, layout: Layout, region: Region) -> np.ndarray:
        parts = [part for part, has in zip(region, layout.present, strict=True) if has]
        key = dict(zip(self.axes, parts, strict=False))
        block = self.source[tuple(key.get(axis, slice(None)) for axis in range(len(self.axes))) or ...]
        return layout.widened(block.transpose(self.axes))


@dataclass(frozen=True, eq=False)
class Shared:
    """What all tasks of one operator receive."""

    scenes: np.ndarray
    held: Mapping[str, Held]
    derived: "Derived | None" = None  # The graph keeps it alive, as its register is weak.


@dataclass(frozen=True)
class Task:
    kernel: Callable[..., None]
    layouts: tuple[Layout, ...]
    out: tuple[tuple[str, int], ...]
    dtype: np.dtype

    def __call__(self, region: Region, *blocks: Any, shared: Shared) -> np.ndarray:
        """`blocks` are those of the inputs that are not held."""
        given, batches = iter(blocks), {}
        for layout in self.layouts:
            if layout.name not in shared.held:
                block = next(given)
                while isinstance(block, list):  # Dask wraps the single chunk of each core dim.
                    (block,) = block
                batches[layout.name] = layout.widened(block)
            elif not (
                layout.present[0] and layout.core[-2:] == schema.PLANE
            ):  # Pixels are read scene by scene.
                batches[layout.name] = shared.held[layout.name].read(layout, region)
        shape = [part.stop - part.start for part in region] + [size for _, size in self.out]
        result, draws = np.zeros(shape, self.dtype), tuple(dim for dim, _ in self.out[-2:]) == schema.PLANE
        for i, record in enumerate(shared.scenes[region[0]].tolist()):
            scene, row = Scene(*record), region[0].start + i
            crop, inputs = (..., slice(scene.height), slice(scene.width)), {}
            for layout in self.layouts:
                if layout.name in batches:
                    view = batches[layout.name][i if layout.present[0] else 0, ...]
                else:
                    view = shared.held[layout.name].read(layout, (slice(row, row + 1), *region[1:]))[0]
                inputs[layout.name] = view[crop] if layout.core[-2:] == schema.PLANE else view
            self.kernel(scene, result[i][crop] if draws else result[i, ...], **inputs)
            if draws and self.dtype.kind == "f":
                result[i, ..., scene.height :, :] = result[i, ..., scene.width :] = np.nan
        return result


@dataclass(frozen=True, eq=False)
class Derived:
    """A cheap result whose inputs are all held. Like a store, it serves any slices to the task that needs them."""

    task: Task
    shared: Shared
    shape: tuple[int, ...]

    def __getitem__(self, key: Region) -> np.ndarray:
        n = len(self.shape) - len(self.task.out)
        region = tuple(
            slice(*part.indices(size)[:2]) for part, size in zip(key[:n], self.shape, strict=False)
        )
        return self.task(region, shared=self.shared)[(slice(None),) * n + key[n:]]
