"""Measures and maps with one value for each person and level of what is compared."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from msgaze.core import repeats, schema
from msgaze.core.errors import InputError, choose, some
from msgaze.core.grouping import Grouping, Labelled, has_slots, known, traits
from msgaze.maps.pooling import Pooling

LEVEL, PAIR = "level", "pair"
WITHIN_TRIAL = ("predictor", "fixation", "saccade", "sample")
MOST_GROUPS = 20


@dataclass(frozen=True)
class Factor:
    """What is compared. `values` (pair, group) has 1 and 0 for a pair's sides, or else the numbers of a slope."""

    grouping: Grouping
    values: xr.DataArray
    slope: bool

    @classmethod
    def of(cls, data: Labelled, by: str, groups: Sequence[object] | None) -> "Factor":
        by = (
            repeats.CONDITION.name
            if by == "task" and repeats.exist(data) and not _names_repeats(data, groups)
            else by
        )
        grouping = Grouping.of(by, coordinate(data, by))
        if len(labels := grouping.labels) < 2:
            raise InputError(f"`{by}` is {labels[0]} throughout, so there is nothing to compare it with.")
        if groups is None and labels.dtype.kind in "iuf" and (len(labels) > 2 or by == repeats.REPEAT.name):
            coords = {PAIR: schema.labels([f"per unit of {by}"])}
            return cls(grouping, xr.DataArray([labels.astype(float)], coords, (PAIR, LEVEL)), True)
        texts = [_text(label) for label in labels]
        wanted = texts if groups is None else [groups] if isinstance(groups, str) else map(_text, groups)
        chosen = [texts.index(choose(f"group of {by}", text, texts)) for text in dict.fromkeys(wanted)]
        if not 2 <= len(chosen) <= MOST_GROUPS:
            raise InputError(
                f"2 to {MOST_GROUPS} groups can be compared, and `{by}` gives {len(chosen):,}: "
                f"{some(texts[i] for i in chosen)}. Name the groups, or compare by something else."
            )
        sizes = np.bincount(grouping.codes.values.ravel() + 1, minlength=len(labels) + 1)[1:][chosen]
        if grouping.dim == "observer" and (sizes > 1).sum() < 2:
            raise InputError(
                f"The test needs two groups of two or more people, and `{by}` has "
                f"{some(f'{texts[i]} ({n})' for i, n in zip(chosen, sizes, strict=True))}. If it should be a "
                "number, correct the cells that are none."
            )
        pairs = np.array(list(itertools.combinations(chosen, 2)))
        values = np.full((len(pairs), len(labels)), np.nan)
        np.put_along_axis(values, pairs, np.array([1.0, 0.0]), axis=1)
        a, b = schema.labels(texts)[pairs.T]
        sides = {PAIR: a + " - " + b, "a": (PAIR, a), "b": (PAIR, b)}
        return cls(grouping, xr.DataArray(values, sides, (PAIR, LEVEL)), False)

    @property
    def of_people(self) -> bool:
        """Whether a person has one value of it."""
        return self.grouping.dim == "observer"

    @property
    def levels(self) -> Grouping:
        return replace(self.grouping, name=LEVEL)

    def table(self, codes: xr.Variable) -> xr.DataArray:
        """`x` (pair, ..., level) for people in the groups of these `codes`."""
        values = np.pad(self.values.values, ((0, 0), (0, 1)), constant_values=np.nan)[:, codes.values, None]
        return xr.DataArray(values, self.values.coords, (PAIR, *codes.dims, LEVEL))


def compared(data: Labelled, by: str, groups: Sequence[object] | None) -> tuple[Labelled, Factor]:
    """What is compared, and the data without the scenes or tasks that take no part."""
    factor = Factor.of(data, by, groups)
    own, used = factor.grouping, factor.values.notnull().any(PAIR).values
    if factor.of_people or used.all() or own.name == repeats.REPEAT.name:
        return data, factor
    data = data.assign_coords(repeats.of(data)) if own.dim == "task" else data
    data = data.isel({own.dim: np.append(used, False)[own.codes.values]})
    return data, Factor.of(data, own.name, groups)


def coordinate(data: Labelled, by: str) -> xr.Variable:
    """The coordinate or dim called `by`."""
    dims = [str(dim) for dim in data.dims if dim not in ("observer", *schema.PADDED, *WITHIN_TRIAL, "metric")]
    offered = traits(data) | {dim: data[dim].variable.to_base_variable() for dim in dims}
    offered.pop(schema.PERSON.name, None)
    if by in data.coords and not data[by].dims:
        raise InputError(
            f"Only the {by} {data[by].item()} is selected, so there is nothing to compare it with."
        )
    return offered[known("coordinate to compare by", by, list(offered))]


