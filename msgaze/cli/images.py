"""Commands that look at the images."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import msgaze as mg
from msgaze.cli import options as o
from msgaze.cli.scores import tabulate

PerBand = Annotated[bool, Option("--per-band", help="Take each band alone, in place of the RGB image.")]
AllBands = Annotated[bool, Option("--all-bands", help="Take all bands together, in place of the RGB image.")]


def complexity(
    store: o.Store,
    scenes: o.Scenes = None,
    out: o.Out = None,
    preset: Annotated[
        o.Choice, Option(help="granada (the 2021 paper) or jena (Redies et al.'s program).")
    ] = "granada",
    per_band: PerBand = False,
    all_bands: AllBands = False,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Measure the complexity of each image."""
    tabulate(
        store,
        scenes,
        lambda ds: mg.complexity(
            ds if per_band or all_bands else mg.rgb(ds), preset=preset, per_band=per_band
        ),
        out,
        overwrite,
        workers,
        scheduler,
    )


def predict(
    store: Annotated[
        str, Argument(metavar="STORE", help="A store, several joined by commas, or a folder of images.")
    ],
    out: Annotated[str, Argument(metavar="OUT.zarr", help="The store of maps to make.")],
    scenes: o.Scenes = None,
    model: Annotated[str, Option(help=o.MODELS)] = "rare",
    per_band: PerBand = False,
    all_bands: AllBands = False,
    per_window: Annotated[
        bool, Option("--per-window", help="Give a readout model's density for each window.")
    ] = False,
    resize: o.Resize = False,
    log_density: o.LogDensity = False,
    variable: o.Variable = None,
    backbone: o.Backbone = None,
    device: o.Device = "cpu",
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Predict a saliency map for each image."""
    from msgaze.cli import running, show
    from msgaze.core.schema import learnt_names
    from msgaze.store.results import write_results
    from msgaze.studies.choosing import choose_scenes
    from msgaze.studies.ingest import images_in

    photos = images_in(store)
    ds = o.study(store, scenes) if photos is None else choose_scenes(photos, scenes)
    resolver = o.resolver(ds, resize, variable, log_density, device=device, backbone=backbone)
    maps = resolver.predicted(model, ds if per_band or all_bands else None, per_band, per_window)
    with running.computing(workers, scheduler):
        write_results(maps.to_dataset(name="maps"), ds, out, overwrite=overwrite)
    learnt = sum(
        int(flags.sum()) for name, flags in mg.open_dataset(out).coords.items() if name in learnt_names(maps)
    )
    notes = (
        {"note": f"the model learnt from {learnt:,} of these scenes, which get no scores"} if learnt else {}
    )
    show.lines(
        {
            "store": out,
            "model": maps.attrs["model"],
            "maps": ", ".join(f"{n:,} {dim}" for dim, n in maps.sizes.items()),
        }
        | notes
    )


def report(
    store: o.Store,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    scenes: o.Scenes = None,
    maps: Annotated[
        list[str] | None, Option(help=f"A model for the table; may be repeated. It is {o.MODELS}")
    ] = None,
    title: Annotated[str | None, Option(help="The page's heading.")] = None,
    convention: o.Convention = "tuebingen",
    weights: o.Weights = None,
    resize: o.Resize = False,
    log_density: o.LogDensity = False,
    variable: o.Variable = None,
    by: Annotated[
        str | None,
        Option(metavar="A,B", help="Compare groups by these columns of the observer or scene table."),
    ] = None,
    observer_names: Annotated[
        bool, Option("--observer-names", help="Name the observers, instead of numbering them.")
    ] = False,
    overwrite: o.Overwrite = False,
    workers: o.Workers = None,
    scheduler: o.Scheduler = None,
) -> None:
    """Run every analysis that the store supports, and write one HTML page."""
    from msgaze.cli import running, show

    ds = o.study(store, scenes)
    ds = ds.assign_attrs(weight=weights) if weights else ds
    with running.computing(workers, scheduler):
        models = o.resolver(ds, resize, variable, log_density).models(maps or [])[0]
        mg.write_report(
            ds,
            out,
            maps=models,
            title=title,
            convention=convention,
            by=o.names(by) or (),
            observer_names=observer_names,
            overwrite=overwrite,
        )
    show.lines(mg.describe(ds, gaze=False) | {"report": str(out)})
