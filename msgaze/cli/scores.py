"""Commands that end in a table of scores."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

import msgaze as mg
from msgaze.cli import options as o

if TYPE_CHECKING:
    import xarray as xr

Pool = Annotated[
    str | None,
    Option(
        metavar="A,B",
        help="Take gaze together: over observer or task, or within each value of a coordinate such as condition.",
    ),
]


def tabulate(
    store: str,
    scenes: list[str] | None,
    results: Callable[["xr.Dataset"], "xr.Dataset"],
    out: Path | None,
    overwrite: bool,
    workers: int | None,
    scheduler: str | None,
    *inputs: Path,
) -> "xr.Dataset":
    """Compute results from a store, write them, and print their means. The output is checked first."""
    from msgaze.cli import running, show
    from msgaze.core import blocks

    o.check_out(out, overwrite, *inputs)
    ds = o.study(store, scenes)
    lazy = results(ds)
    with running.computing(workers, scheduler):
        computed = blocks.settled(lazy)[0].compute()
    if out is not None:
        mg.write_table(computed, out, overwrite=overwrite)
    show.means(computed, ds)
    return computed


def score(
    store: o.Store,
    maps: Annotated[
        list[str],
        Argument(metavar="MAPS...", help=o.MODELS),
    ],
    scenes: o.Scenes = None,
    metrics: o.Metrics = None,
    out: o.Out = None,
    convention: o.Convention = "tuebingen",
    baseline: o.Baseline = "uniform",
    weights: o.Weightings = None,
    sigma_px: o.SigmaPx = None,
    sigma_deg: o.SigmaDeg = None,
    per_observer: Annotated[bool, Option("--per-observer", help="Score each observer apart.")] = False,
    pool: Pool = None,
    resize: o.Resize = False,
    log_density: o.LogDensity = False,
    variable: o.Variable = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Score predicted maps against the gaze in a store."""
    from msgaze.studies.comparison import score_models

    def results(ds: "xr.Dataset") -> "xr.Dataset":
        models, floor = o.resolver(ds, resize, variable, log_density).models(maps, baseline)
        return score_models(
            models,
            ds,
            metrics=o.names(metrics),
            convention=convention,
            baseline=floor,
            weights=o.weightings(ds, weights),
            pool=[*([] if per_observer else ["observer"]), *(o.names(pool) or [])],
            sigma_px=o.numbers(sigma_px),
            sigma_deg=o.numbers(sigma_deg),
        )

    tabulate(store, scenes, results, out, overwrite, workers, scheduler)


def agreement(
    store: o.Store,
    scenes: o.Scenes = None,
    between: Annotated[
        o.Choice, Option(help="observer, task, or a coordinate such as condition.")
    ] = "observer",
    design: Annotated[o.Choice, Option(help="pairs or leave-one-out.")] = "pairs",
    pool: Pool = None,
    metrics: o.Metrics = None,
    out: o.Out = None,
    convention: o.Convention = "tuebingen",
    baseline: o.Baseline = "uniform",
    weights: o.Weightings = None,
    sigma_px: o.SigmaPx = None,
    sigma_deg: o.SigmaDeg = None,
    resize: o.Resize = False,
    log_density: o.LogDensity = False,
    variable: o.Variable = None,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Score observers, tasks or groups against each other."""

    def results(ds: "xr.Dataset") -> "xr.Dataset":
        return mg.agreement(
            ds,
            between=between,
            design=design,
            pool=o.names(pool),
            metrics=o.names(metrics),
            convention=convention,
            baseline=o.resolver(ds, resize, variable, log_density).baseline(baseline),
            weights=o.weightings(ds, weights),
            sigma_px=o.numbers(sigma_px),
            sigma_deg=o.numbers(sigma_deg),
        )

    tabulate(store, scenes, results, out, overwrite, workers, scheduler)