def _names_repeats(data: Labelled, groups: Sequence[object] | None) -> bool:
    return groups is not None and not set(groups) <= set(Grouping.of_conditions(data).labels)


def _text(label: object) -> str:
    return str(int(label)) if isinstance(label, float) and label.is_integer() else str(label)


def check_people(data: Labelled) -> None:
    if "observer" not in data.dims:
        raise InputError(
            f"The test is over people, but the data has the dims {tuple(data.dims)} and no `observer`. Keep the "
            "observers apart, as with pool=None in `score`."
        )
    if has_slots(data) and schema.PERSON.name not in data.coords:
        raise InputError(
            "In this study `observer` is a slot that holds another person on each scene, and the coordinate `person` "
            "is gone, as after a mean over scenes. Give the values of each scene."
        )
    people = data[schema.PERSON.name if schema.PERSON.name in data.coords else "observer"]
    if people.ndim == 1 and len(twice := (index := people.to_index())[index.duplicated() & (index != "")]):
        raise InputError(
            f"The observer {some(twice)} is there twice, and would count as two people. Drop the copies."
        )


def by_task(data: Labelled, factor: Factor, over: Sequence[str]) -> Grouping | None:
    """How tasks go together, unless they are what is compared: all of them, or each condition's repeats."""
    if "task" not in data.dims or factor.grouping.dim == "task":
        return None
    if "task" in over:
        return Grouping.of_all(repeats.CONDITION.name, data, "task")
    return Grouping.of_conditions(data) if repeats.exist(data) else None


def as_tasks(data: xr.DataArray, over: Sequence[str]) -> xr.DataArray:
    """The dim `condition` as `task`, unless all tasks went into one."""
    return data.isel(condition=0, drop=True) if "task" in over else repeats.as_tasks(data)


def measures(values: xr.DataArray, factor: Factor, over: Sequence[str]) -> tuple[xr.DataArray, xr.DataArray]:
    """Each person's means (..., observer, level), and `x`. They are taken within trials, over repeats, over scenes."""
    own, dim = factor.grouping, factor.grouping.dim
    if "predictor" in values.dims and factor.of_people and "predictor" not in over:
        raise InputError(
            "These values belong to pairs of people. Their mean over `predictor` takes in both groups, so the larger "
            'group looks more alike. If you want that mean, pass over="predictor".'
        )
    if dim not in schema.TRIAL and "scene" in values.dims:
        values = _on_shared_scenes(values, dim)
    for inner in (d for d in values.dims if d in (*WITHIN_TRIAL, *over) and d not in (*schema.TRIAL, dim)):
        values = _means(values, Grouping.of_all(LEVEL, values, str(inner))).isel({LEVEL: 0}, drop=True)
    if own.name == repeats.REPEAT.name and "task" not in over:  # Each condition has repeats of its own.
        values = as_tasks(_means_by_both(values, Grouping.of_conditions(values), factor.levels), over)
    elif tasks := by_task(values, factor, over):
        if "task" in over and repeats.exist(values):
            values = repeats.as_tasks(_means(values, Grouping.of_conditions(values)))
            tasks = Grouping.of_all(tasks.name, values, "task")
        values = as_tasks(_means(values, tasks), over)
    if dim not in ("scene", "observer") and LEVEL not in values.dims:
        values = _means(values, factor.levels).drop_vars(LEVEL)
    people = _people(values)
    x = factor.table(codes_of_each(values, own)) if factor.of_people else factor.values
    dims = {d: values.sizes[d] for d in ("scene", "observer") if d in values.dims}
    people = replace(people, codes=people.codes.set_dims(dims))
    values = _means_by_both(values, people, factor.levels) if dim == "scene" else _means(values, people)
    return values.expand_dims(LEVEL) if factor.of_people else values, x


def _on_shared_scenes(values: xr.DataArray, dim: str) -> xr.DataArray:
    """An area that exists in some scenes is compared with the others in those."""
    anybody = values.notnull().any([d for d in values.dims if d not in ("scene", dim)])
    if not (shared := anybody.all(dim)).any():
        raise InputError(f"No scene has a value for every {dim}. Name those to compare as `groups`.")
    return values.where(shared.variable)


def evenly(masses: xr.DataArray, factor: Factor, over: Sequence[str]) -> xr.DataArray | None:
    """What to divide trials by, so that each scene and condition counts once where several go into one map.

    Otherwise groups that differ only in how many trials of each condition they have would differ in their maps.
    """
    if not over and (factor.of_people or factor.grouping.name in repeats.NAMES):
        return None
    totals = masses.variable
    if repeats.exist(masses):
        codes = Grouping.of_conditions(masses).codes.values
        totals = (
            Grouping.of_conditions(masses).sum(masses).variable.isel(condition=xr.Variable("task", codes))
        )
    return masses.copy(data=totals.where(totals > 0, 1).transpose(*masses.dims).data)


