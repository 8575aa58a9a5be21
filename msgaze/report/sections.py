"""The report's sections, in order. Each fills a `Section` from the analyses, or says why it cannot."""

from collections.abc import Callable
from functools import partial
from importlib.metadata import version

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from msgaze.core import schema
from msgaze.core.errors import InputError
from msgaze.gaze.quality import quality as measure_quality
from msgaze.maps.conditions import heat_maps
from msgaze.maps.heatmap import heatmap
from msgaze.models.predict import predict
from msgaze.plots import charts, pictures, style
from msgaze.report.analyses import MOST_BANDS, MOST_SCENES, MOST_TASKS, Analyses
from msgaze.report.content import Section, Unsupported, grid, heading, number, p_value
from msgaze.stats import inference
from msgaze.studies import combination
from msgaze.studies.describe import describe, settings_text

_MOST_PANELS = 20


def aspect(ds: xr.Dataset | xr.DataArray) -> float:
    table = schema.scenes(ds)
    return float((table["height"] / table["width"]).max())


def _facts(section: Section, caption: str, name: str, facts: dict[str, str]) -> None:
    table = pd.DataFrame(facts.items(), columns=["topic", "value"])
    section.table(caption, table, **{name: table})


def data(section: Section, study: Analyses) -> None:
    _facts(section, "What the store holds.", "data", describe(study.ds))


def quality(section: Section, study: Analyses) -> None:
    study.need("gaze_x")
    trials = measure_quality(study.ds).compute()
    unit = "deg" if "precision_deg" in trials else "px"
    shown = {
        "valid_share": "valid share",
        "off_image_share": "off-image share",
        f"precision_{unit}": f"precision ({unit})",
        "rate_hz": "rate (Hz)",
    }
    with section.figure("The number of trials at each level of quality.", 2.1, len(shown)) as axes:
        for ax, (name, label) in zip(axes, shown.items(), strict=True):
            values = trials[name].values[trials[name].notnull()]
            ax.hist(values.round(0 if name == "rate_hz" else 6), 20, color=style.COLOURS[0])
            ax.set_xlabel(label)
            style.tidy(ax)
    table = trials.to_dataframe().dropna(subset="samples").reset_index()
    groups = table.groupby("person" if "person" in table else "observer", sort=False)
    medians = groups[list(shown)].median().rename(columns=shown).assign(trials=groups.size())
    worst = medians.nsmallest(20, "valid share").sort_index() if len(medians) > 20 else medians
    caption = "Each observer's median over trials" + (
        ", for the 20 with the fewest valid samples." if len(medians) > 20 else "."
    )
    text = worst.map(number).assign(
        **{"rate (Hz)": worst["rate (Hz)"].map(lambda v: number(v, ".0f")), "trials": worst["trials"]}
    )
    section.table(caption, text.reset_index(), quality=medians.reset_index(), quality_per_trial=trials)


