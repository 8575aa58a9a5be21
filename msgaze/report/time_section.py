"""The report's section on time, after Coll Pol (2018)."""

import numpy as np
import pandas as pd
import xarray as xr

from msgaze.maps import weights
from msgaze.maps.heatmap import heatmap
from msgaze.plots import pictures, style, times
from msgaze.report.analyses import MOST_TASKS, Analyses
from msgaze.report.content import Section, interval, number
from msgaze.report.sections import aspect
from msgaze.stats.summary import summarize
from msgaze.studies import temporal
from msgaze.writers.tables import to_table

_P = [0, 10, 25, 40, 100]


def _as_one_task(curve: xr.DataArray) -> xr.DataArray:
    """All trials in one curve, for tasks that are too many to tell apart by colour."""
    trials = curve.drop_vars([name for name, c in curve.coords.items() if {"observer", "task"} & set(c.dims)])
    return xr.concat(list(trials.transpose("task", ...)), "observer").expand_dims(task=["all tasks"])


def time(section: Section, study: Analyses) -> None:
    curves, ds, few = study.curves, study.ds, len(study.tasks) <= MOST_TASKS
    section.say(
        "How well the other observers predict a fixation, by when it was made."
        " The line is a decay, fitted from the peak on."
    )
    with section.figure(
        "The consistency curve: means over trials, with 95% intervals.", 2.9, len(curves)
    ) as axes:
        for ax, curve in zip(axes, curves.values(), strict=True):
            times.consistency_curve(curve["nss"] if few else _as_one_task(curve["nss"]), ax=ax)
    fits, rows = {by: temporal.fit_decay(curve).drop_dims("window") for by, curve in curves.items()}, []
    for fit in fits.values():
        name = "p" if "p" in fit else "half_life_ms"
        for row in to_table(fit).to_dict("records"):
            rows.append(
                (
                    row["task"],
                    name,
                    interval(row[name], row["low"], row["high"], ".1f"),
                    number(row["height"]),
                    number(row["floor"]),
                )
            )
    files = {f"decay_by_{by}": fit for by, fit in fits.items()} | {
        f"curve_by_{by}": summarize(c) for by, c in curves.items()
    }
    section.table(
        "The fitted decay.",
        pd.DataFrame(rows, columns=["task", "parameter", "value", "height", "floor"]),
        **files,
    )

    scene = study.examples.isel(scene=0).drop_vars("heatmap").compute()
    height, label, everyone = 2 * aspect(scene) + 0.35, scene["scene"].item(), ("observer", "task")
    with section.figure(
        f"The heat map of {label} under stronger and stronger decay by order.", height, photo=True
    ) as (ax,):
        times.strip(scene, heatmap(scene, weights=weights.order_decay(scene, _P), pool=everyone), "p", ax=ax)
    if "time" in curves:
        end = np.nan_to_num(float((scene["fixation_onset"] + scene.get("fixation_duration", 1)).max()))
        slices = temporal.volume(
            scene, (np.arange(6) * 50 * max(np.ceil(end / 250), 1)).tolist(), weights="none", pool=everyone
        )
    else:
        slices = temporal.volume(scene, edges_index=[0, 1, 2, 4, 7, np.inf], weights="none", pool=everyone)
    with section.figure(
        f"Its saliency volume, by {'time' if 'time' in curves else 'fixation index'}.", height, photo=True
    ) as (ax,):
        times.strip(scene, slices, ax=ax)

    contrasted = study.of_images["contrast"]["kl"]
    model, weight = (study.of_images["contrast"].attrs[name] for name in ("model", "weight"))
    caption = (
        f"KL of {model} against plain ground truth and under {weight}. Below 0, the weighted fits better."
    )
    with section.figure(caption, 2.4, 2) as axes:
        times.contrast_histogram(contrasted, differences=False, ax=axes[0])
        times.contrast_histogram(contrasted, ax=axes[1])
    largest = temporal.largest_differences(contrasted, 5)
    table = largest.to_series().unstack("truth", sort=False).dropna().map(number).reset_index()
    section.table("The scenes whose KL differs most.", table, contrast_per_scene=study.of_images["contrast"])
    if n := largest.sizes["scene"]:
        scenes = ds.sel(scene=largest["scene"].values).drop_vars("heatmap").compute()
        with section.figure(
            "Their plain ground truth, and below it the weighted.", 2 * height, 5, 2, photo=True
        ) as axes:
            for i, ax in enumerate(axes):
                ax.set_axis_off()
                if i % 5 < n:
                    one = scenes.isel(scene=i % 5)
                    pictures.overlay(
                        one, heatmap(one, weights=weight if i >= 5 else "none", pool=everyone), ax=ax
                    )
                    ax.set_title(style.text(one["scene"].item()) if i < 5 else "")
