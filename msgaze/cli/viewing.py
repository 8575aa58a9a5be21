"""Commands about how people look: when, where, along which paths and with what pupils."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import msgaze as mg
from msgaze.cli import options as o
from msgaze.cli.scores import tabulate

if TYPE_CHECKING:
    import xarray as xr

EstimateOnsets = Annotated[
    bool, Option("--estimate-onsets", help="Work out missing onsets from the durations.")
]


def consistency(
    store: o.Store,
    scenes: o.Scenes = None,
    by: Annotated[o.Choice, Option(help="index or time.")] = "index",
    edges: Annotated[
        str | None, Option(metavar="N,N,...", help="The windows' edges, as indices or in ms.")
    ] = None,
    estimate_onsets: EstimateOnsets = False,
    metrics: Annotated[str, Option(metavar="A,B", help="As for score.")] = "nss",
    weights: o.Weightings = None,
    sigma_px: o.SigmaPx = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Measure how agreement falls over a trial, and fit its decay."""
    from msgaze.cli import show

    def results(ds: "xr.Dataset") -> "xr.Dataset":
        options = {
            "metrics": o.names(metrics),
            "weights": o.weightings(ds, weights),
            "sigma_px": o.numbers(sigma_px),
        }
        return mg.consistency(ds, by, edges=o.numbers(edges), estimate_onsets=estimate_onsets, **options)

    curve = tabulate(store, scenes, results, out, overwrite, workers, scheduler)
    show.table("The fitted decay, with its 95% interval:", mg.fit_decay(curve).drop_dims("window"))


def contrast(
    store: o.Store,
    maps: Annotated[str, Argument(metavar="MAPS", help=o.MODELS)],
    scenes: o.Scenes = None,
    weights: Annotated[str, Option(help="The weighted ground truth.")] = "order_decay(p=40)",
    metrics: Annotated[
        str, Option(metavar="A,B", help="As for score. Scenes are ranked by the first.")
    ] = "kl",
    sigma_px: o.SigmaPx = None,
    resize: o.Resize = False,
    log_density: o.LogDensity = False,
    variable: o.Variable = None,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Score maps against plain and weighted ground truth, and list the scenes that differ most."""
    from msgaze.cli import show

    def results(ds: "xr.Dataset") -> "xr.Dataset":
        given = o.resolver(ds, resize, variable, log_density).maps(maps)
        return mg.contrast(given, ds, weights, metrics=o.names(metrics), sigma_px=o.numbers(sigma_px))

    name, scores = next(iter(tabulate(store, scenes, results, out, overwrite, workers, scheduler).items()))
    show.table(f"The scenes whose {name} differs most:", mg.largest_differences(scores).to_dataset("truth"))


def scanpaths(
    store: o.Store,
    scenes: o.Scenes = None,
    method: Annotated[o.Choice, Option(help="multimatch or scanmatch.")] = "multimatch",
    between: Annotated[o.Choice, Option(help="observer or task.")] = "observer",
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Measure how alike the scanpaths on each scene are, in all pairs."""

    def results(ds: "xr.Dataset") -> "xr.Dataset":
        return mg.scanpath_similarity(ds, method, between=between)

    tabulate(store, scenes, results, out, overwrite, workers, scheduler)


def pupil(
    store: o.Store,
    scenes: o.Scenes = None,
    edges: Annotated[str | None, Option(metavar="N,N,...", help="The edges of windows in ms.")] = None,
    baseline_ms: Annotated[str, Option(metavar="N,N", help="When the baseline is taken.")] = "0,200",
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Measure pupil size against a baseline, and count blinks."""

    def results(ds: "xr.Dataset") -> "xr.Dataset":
        return mg.pupil(ds, o.numbers(edges), baseline_ms=o.numbers(baseline_ms))

    tabulate(store, scenes, results, out, overwrite, workers, scheduler)


def aoi(
    store: o.Store,
    areas: Annotated[
        Path, Argument(metavar="AREAS", help="A table of boxes or polygons, or a folder of masks.")
    ],
    scenes: o.Scenes = None,
    measures: Annotated[
        str | None,
        Option(
            metavar="A,B",
            help="From count, dwell_ms, dwell_share, visits, first_index, first_ms, first_duration_ms and transitions.",
        ),
    ] = None,
    pattern: Annotated[
        str | None, Option(help="How the masks are named, such as {scene}_{area}.png.")
    ] = None,
    estimate_onsets: EstimateOnsets = False,
    weights: o.Weightings = None,
    resize: o.Resize = False,
    out: o.Out = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Measure dwell time, visits, first fixations and transitions in areas of interest."""

    def results(ds: "xr.Dataset") -> "xr.Dataset":
        from msgaze.gaze.areas import present

        # There may be rows, masks and whole areas for scenes that are not chosen.
        read = mg.read_areas(areas, like=o.study(store, None), pattern=pattern, resize=resize)
        return mg.aoi(
            ds,
            present(read, ds),
            weights=o.weightings(ds, weights),
            measures=o.names(measures),
            estimate_onsets=estimate_onsets,
        )

    tabulate(store, scenes, results, out, overwrite, workers, scheduler, areas)
