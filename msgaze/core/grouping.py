"""Scenes, observers or tasks in groups, by a coordinate that describes them."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import repeats, schema
from msgaze.core.errors import InputError, choose
from msgaze.core.names import natural

Labelled = xr.Dataset | xr.DataArray
_OVER = ({"scene"}, {"observer"}, {"task"}, {"scene", "observer"})
_NO_TRAITS = {*schema.TRIAL, schema.STUDY_SETTINGS.name, schema.TOOK_PLACE.name}
SLOTS = {"slots": 1}
"""Marks the coordinate `observer` of a crowd study. Unlike `person`, it outlasts a mean over scenes."""
_REMEDY = "Ingest adds the columns of --observer-table and --scene-table."


def traits(data: Labelled) -> dict[str, xr.Variable]:
    """The coordinates that describe scenes, observers or tasks. In a crowd study, people's are over scenes too."""
    found = repeats.of(data) if "task" in data.indexes else {}
    return found | {
        str(name): coord
        for name, coord in data.coords.variables.items()
        if name not in _NO_TRAITS and set(coord.dims) in _OVER
    }


def known(what: str, name: object, options: list[str]) -> str:
    """`choose`, with a word on where coordinates come from."""
    try:
        return choose(what, name, list(dict.fromkeys(options)))
    except InputError as error:
        raise InputError(f"{error} {_REMEDY}") from None


@dataclass(frozen=True)
class Grouping:
    """`codes` has each member's place in `labels`, and -1 for one without a value."""

    name: str
    labels: np.ndarray
    codes: xr.Variable

    @classmethod
    def of(cls, name: str, coord: xr.Variable, sort: bool | None = None) -> "Grouping":
        """Groups are sorted, but those of tasks keep the tasks' order."""
        values = np.ravel(coord.values)
        if values.dtype.kind in "OUT":
            values = np.array([None if pd.isna(v) or v in ("", "nan") else str(v) for v in values], object)
        labels = pd.unique(values[pd.notna(values)])
        if not len(labels):
            raise InputError(f"`{name}` is empty for all that is selected, so there are no groups.")
        if labels.dtype != object:
            labels = np.sort(labels)
        elif coord.dims != ("task",) if sort is None else sort:
            labels = schema.labels(sorted(labels, key=natural))
        codes = pd.Index(labels).get_indexer(values).reshape(coord.shape)
        return cls(name, labels, xr.Variable(coord.dims, codes))

    @classmethod
    def of_conditions(cls, data: Labelled) -> "Grouping":
        return cls.of(repeats.CONDITION.name, repeats.of(data)[repeats.CONDITION.name])

    @classmethod
    def of_all(cls, name: str, data: Labelled, dim: str) -> "Grouping":
        return cls(name, schema.labels(["all"]), xr.Variable(dim, np.zeros(data.sizes[dim], int)))

    @property
    def dim(self) -> str:
        """The dim whose members are grouped."""
        return "observer" if "observer" in self.codes.dims else str(self.codes.dims[0])

    def members(self) -> Iterator[np.ndarray]:
        """Each group's places along `dim`."""
        if self.codes.ndim > 1:
            raise InputError(
                f"In this study `observer` is a slot, so `{self.name}` differs from scene to scene. Select one scene."
            )
        return (np.flatnonzero(self.codes.values == i) for i in range(len(self.labels)))

    def any(self, flags: xr.Variable) -> xr.Variable:
        """Whether any member of each group has its flag set."""
        belongs = self.codes == xr.Variable(self.name, np.arange(len(self.labels)))
        return (flags & belongs).any(self.dim)

    def sum(self, maps: xr.DataArray) -> xr.DataArray:
        """Each group's sum of finished maps, along the dim `name`; NaN where no member has one."""
        values = maps.variable
        if self.codes.ndim > 1:
            each = [values.where(self.codes == i) for i in range(len(self.labels))]
        else:
            each = [values.isel({self.dim: places}) for places in self.members()]
        sums = xr.Variable.concat([part.sum(self.dim, min_count=1) for part in each], self.name)
        kept = {k: c for k, c in maps.coords.variables.items() if self.dim not in c.dims}
        order = [self.name if dim == self.dim else dim for dim in maps.dims]
        return xr.DataArray(
            sums.transpose(*order), kept | {self.name: self.labels}, name=maps.name, attrs=maps.attrs
        )


def has_slots(data: Labelled) -> bool:
    """Whether one label of `observer` stands for several people."""
    if schema.PERSON.name in data.coords:
        return "scene" in data[schema.PERSON.name].dims
    return "observer" in data.coords and SLOTS.items() <= data["observer"].attrs.items()
