"""The report's section on groups of people, and on conditions within people."""

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.core import grouping, repeats, schema
from msgaze.core.errors import InputError, some
from msgaze.plots import group_maps, style
from msgaze.report.analyses import Analyses
from msgaze.report.content import Section, Unsupported, interval, number, p_value
from msgaze.report.sections import aspect
from msgaze.stats.groups import compare_groups
from msgaze.studies import differences

_FEWEST_PEOPLE = 6  # With fewer, no permutation test can reach 5%.
_MOST_LEVELS, _MOST_ROWS, _MOST_MAPS, _MOST_FACTORS = 4, 18, 6, 6
_ASK = "To compare groups of observers, name their coordinate with --by, or pass --observer-names."


def groups(section: Section, study: Analyses) -> None:
    study.need("fixation_x")
    ds = study.ds.assign_coords(study.by)
    people = ds["person" if "person" in ds.coords else "observer"].values
    if len(set(people.ravel()) - {""}) < _FEWEST_PEOPLE and not study.by:
        raise Unsupported("a test over people needs six observers.")
    factors = [*(study.by or _offered(ds)), *["task"] * (len(study.tasks) > 1)]
    if not (factors := list(dict.fromkeys(factors))):
        raise Unsupported(
            "there is one task. " + (_ASK if study.withheld else "Groups come from --observer-table.")
        )
    section.say(
        "Permutation tests over people: they say whether others would differ in the same way on these scenes. A "
        "condition's repeats count together. The effect is Cohen's d, or for a slope between people Pearson's r."
        + f" {_ASK}"
        * (study.withheld and not study.by)
    )
    measures = differences.trial_measures(ds).compute()
    many = len(study.tasks) > _MOST_LEVELS
    if many and factors != ["task"]:
        section.say(
            "Groups are compared over all tasks together. The command msgaze groups takes each by itself."
        )
    for by in factors:
        over = ["task"] * (many and by != "task")
        try:
            _measures(section, compare_groups(measures, by, over=over), by)
            if not many if by == "task" else "observer" in ds[by].dims:
                scene = ds.sel(scene=study.examples["scene"].values[0])
                _maps(section, scene, compare_groups(scene, by, over=over), by)
        except InputError as reason:
            section.say(f"By {by}: {reason}")


def _offered(ds: xr.Dataset) -> list[str]:
    """The user's coordinates of people and scenes that are numbers or have a few values."""
    names = []
    for name, coord in grouping.traits(ds).items():
        values = pd.Series(np.ravel(coord.values))
        n, numbers = values[values != ""].nunique(), coord.dtype.kind in "iuf"
        own = name not in (*schema.VARIABLES, *repeats.NAMES) and not name.startswith(schema.LEARNT)
        names += [name] * (own and n > 1 and (numbers or n <= _MOST_LEVELS))
    return sorted(names, key=lambda name: "observer" not in ds[name].dims)[:_MOST_FACTORS]


def _measures(section: Section, result: xr.Dataset, by: str) -> None:
    tests = result.to_dataframe().reset_index()
    caption = (
        f"By {by}, over all scenes, with 95% intervals. Holm's correction is for all {len(tests):,} tests."
    )
    if len(tests) > _MOST_ROWS:
        tests = tests.nsmallest(_MOST_ROWS, "p").sort_index()
        caption += f" These are the {len(tests)} with the least p."

    def with_interval(name: str, low: str, high: str, spec: str) -> list[str]:
        return [interval(mean, a, b, spec) for mean, a, b in tests[[name, low, high]].to_numpy()]

    shown = {"measure": tests["metric"].map(differences.MEASURES)}
    shown |= {"task": tests["task"]} if result.sizes.get("task", 1) > 1 else {}
    shown |= {
        "comparison": tests["pair"],
        "difference": with_interval("difference", "low", "high", ".3g"),
        "effect": with_interval("effect", "effect_low", "effect_high", ".2f"),
        "p": tests["p"].map(p_value),
        "corrected p": tests["p_holm"].map(p_value),
        "people": tests["n"].map(lambda n: number(n, ",.0f")),
    }
    section.table(caption, pd.DataFrame(shown), **{f"groups_by_{by}": result})


def _maps(section: Section, scene: xr.Dataset, result: xr.Dataset, by: str) -> None:
    pairs = min(result.sizes.get("pair", 1), _MOST_MAPS)
    first = result.isel(pair=slice(pairs), task=slice(_MOST_MAPS // pairs), missing_dims="ignore")
    if not (tests := list(differences.each_test(first.compute()))):
        return
    which = f"the first {first['n'].size} of {result['n'].size} tests" * (first["n"].size < result["n"].size)
    caption = (
        f"Where gaze on {scene['scene'].item()} differs by {some(filter(None, [by, which]))}. p is corrected for the "
        "pixels of a map, and not for the number of maps. The command msgaze groups draws every scene."
    )
    height = len(tests) * (group_maps.size_in(min(aspect(scene), 1.2))[1] - 0.4)
    with section.figure(caption, height, 1, len(tests), photo=True, tallest=24) as axes:
        for ax, test in zip(axes, tests, strict=True):
            group_maps.difference(scene, test, ax=ax)
            if result.sizes.get("task", 1) > 1:
                ax.text(-0.01, 0.5, style.text(test["task"].item()), rotation=90, ha="right", va="center")