def _gallery(section: Section, caption: str, ds: xr.Dataset, panels: dict[str, Callable[..., Axes]]) -> None:
    """Each of `panels` draws into `ax`, under its title."""
    columns = 4 if len(panels) <= MOST_SCENES else 5
    rows = -(-len(panels) // columns)
    height = rows * (9.6 / columns * min(aspect(ds), 1.5) + 0.3)
    with section.figure(caption, height, columns, rows, photo=True) as axes:
        for ax in axes:
            ax.set_axis_off()
        for ax, (title, draw) in zip(axes, panels.items(), strict=False):
            draw(ax=ax).set_title(style.text(title if len(title) < 32 else f"{title[:14]}…{title[-16:]}"))


def _trials(ds: xr.Dataset) -> dict[str, Callable[..., Axes]]:
    """Four scanpaths of a usual length, of as many different scenes and observers as there are."""
    counts, panels = (
        ds["fixation_x"].count("fixation").transpose(*schema.TRIAL).values,
        dict[str, Callable[..., Axes]](),
    )
    odd = np.where(counts > 0, np.abs(counts - np.median(counts[counts > 0] if counts.any() else 0)), np.inf)
    for i in np.linspace(0, ds.sizes["scene"] - 1, 4).astype(int):
        if counts[i].any():
            observer, task = np.unravel_index(odd[i].argmin(), odd[i].shape)
            trial = ds.isel(scene=i, observer=observer, task=task)
            odd[:, observer] += counts.max()
            who = trial["person" if "person" in trial.coords else "observer"].item()
            panels[f"{trial['scene'].item()}, observer {who}"] = partial(pictures.scanpath, trial)
    return panels


def overlays(section: Section, study: Analyses) -> None:
    study.need("heatmap")
    located = "fixation_x" in study.ds
    ds = study.examples.drop_dims("sample", errors="ignore")
    ds = ds.drop_vars("heatmap") if located else ds
    ds = ds.assign(ds.drop_dims(schema.PLANE, errors="ignore").compute())
    scenes = {str(name): ds.sel(scene=name) for name in ds["scene"].values}
    panels: dict[str, Callable[..., Axes]] = {
        name: partial(pictures.overlay, scene, heat_maps(scene, ["observer", "task"]))
        for name, scene in scenes.items()
    }
    caption = "All gaze on each scene. Gaze that sits beside the objects means a wrong screen or placement."
    _gallery(section, caption, ds, panels)
    if len(study.tasks) > 1:
        name, scene = next(iter(scenes.items()))
        maps = heat_maps(scene, ["observer"]).isel(task=slice(_MOST_PANELS)).compute()
        maps = maps / maps.sum(schema.PLANE).where(lambda total: total > 0)
        scene, top = (
            scene.drop_vars("heatmap", errors="ignore").compute(),
            float(maps.fillna(0).max()) or None,
        )
        panels = {
            str(heat["task"].item()): partial(pictures.overlay, scene, heat, limit=top)
            for heat in maps.transpose("task", ...)
        }
        which = "each task" if len(panels) == len(study.tasks) else f"the first {len(panels)} tasks"
        _gallery(section, f"The share of the gaze on {name} under {which}, on one scale.", scene, panels)
    if located and (panels := _trials(ds)):
        _gallery(section, "Single trials, with their fixations in order.", ds, panels)
    if located:
        first = ds.isel(scene=0)
        filtered, raw = (heatmap(first, sigma_px=sigma, pool=("observer", "task")) for sigma in (None, 0))
        peak = np.unravel_index(np.argmax(np.nan_to_num(filtered.values)), filtered.shape)
        caption = f"The densest 150 px of {first['scene'].item()}, before and after filtering."
        with section.figure(caption, 3.4, 2, photo=True, projection="3d") as axes:
            for ax, heat, name in zip(axes, (raw, filtered), ("raw", "filtered"), strict=True):
                pictures.surface(heat, around=(int(peak[1]), int(peak[0])), ax=ax).set_title(name)


def agreement(section: Section, study: Analyses) -> None:
    scores = study.conditions
    section.say(
        "How well one heat map predicts other fixations on the same scene; higher is closer agreement. A task's "
        "own name stands for all pairs of observers within it."
        + (
            " Between tasks, the pooled maps are compared, and each observer with themselves."
            if len(study.tasks) > 1
            else ""
        )
    )
    stacked = len(study.tasks) >= MOST_TASKS  # Many labels need the page's whole width.
    shape = (1.3 * len(scores) + 1, 1, len(scores)) if stacked else (2.9, len(scores), 1)
    with section.figure("Means with 95% intervals, over the scenes in grey.", *shape) as axes:
        for ax, values in zip(axes, scores.values(), strict=True):
            charts.conditions(values, ax=ax).tick_params(labelbottom=not stacked or ax is axes[-1])
    section.means("Mean agreement.", "agreement", scores)


def complexity(section: Section, study: Analyses) -> None:
    study.need("cube")
    measures = study.of_images["complexity"]
    section.say(f"Five measures of each scene's {'bands together' if study.colour is None else 'RGB image'}.")
    table = measures.reset_coords(drop=True).to_dataframe().agg(["mean", "std", "min", "max"]).T
    shown = table.map(lambda value: number(value, ".4g")).assign(
        scenes=[int(m.count()) for m in measures.values()]
    )
    section.table(
        "Complexity over scenes.",
        shown.reset_index(names="measure"),
        complexity=table.reset_index(names="measure"),
        complexity_per_scene=measures,
    )
    scores = study.conditions
    fits = inference.fit_lines(scores, measures)
    if fits["r2"].isnull().all():
        raise Unsupported("a fit of agreement against complexity needs three scenes that differ.")
    first = scores.isel(condition=0)
    with section.figure(
        f"Agreement ({first['condition'].item()}) against complexity; a point is a scene.", 2.4, len(scores)
    ) as axes:
        for ax, values in zip(axes, first.values(), strict=True):
            charts.complexity_fit(values, measures["complexity"], ax=ax)
    r2, n = inference.r2_table(fits), int(fits["n"].max())
    shown = grid(r2, lambda row: f"{number(row['mean'], '.4f')}\nsd {number(row['sd'], '.4f')}")
    section.table(
        "r² of agreement against complexity: the mean over the five measures.", shown, r2=r2, fits=fits
    )
    section.say(
        f"The largest mean r² is {float(r2['mean'].max()):.3f}. Without any relation, {n:,} scenes would give "
        f"{1 / (n - 1):.3f} on average. Martínez-Domingo et al. (2021) found all means below 0.04."
    )


def bands(section: Section, study: Analyses) -> None:
    study.need("cube")
    if (n := study.bands.sizes["band"]) < 2:
        raise Unsupported("the images have a single band.")
    whole = "all bands together" if study.colour is None else "the RGB image"
    some = (
        f" {MOST_BANDS} evenly spaced bands of the {study.ds.sizes['band']} are used."
        if n < study.ds.sizes["band"]
        else ""
    )
    section.say(
        f"The RARE2012-style model predicts from each band alone, and each map is compared with that of {whole}.{some}"
    )
    scene = study.bands.sel(scene=study.examples["scene"].values[:1]).compute()
    columns = min(n, 8)
    height = -(-n // columns) * (10 / columns * aspect(scene) + 0.3)
    with section.figure(
        f"The bands of {scene['scene'].item()}, and the map from each.", 2 * height, 1, 2, photo=True
    ) as axes:
        pictures.band_gallery(scene, columns=columns, ax=axes[0])
        pictures.band_gallery(predict(scene, "rare", per_band=True), heat=True, columns=columns, ax=axes[1])
    scores = study.of_images["bands"]
    with section.figure(
        f"Each band's map against that of {whole}: mean and standard deviation over scenes.", 2.5, len(scores)
    ) as axes:
        for ax, values in zip(axes, scores.values(), strict=True):
            charts.band_similarity(values, ax=ax)
    section.means(
        "Each band's likeness, and its complexity.",
        "bands",
        scores.assign(complexity=study.of_images["band_complexity"]["complexity"]),
    )
    tests = inference.anova(scores)
    frame = tests.to_dataframe()
    shown = {
        "metric": frame.index.map(heading),
        "one-way F": frame["f"].map(number),
        "p": frame["p"].map(p_value),
    }
    shown |= {
        "repeated-measures F": frame["f_repeated"].map(number),
        "corrected p": frame["p_repeated"].map(p_value),
        "scenes": frame["n"],
    }
    caption = (
        "Do the bands differ? The same scenes recur in each band, so rely on the repeated-measures test."
    )
    section.table(caption, pd.DataFrame(shown), anova=tests)


def band_combination(section: Section, study: Analyses) -> None:
    study.need("cube", "fixation_x")
    if "evidence" not in study.of_images:
        raise Unsupported("the images have a single band.")
    try:
        fit = combination.fit_combination(study.of_images["evidence"])
    except InputError:
        raise Unsupported("it needs four scenes with fixations and images that are not flat.") from None
    section.say(
        "The per-band maps and the centre bias are mixed with the shares that fit the fixations best. "
        "Each scene is scored with shares fitted to other scenes."
    )
    shares = fit[["share"]]
    section.table(
        "The shares, fitted to all scenes.",
        grid(shares, lambda row: number(row["share"], ".2f"), "component"),
        shares=shares,
    )
    section.means("Held-out bits per fixation over the centre bias.", "combination", fit[["ig"]])
    if "visible" not in fit["subset"]:
        raise Unsupported("what the near infrared adds needs known wavelengths on both sides of 700 nm.")
    gain, low, high = (float(fit[name].sel(subset="visible")) for name in ("gain", "gain_low", "gain_high"))
    verdict = "a gain" if low > 0 else "no clear gain"
    section.say(
        f"The near infrared adds {number(gain)} bits per fixation "
        f"(95% interval {number(low)} to {number(high)}): {verdict} for this model."
    )


def settings(section: Section, study: Analyses) -> None:
    facts = {"msgaze": version("msgaze"), "convention": study.convention}
    facts |= {
        name: text
        for name, text in describe(study.ds, gaze=False).items()
        if name in ("heat maps", "detection")
    }
    if "cube" in study.ds and study.colour is not None and "source_bands" in study.colour.attrs:
        facts["RGB"] = "bands " + ", ".join(study.colour.attrs["source_bands"])
    for name, label in (("complexity", "complexity"), ("bands", "map against map")):
        if name in study.of_images:
            facts[label] = settings_text(study.of_images[name].attrs)
    if "conditions" in vars(study):
        facts["agreement"] = settings_text(study.conditions.attrs)
    facts["intervals"] = (
        "95% over scenes. Means: Student's, widened for skew by a bootstrap-t (2,000 resamples, seed 0). "
        "Differences: the paired t test's"
    )
    _facts(section, "What the numbers above depend on.", "settings", facts)