def _people(values: Labelled) -> Grouping:
    if schema.PERSON.name in values.coords:
        return Grouping.of("observer", values[schema.PERSON.name].variable)
    return Grouping(
        "observer", values["observer"].values, xr.Variable("observer", range(values.sizes["observer"]))
    )


def codes_of_each(data: Labelled, trait: Grouping) -> xr.Variable:
    """Each person's code in a grouping of the observers."""
    people = _people(data)
    who, codes = (
        a.values.ravel() for a in xr.broadcast(xr.DataArray(people.codes), xr.DataArray(trait.codes))
    )
    who, codes = who[(who >= 0) & (codes >= 0)], codes[(who >= 0) & (codes >= 0)]
    each = np.full(len(people.labels), -1)
    each[who] = codes
    if len(unclear := np.unique(who[each[who] != codes])):
        raise InputError(
            f"`{trait.name}` is not the same on every scene for {some(people.labels[unclear])}. Give each person one "
            "value; in a crowd study, that takes a coordinate over (scene, observer) that follows `person`."
        )
    return xr.Variable("observer", each)


def _means(values: xr.DataArray, grouping: Grouping) -> xr.DataArray:
    """Each group's mean of the defined values, along a last dim in place of those of its codes."""
    dims, codes, n = grouping.codes.dims, grouping.codes.values.ravel(), len(grouping.labels)
    ordered = values.variable.transpose(..., *dims)
    rows = ordered.values.reshape(-1, len(codes))
    used = ~np.isnan(rows) & (codes >= 0)
    places = (np.arange(len(rows))[:, None] * n + codes)[used]
    sums, counts = (np.bincount(places, weights, len(rows) * n) for weights in (rows[used], None))
    means = np.divide(sums, counts, out=np.full(len(sums), np.nan), where=counts > 0)
    kept = {name: coord for name, coord in values.coords.variables.items() if not set(coord.dims) & set(dims)}
    return xr.DataArray(
        means.reshape(*ordered.shape[: -len(dims)], n),
        kept | {grouping.name: grouping.labels},
        (*ordered.dims[: -len(dims)], grouping.name),
    )


def _means_by_both(values: xr.DataArray, first: Grouping, second: Grouping) -> xr.DataArray:
    """As `_means`, with a dim for each grouping. Only the first gets its labels."""
    n = len(second.labels)
    codes = (first.codes * n + second.codes).where((first.codes >= 0) & (second.codes >= 0), -1)
    flat = _means(values, Grouping("cell", np.arange(len(first.labels) * n), codes))
    return xr.DataArray(
        flat.values.reshape(*flat.shape[:-1], -1, n),
        {**flat.isel(cell=0, drop=True).coords, first.name: first.labels},
        (*flat.dims[:-1], first.name, second.name),
    )


def maps(array: xr.DataArray, factor: Factor, over: Sequence[str]) -> tuple[xr.DataArray, xr.DataArray]:
    """Each person's summed maps (..., observer, level, y, x), and `x`."""
    own, dim = factor.grouping, factor.grouping.dim
    if (totals := evenly(array.sum(schema.PLANE), factor, over)) is not None:
        array = (array / totals.variable).assign_attrs(array.attrs)
    if tasks := by_task(array, factor, over):
        array = as_tasks(tasks.sum(array), over)
    if others := [d for d in over if d in array.dims and d not in (*schema.TRIAL, dim)]:
        array = array.sum(others, min_count=1)
    if "scene" in array.dims and (dim == "scene" or "scene" in over):
        check_across_scenes(array)
        pooling = Pooling((), (factor.levels,)) if dim == "scene" else Pooling.of(array, "scene")
        array = pooling.maps(array)
    if factor.of_people:
        x = factor.table(own.codes)
        return array.expand_dims(LEVEL), x
    if dim != "scene":
        same = np.array_equal(own.codes.values, np.arange(len(own.labels)))
        bare = array.drop_vars([name for name, coord in array.coords.items() if dim in coord.dims])
        array = bare.rename({dim: LEVEL}) if same else factor.levels.sum(array)
    return array.drop_vars(LEVEL, errors="ignore"), factor.values


def check_across_scenes(data: Labelled) -> None:
    if has_slots(data):
        raise InputError(
            "In this study `observer` is a slot that holds another person on each scene, so maps are compared "
            "within each scene. Measures can be compared over all scenes."
        )
