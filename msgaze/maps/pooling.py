"""What `pool=` means: whose fixations count together.

A dim is pooled whole by the kernels. For a coordinate, the points of each group's members are first laid end to end
along `fixation`. They have their weights by then, so order and time still count within each trial.
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from msgaze.core import blocks, graphs, schema
from msgaze.core.errors import InputError, some
from msgaze.core.grouping import Grouping, Labelled, has_slots, known, traits
from msgaze.maps import points as pt
from msgaze.maps.blur import Blur

_ALL_SCENES = "all scenes"


@dataclass(frozen=True)
class Pooling:
    whole: tuple[str, ...]
    groupings: tuple[Grouping, ...]

    @classmethod
    def of(cls, ds: Labelled, pool: pt.Pool, *more: str) -> "Pooling":
        """A coordinate comes before its own dim, so `more` can refine what `pool` says."""
        names = [*([] if pool is None else [pool] if isinstance(pool, str) else pool), *more]
        if all(name in schema.TRIAL[1:] for name in names):
            return cls(tuple(names), ())
        offered, groupings = traits(ds), dict[str, Grouping]()
        selected = [str(name) for name, coord in ds.coords.items() if not coord.dims]
        for name in dict.fromkeys(names):
            if name in (*schema.TRIAL, *selected):
                continue
            new = Grouping.of(name, offered[known("dim or coordinate", name, [*schema.TRIAL, *offered])])
            if (old := groupings.setdefault(new.dim, new)) is not new:
                raise InputError(
                    f"{old.name} and {name} both describe the {new.dim}s. Give one, or combine them in a "
                    "coordinate of your own."
                )
        if "scene" in names and "scene" in ds.dims:
            groupings.setdefault("scene", Grouping.of_all(_ALL_SCENES, ds, "scene"))
        whole = tuple(dim for dim in schema.TRIAL[1:] if dim in names and dim not in groupings)
        if "scene" in groupings and has_slots(ds) and "observer" not in (*whole, *groupings):
            raise InputError(
                "In this study `observer` is a slot that holds another person on each scene. To pool scenes, also "
                'pool "observer", "person" or a coordinate of the people.'
            )
        return cls(whole, tuple(groupings[dim] for dim in reversed(schema.TRIAL) if dim in groupings))

    def along(self, dim: str) -> Grouping | None:
        return next((grouping for grouping in self.groupings if grouping.dim == dim), None)

    @property
    def people(self) -> str:
        """The dim that tells people, or groups of them, apart."""
        return grouping.name if (grouping := self.along("observer")) else "observer"

    def like(self, ds: xr.Dataset, blur: Blur) -> xr.Dataset:
        """What the results' scenes are. Pooled scenes become one."""
        if self.along("scene") is None:
            return ds
        one = one_scene(ds)
        if "scene" in blur.gaussian.array.dims:
            raise InputError(
                "These scenes differ in px_per_degree, so they cannot share a blur. Give sigma_px."
            )
        return one

    def points(self, points: xr.DataArray, ds: xr.Dataset) -> xr.DataArray:
        """The points with a dim for each coordinate, in place of the dim that it describes."""
        for grouping in self.groupings:
            if grouping.dim == "scene":
                grouped = _across_scenes(points, grouping)
            else:
                grouped = _within_scenes(points, grouping, ds)
            points = _named(grouped.assign_coords({grouping.name: grouping.labels})).assign_attrs(
                points.attrs
            )
        return points

    def maps(self, maps: xr.DataArray) -> xr.DataArray:
        """The sums of finished maps."""
        for grouping in self.groupings:
            sizes = one_scene(maps).coords if grouping.dim == "scene" else {}
            maps = _named(grouping.sum(maps).assign_coords(sizes))
        return maps.sum(pt.pooled(maps, self.whole), min_count=1)

    def flags(self, flags: xr.Variable) -> xr.Variable:
        """Whether any of the trials that count together has its flag set."""
        for grouping in self.groupings:
            flags = grouping.any(flags)
        return flags.any([dim for dim in (*self.whole, _ALL_SCENES) if dim in flags.dims])

    def beside(self, maps: xr.DataArray) -> xr.DataArray:
        """Maps that are to meet the pooled points, without a coordinate that those have as a dim."""
        clashing = [g.name for g in self.groupings if g.name in maps.coords and g.name not in maps.dims]
        return maps.drop_vars(clashing) if clashing else maps


def one_scene(data: Labelled) -> xr.Dataset:
    """The size that all scenes share. They must, if a pixel is to mean the same in each."""
    table = schema.scenes(data)
    if len(sizes := sorted({size[1:] for size in table.tolist()})) > 1:
        raise InputError(
            f"Only scenes of one size can be pooled, and these are {some([f'{h}x{w}' for h, w in sizes], 3)} px. "
            "Select those of one size."
        )
    one = schema.canvas([""], sizes[0]).isel(scene=0).drop_vars(["scene", *schema.PLANE])
    return one.assign_coords({dim: data[dim].variable for dim in schema.PLANE if dim in data.coords})


def _named(array: xr.DataArray) -> xr.DataArray:
    return array.isel({_ALL_SCENES: 0}, drop=True) if _ALL_SCENES in array.dims else array


def _within_scenes(points: xr.DataArray, grouping: Grouping, ds: xr.Dataset) -> xr.DataArray:
    codes = grouping.codes.transpose(..., grouping.dim).values.reshape(-1, points.sizes[grouping.dim])
    most = max(int(np.bincount(row[row >= 0]).max(initial=1)) for row in codes)
    inputs = {
        "points": blocks.Input(points, (grouping.dim, "fixation", "field")),
        "codes": blocks.Input(xr.DataArray(grouping.codes), (grouping.dim,)),
    }
    out = {grouping.name: len(grouping.labels), "fixation": most * points.sizes["fixation"], "field": 3}
    return blocks.per_scene(_regroup, inputs, ds, out, np.float64, cheap=True)


def _regroup(_: blocks.Scene, out: np.ndarray, points: np.ndarray, codes: np.ndarray) -> None:
    out[..., pt.WEIGHT] = np.nan  # As for a trial that was not recorded.
    n, filled = points.shape[-2], [0] * out.shape[-3]
    for member, group in enumerate(codes.ravel().tolist()):
        if group >= 0:
            out[..., group, filled[group] : filled[group] + n, :] = points[..., member, :, :]
            filled[group] += n


def _across_scenes(points: xr.DataArray, grouping: Grouping) -> xr.DataArray:
    values, parts = points.variable.transpose(..., "scene", "fixation", "field"), []
    members = list(grouping.members())
    length = max(map(len, members)) * points.sizes["fixation"]
    for places in members:
        data = values.isel(scene=places).data
        if values.chunks is not None:
            data = graphs.rechunked(data, (*data.chunks[:-3], *((n,) for n in data.shape[-3:])))
        part = xr.Variable((*values.dims[:-3], "fixation", "field"), data.reshape(*data.shape[:-3], -1, 3))
        parts.append(part.pad(fixation=(0, length - part.sizes["fixation"])))
    kept = {name: c for name, c in points.coords.variables.items() if "scene" not in c.dims}
    return xr.DataArray(xr.Variable.concat(parts, grouping.name), kept)
